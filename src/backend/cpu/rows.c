/* The steps that treat each row alone: EMBED, NORM and GATHER. */
#include "backend/cpu/program.h"

#include <assert.h>

#include "base/pool.h"

enum { TASK_ROWS = 4 };

typedef struct row_work {
    const ly_scratch *scratch;
    const ly_cpu_step *step;
    size_t rows;
} row_work;

ly_row_reading ly_cpu_input_row(const ly_scratch *scratch, const ly_cpu_step *bound, size_t row) {
    const ly_program *program = scratch->program;
    const ly_step *step = bound->step;
    const int buffer = step->kind == LY_STEP_EMBED ? step->output : step->input;
    const bool normed = step->norm.weight.data;
    const bool weighted = normed || bound->layout.may_balance;
    assert(!normed || !scratch->buffers[buffer].halves);
    return (ly_row_reading){.row = ly_rows_at(&scratch->buffers[buffer], row, 0),
                            .halves = scratch->buffers[buffer].halves,
                            .width = program->plan->buffers[buffer].width,
                            .normed = normed,
                            .epsilon = step->norm.epsilon,
                            .weight = weighted ? ly_image_floats(program, bound->layout.norm_weight) : NULL,
                            .bias = ly_image_floats(program, bound->layout.norm_bias)};
}

/* As ly_tensor_read_row, in vectors where it can. */
static void read_table_row(const ly_kernels *kernels, const ly_tensor *table, size_t row, float *out) {
    if (table->dtype == LY_F16 && table->columns % LY_BLOCK_COLUMNS == 0) {
        kernels->widen_f16((const char *)table->data + row * table->row_bytes, table->columns * sizeof *out,
                           out);
    } else {
        ly_tensor_read_row(table, row, out);
    }
}

static void run_row(const ly_scratch *scratch, const ly_cpu_step *bound, size_t row, float *spare) {
    const ly_step *step = bound->step;
    const size_t width = scratch->program->plan->buffers[step->output].width;
    float *out = ly_scratch_row(scratch, step->output, row);
    if (step->kind == LY_STEP_EMBED) {
        read_table_row(&scratch->program->kernels, &step->weight, scratch->batch->ids[row], out);
    }
    const ly_row_reading input =
        ly_cpu_input_row(scratch, bound, step->kind == LY_STEP_GATHER ? scratch->batch->wanted[row] : row);
    scratch->program->kernels.read_row(&input, out);
    if (step->kind == LY_STEP_NORM && step->weight.data) {
        size_t token =
            scratch->program->plan->buffers[step->output].wanted ? scratch->batch->wanted[row] : row;
        read_table_row(&scratch->program->kernels, &step->weight, scratch->types[token], spare);
        for (size_t i = 0; i < width; i++) {
            out[i] += spare[i];
        }
    }
}

static void run_task(void *user, size_t task, size_t thread) {
    const row_work *work = user;
    for (size_t row = task * TASK_ROWS; row < ly_min((task + 1) * TASK_ROWS, work->rows); row++) {
        run_row(work->scratch, work->step, row, work->scratch->work[thread].row);
    }
}

void ly_cpu_run_rows(ly_scratch *scratch, const ly_cpu_step *step) {
    ly_scratch_lay_out(scratch, step->step->output, LY_FLOAT_ROWS);
    row_work work = {scratch, step,
                     ly_plan_buffer_rows(scratch->program->plan, step->step->output, scratch->batch)};
    ly_pool_run(scratch->program->threads, ly_ceil_div(work.rows, TASK_ROWS), run_task, &work);
}
