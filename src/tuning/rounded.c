/* Running a sample through the plan a step at a time, and rounding each matrix to suit its inputs. */
#include "tuning/rounded.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "tuning/sample.h"
#include "weights/rounding.h"

static const char TASK[] = "Rounding the weights";

static bool is_rounded(const ly_step *step, ly_rounding_goal goal) {
    return step->kind == LY_STEP_LINEAR ? !step->keep_float
                                        : step->kind == LY_STEP_EMBED && goal.with_embedding;
}

/* The sample has too few wanted rows to guide the products that only they go through. */
static bool needs_8_bits(const ly_plan *plan, const ly_step *step) {
    return step->kind == LY_STEP_EMBED || step < plan->steps + ly_early_step_count(plan) ||
           plan->buffers[step->input].wanted;
}

/* A rounded matrix is its scales and then its values, at `*end` bytes from `start`, which may be NULL. */
static ly_tensor place(const ly_plan *plan, const ly_step *step, ly_rounding_goal goal, const char *start,
                       size_t *end) {
    ly_tensor tensor = {needs_8_bits(plan, step) ? LY_Q8 : goal.dtype, step->weight.rows,
                        step->weight.columns};
    tensor.row_bytes = ly_dtype_row_bytes(tensor.dtype, tensor.columns);
    if (start) {
        tensor.scales = start + *end;
        tensor.data = start + *end + tensor.rows * sizeof(float);
    }
    *end += tensor.rows * (sizeof(float) + tensor.row_bytes);
    return tensor;
}

void ly_rounded_bind(ly_plan *plan, ly_rounding_goal goal, const ly_cache_entry *entry) {
    size_t end = 0;
    for (ly_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (is_rounded(step, goal)) {
            step->weight = place(plan, step, goal, entry->contents.data, &end);
            step->weight.mapped = entry->outcome != LY_CACHE_UNSAVED;
        }
    }
}

typedef struct pass {
    layac_model *model;
    const ly_model_traits *traits;
    ly_rounding_goal goal;
    ly_batch batch;
    ly_scratch *scratch;
    float *inputs; /* Room for any buffer, and two more rows. */
} pass;

/* Turns a buffer into what the step's matrix is multiplied by. */
static void apply_norm(const ly_norm *norm, float *rows, size_t count) {
    const size_t width = norm->weight.columns;
    float *weight = rows + count * width;
    float *bias = weight + width;
    ly_tensor_read_row(&norm->weight, 0, weight);
    memset(bias, 0, width * sizeof *bias);
    if (norm->bias.data) {
        ly_tensor_read_row(&norm->bias, 0, bias);
    }
    for (float *row = rows; row < weight; row += width) {
        double mean = 0;
        double variance = 0;
        for (size_t i = 0; i < width; i++) {
            mean += row[i];
            variance += (double)row[i] * row[i];
        }
        mean /= (double)width;
        variance = fmax(variance / (double)width - mean * mean, 0);
        const float factor = (float)(1 / sqrt(variance + norm->epsilon));
        for (size_t i = 0; i < width; i++) {
            row[i] = (row[i] - (float)mean) * factor * weight[i] + bias[i];
        }
    }
}

/* The steps before this one have run. */
static layac_status round_step(const pass *self, const ly_step *step, const ly_tensor *out) {
    size_t count = 0;
    if (step->kind == LY_STEP_LINEAR) {
        count = ly_plan_buffer_rows(self->traits->plan, step->input, &self->batch);
        LY_TRY(self->traits->backend->read(self->scratch, &self->batch, step->input, self->inputs));
        if (step->norm.weight.data) {
            apply_norm(&step->norm, self->inputs, count);
        }
    }
    const layac_status status =
        ly_round_matrix(&step->weight, self->inputs, count, (size_t)self->traits->facts.threads, out);
    if (step->weight.mapped) {
        ly_mapping_evict(step->weight.data, step->weight.rows * step->weight.row_bytes);
    }
    return status == LAYAC_OK ? status : ly_fail_within(status, "%s", step->name);
}

static layac_status round_steps(const pass *self, ly_cache_entry *entry) {
    const ly_plan *plan = self->traits->plan;
    size_t bytes = 0;
    for (const ly_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (is_rounded(step, self->goal)) {
            place(plan, step, self->goal, NULL, &bytes);
        }
    }
    void *memory = NULL;
    LY_TRY(ly_cache_entry_allocate(entry, bytes, &memory));
    size_t end = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        LY_TRY(ly_model_progress(self->model, TASK, i, plan->step_count));
        if (is_rounded(&plan->steps[i], self->goal)) {
            const ly_tensor out = place(plan, &plan->steps[i], self->goal, memory, &end);
            LY_TRY(round_step(self, &plan->steps[i], &out));
        }
        LY_TRY(self->traits->backend->run(self->scratch, &self->batch, i, i + 1));
    }
    return ly_model_progress(self->model, TASK, plan->step_count, plan->step_count);
}

static layac_status prepare(pass *self, ly_batcher *batcher) {
    /* What int8 does to the inputs is far less than what sets one sample apart from another. */
    const bool has_int8 = self->traits->facts.native & 1U << LY_PRECISION_INT8;
    LY_TRY(ly_model_compile(self->model, has_int8 ? LY_PRECISION_INT8 : LY_PRECISION_F32, false));
    LY_TRY(ly_sample_rows(ly_sample_for_rounding(), self->model, 1, batcher));
    LY_TRY(ly_batcher_finish(batcher, &self->batch));
    if (self->batch.token_count == 0) {
        return ly_fail(LAYAC_ERROR_MODEL, "the model's max_len is too small for the built-in questions");
    }
    self->inputs =
        calloc(self->batch.token_count + 2, ly_plan_widest(self->traits->plan) * sizeof *self->inputs);
    return self->inputs ? self->traits->backend->scratch_create(self->traits->program, &self->scratch)
                        : ly_fail_memory();
}

layac_status ly_rounded_make(layac_model *model, ly_rounding_goal goal, ly_cache_entry *entry) {
    pass self = {model, ly_model_traits_of(model), goal};
    ly_batcher batcher = {0};
    layac_status status = prepare(&self, &batcher);
    if (status == LAYAC_OK) {
        status = round_steps(&self, entry);
        self.traits->backend->scratch_free(self.scratch);
    }
    free(self.inputs);
    ly_batcher_free(&batcher);
    return status;
}
