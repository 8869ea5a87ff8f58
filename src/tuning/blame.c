/* A few rows run once for each matrix product, with only that product in int8. The error is taken at the
 * outputs, so it includes whatever the later steps make of it. */
#include "tuning/blame.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "tuning/sample.h"

/* This leaves about ten rows, of a set that shares no text with the proof's. */
enum { ROW_STRIDE = 23 };

static const char TASK[] = "One-time check: finding the sensitive steps";
static const double NOT_FINITE_ERROR = 1e60;

typedef struct survey {
    layac_model *model;
    const ly_plan *plan;
    const ly_backend *backend;
    ly_batch batch;
    ly_arena arena;
    ly_scratch *exact;   /* Advances through the plan, in floats. */
    ly_scratch *rounded; /* Runs the one product in int8. */
    ly_scratch *rest;    /* Carries its result to the outputs, in floats. */
    float *values;       /* Room for any buffer. */
    float *outputs[LY_PLAN_OUTPUTS_MAX];
    double *errors[LY_PLAN_OUTPUTS_MAX]; /* Of each step. */
} survey;

/* Whether the steps from `first` on need what the buffer holds. */
static bool is_live(const ly_plan *plan, int buffer, size_t first) {
    for (const ly_step *step = plan->steps + first; step < plan->steps + plan->step_count; step++) {
        if (step->input == buffer && step->kind != LY_STEP_EMBED) {
            return true;
        }
        if (step->output == buffer) {
            return step->epilogue == LY_EPILOGUE_ADD;
        }
    }
    return false;
}

/* Runs a range of steps on `to`, from the state that `from` has reached. */
static layac_status continue_on(const survey *self, ly_scratch *from, ly_scratch *to, size_t first,
                                size_t end) {
    for (int buffer = 0; buffer < (int)self->plan->buffer_count; buffer++) {
        if (is_live(self->plan, buffer, first)) {
            LY_TRY(self->backend->read(from, &self->batch, buffer, self->values));
            LY_TRY(self->backend->write(to, &self->batch, buffer, self->values));
        }
    }
    return self->backend->run(to, &self->batch, first, end);
}

static layac_status measure_step(const survey *self, size_t step, size_t end) {
    const ly_plan *plan = self->plan;
    LY_TRY(continue_on(self, self->exact, self->rounded, step, end));
    LY_TRY(continue_on(self, self->rounded, self->rest, end, plan->step_count));
    for (size_t output = 0; output < plan->output_count; output++) {
        const int buffer = plan->outputs[output];
        LY_TRY(self->backend->read(self->rest, &self->batch, buffer, self->values));
        double error = 0;
        for (size_t i = 0; i < ly_plan_buffer_bytes(plan, buffer, &self->batch) / sizeof(float); i++) {
            const double change = (double)self->values[i] - self->outputs[output][i];
            error += change * change;
        }
        self->errors[output][step] = isfinite(error) ? error : NOT_FINITE_ERROR;
    }
    return LAYAC_OK;
}

static layac_status measure_steps(const survey *self) {
    const ly_plan *plan = self->plan;
    LY_TRY(self->backend->run(self->rest, &self->batch, 0, plan->step_count));
    for (size_t output = 0; output < plan->output_count; output++) {
        LY_TRY(self->backend->read(self->rest, &self->batch, plan->outputs[output], self->outputs[output]));
    }
    for (size_t step = 0, end = 0; step < plan->step_count; step = end) {
        /* A back end may choose attention's precision by that of the product before it. */
        end = step + 1;
        end += end < plan->step_count && plan->steps[end].kind == LY_STEP_ATTENTION;
        LY_TRY(ly_model_progress(self->model, TASK, step, plan->step_count));
        if (plan->steps[step].kind == LY_STEP_LINEAR && !plan->steps[step].keep_float) {
            LY_TRY(measure_step(self, step, end));
        }
        LY_TRY(self->backend->run(self->exact, &self->batch, step, end));
    }
    return ly_model_progress(self->model, TASK, plan->step_count, plan->step_count);
}

/* Each output counts alike, whatever its size. */
static void share_out(const survey *self, double *shares) {
    const ly_plan *plan = self->plan;
    memset(shares, 0, plan->step_count * sizeof *shares);
    for (size_t output = 0; output < plan->output_count; output++) {
        double total = 0;
        for (size_t step = 0; step < plan->step_count; step++) {
            total += self->errors[output][step];
        }
        for (size_t step = 0; total > 0 && step < plan->step_count; step++) {
            shares[step] += self->errors[output][step] / total / (double)plan->output_count;
        }
    }
}

static layac_status allocate(survey *self, const ly_program *exact, const ly_program *rounded) {
    const ly_plan *plan = self->plan;
    self->values =
        ly_arena_alloc(&self->arena, self->batch.token_count, ly_plan_widest(plan) * sizeof(float));
    bool whole = self->values;
    for (size_t i = 0; i < plan->output_count; i++) {
        const size_t bytes = ly_plan_buffer_bytes(plan, plan->outputs[i], &self->batch);
        self->outputs[i] = ly_arena_alloc(&self->arena, bytes, 1);
        self->errors[i] = ly_arena_alloc(&self->arena, plan->step_count, sizeof(double));
        whole = whole && self->outputs[i] && self->errors[i];
    }
    if (!whole) {
        return ly_fail_memory();
    }
    LY_TRY(self->backend->scratch_create(exact, &self->exact));
    LY_TRY(self->backend->scratch_create(exact, &self->rest));
    return self->backend->scratch_create(rounded, &self->rounded);
}

static layac_status run_survey(survey *self, ly_precision exact, ly_batcher *batcher, ly_compiled *rounded) {
    LY_TRY(ly_model_compile(self->model, LY_PRECISION_INT8, false));
    *rounded = ly_model_take_compiled(self->model);
    LY_TRY(ly_model_compile(self->model, exact, false));
    LY_TRY(ly_sample_rows(ly_sample_for_rounding(), self->model, ROW_STRIDE, batcher));
    LY_TRY(ly_batcher_finish(batcher, &self->batch));
    LY_TRY(allocate(self, ly_model_traits_of(self->model)->program, rounded->program));
    return self->batch.token_count > 0 ? measure_steps(self) : LAYAC_OK;
}

layac_status ly_blame_measure(layac_model *model, ly_precision exact, double *shares) {
    const ly_model_traits *traits = ly_model_traits_of(model);
    survey self = {.model = model, .plan = traits->plan, .backend = traits->backend};
    ly_batcher batcher = {0};
    ly_compiled rounded = {0};
    const layac_status status = run_survey(&self, exact, &batcher, &rounded);
    if (status == LAYAC_OK) {
        share_out(&self, shares);
    }
    ly_scratch *const scratches[] = {self.exact, self.rounded, self.rest};
    for (size_t i = 0; i < sizeof scratches / sizeof(void *); i++) {
        if (scratches[i]) {
            self.backend->scratch_free(scratches[i]);
        }
    }
    if (rounded.program) {
        self.backend->unload(rounded.program);
    }
    ly_cache_entry_close(&rounded.image);
    ly_batcher_free(&batcher);
    ly_arena_free(&self.arena);
    return status;
}
