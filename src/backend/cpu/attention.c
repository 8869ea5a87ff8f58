/* The ATTENTION step. A task is one head of a few runs of queries. Runs are counted from their sequence's
 * start, so a token's result depends neither on where its sequence lies in the batch nor on the tasks. */
#include "backend/cpu/program.h"

#include "base/pool.h"

enum { TASKS_PER_THREAD = 3 };

typedef struct attending {
    const ly_scratch *scratch;
    const ly_step *step;
    bool only_wanted;
} attending;

/* The first of `count` ascending numbers that is above `number`, or `count`. */
static size_t first_above(const uint32_t *numbers, size_t count, size_t number) {
    size_t low = 0;
    while (low < count) {
        const size_t middle = (low + count) / 2;
        if (numbers[middle] <= number) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

static bool has_wanted(const ly_batch *batch, size_t first, size_t count) {
    const size_t beyond = first_above(batch->wanted, batch->wanted_count, first + count - 1);
    return beyond > 0 && batch->wanted[beyond - 1] >= first;
}

/* Finds the keys from the first to the last that any query of the run may see. */
static ly_query_run make_run(const ly_attention *work, size_t first, size_t count, bool parallel) {
    ly_query_run run = {.first = first, .count = count, .end_key = work->length};
    if (!work->positions) {
        return run;
    }
    if (!parallel) {
        run.lowest_position = (int32_t)first;
        run.highest_position = (int32_t)(first + count - 1);
        run.first_key = first - ly_min((size_t)work->window, first);
        run.end_key = ly_min(work->length, first + count + (size_t)work->window);
        return run;
    }
    run.lowest_position = INT32_MAX;
    for (size_t query = first; query < first + count; query++) {
        run.lowest_position = (int32_t)ly_min((size_t)run.lowest_position, work->positions[query]);
        run.highest_position = (int32_t)ly_max((size_t)run.highest_position, work->positions[query]);
    }
    while (run.lowest_position - (int32_t)work->positions[run.first_key] > work->window) {
        run.first_key++;
    }
    while ((int32_t)work->positions[run.end_key - 1] - run.highest_position > work->window) {
        run.end_key--;
    }
    return run;
}

static ly_attention describe_head(const attending *self, size_t sequence, size_t head) {
    const ly_scratch *scratch = self->scratch;
    const ly_step *step = self->step;
    const ly_batch *batch = scratch->batch;
    const ly_rows *input = &scratch->buffers[step->input];
    const ly_rows *output = &scratch->buffers[step->output];
    const size_t start = batch->offsets[sequence];
    const size_t length = batch->offsets[sequence + 1] - start;
    const size_t column = head * step->head_width;
    const size_t width = step->heads * step->head_width;
    const bool spans = step->uses_spans && batch->spans;
    const bool windowed =
        step->window != LY_GLOBAL && (batch->positions || length > (size_t)step->window + 1);
    return (ly_attention){.queries = ly_rows_at(input, start, column),
                          .keys = ly_rows_at(input, start, width + column),
                          .values = ly_rows_at(input, start, 2 * width + column),
                          .stride = input->row_bytes,
                          .length = length,
                          .head_width = step->head_width,
                          .output = ly_rows_at(output, start, column),
                          .output_stride = output->row_bytes,
                          .positions = windowed || spans ? scratch->positions + start : NULL,
                          .spans = spans ? batch->spans + start : NULL,
                          .window = windowed ? step->window : INT32_MAX};
}

/* Tasks go by sequence, then head, then part, so that a thread's next task reads the same keys. */
static void attend(void *user, size_t task, size_t thread) {
    const attending *self = user;
    const ly_scratch *scratch = self->scratch;
    const ly_kernels *kernels = &scratch->program->kernels;
    const ly_batch *batch = scratch->batch;
    const size_t heads = self->step->heads;
    const size_t sequence = first_above(scratch->part_offsets, batch->sequence_count, task / heads) - 1;
    const size_t parts = scratch->part_offsets[sequence + 1] - scratch->part_offsets[sequence];
    const size_t within = task - scratch->part_offsets[sequence] * heads;

    ly_query_run runs[LY_ATTENTION_RUNS_MAX];
    ly_attention work = describe_head(self, sequence, within / parts);
    work.runs = runs;
    work.work = scratch->work[thread].attention;
    const size_t all_runs = ly_ceil_div(work.length, kernels->attention_queries);
    const size_t part = within % parts;
    for (size_t run = all_runs * part / parts; run < all_runs * (part + 1) / parts; run++) {
        const size_t first = run * kernels->attention_queries;
        const size_t count = ly_min(kernels->attention_queries, work.length - first);
        if (!self->only_wanted || has_wanted(batch, batch->offsets[sequence] + first, count)) {
            runs[work.run_count++] = make_run(&work, first, count, batch->positions);
            ly_fetch_to_write(work.output + first * work.output_stride, count, work.output_stride,
                              2 * work.head_width);
        }
    }
    if (scratch->buffers[self->step->input].halves) {
        kernels->attend16(&work);
    } else {
        kernels->attend(&work);
    }
}

void ly_cpu_run_attention(ly_scratch *scratch, const ly_cpu_step *step, bool only_wanted) {
    const ly_program *program = scratch->program;
    const ly_batch *batch = scratch->batch;
    const size_t queries = program->kernels.attention_queries;
    const size_t heads = step->step->heads;
    /* The more runs share a task, the less often the same keys are rounded. */
    const size_t task_runs =
        ly_min(LY_ATTENTION_RUNS_MAX,
               ly_ceil_div(batch->token_count * heads, queries * program->threads * TASKS_PER_THREAD));
    scratch->part_offsets[0] = 0;
    for (size_t i = 0; i < batch->sequence_count; i++) {
        const size_t parts = ly_ceil_div(batch->offsets[i + 1] - batch->offsets[i], task_runs * queries);
        scratch->part_offsets[i + 1] = scratch->part_offsets[i] + (uint32_t)parts;
    }
    ly_scratch_lay_out(scratch, step->step->output,
                       scratch->buffers[step->step->input].halves ? LY_HALF_ROWS : LY_FLOAT_ROWS);
    ly_pool_run(program->threads, scratch->part_offsets[batch->sequence_count] * heads, attend,
                &(attending){.scratch = scratch, .step = step->step, .only_wanted = only_wanted});
}
