/* Runs the sample batch in f16, a step at a time, and balances each product on what reaches it. */
#include "backend/cuda/balance.h"

#include <math.h>
#include <stdlib.h>

#include <algorithm>

#include "backend/cuda/program.h"
#include "backend/cuda/scratch.h"

extern "C" {
#include "weights/balance.h"
}

bool is_balanced(const ly_plan &plan, size_t step) {
    const ly_step &product = plan.steps[step];
    return product.kind == LY_STEP_LINEAR && !ly_dtype_is_quantized(product.weight.dtype) &&
           !plan.buffers[product.input].wanted && can_round((int)product.weight.columns);
}

size_t balance_at(const ly_plan &plan, size_t step) {
    size_t floats = 0;
    for (size_t i = 0; i < step; i++) {
        floats += is_balanced(plan, i) ? 2 * plan.steps[i].weight.columns : 0;
    }
    return floats;
}

size_t balance_bytes(const ly_plan *plan, const ly_backend_options *options) {
    return options->precision == LY_PRECISION_INT8 ? balance_at(*plan, plan->step_count) * sizeof(float) : 0;
}

/* `gains` and `shifts` are room for a row each. */
static void norm_in_place(const ly_norm &norm, float *values, size_t rows, float *gains, float *shifts) {
    const size_t width = norm.weight.columns;
    ly_tensor_read_row(&norm.weight, 0, gains);
    std::fill_n(shifts, width, 0.0F);
    if (norm.bias.data != nullptr) {
        ly_tensor_read_row(&norm.bias, 0, shifts);
    }
    for (float *row = values; row < values + rows * width; row += width) {
        double sum = 0;
        double squares = 0;
        for (size_t i = 0; i < width; i++) {
            sum += row[i];
            squares += (double)row[i] * row[i];
        }
        const auto mean = (float)(sum / width);
        const auto inverse = (float)(1 / sqrt(fmax(squares / width - (double)mean * mean, 0) + norm.epsilon));
        for (size_t i = 0; i < width; i++) {
            row[i] = (row[i] - mean) * inverse * gains[i] + shifts[i];
        }
    }
}

/* `inputs` is room for any buffer of the sample. */
static layac_status survey(const ly_plan &plan, ly_scratch *scratch, const ly_batch &sample, float *inputs,
                           float *image) {
    for (size_t i = 0, done = 0; i < plan.step_count; i++) {
        if (!is_balanced(plan, i)) {
            continue;
        }
        const ly_step &step = plan.steps[i];
        const size_t width = step.weight.columns;
        float *centres = image + balance_at(plan, i);
        LY_TRY(scratch_run(scratch, &sample, done, i));
        LY_TRY(scratch_read(scratch, &sample, step.input, inputs));
        done = i;
        if (step.norm.weight.data != nullptr) {
            norm_in_place(step.norm, inputs, sample.token_count, centres, centres + width);
        }
        if (!ly_balance_find(inputs, sample.token_count, width, &step.weight, centres, centres + width)) {
            return report(LAYAC_ERROR_MEMORY, nullptr, "out of memory");
        }
    }
    return LAYAC_OK;
}

static layac_status survey_with(const ly_program *program, const ly_batch &sample, float *image) {
    ly_scratch *scratch = nullptr;
    LY_TRY(scratch_create(program, &scratch));
    auto *inputs = (float *)malloc(sample.token_count * ly_plan_widest(program->plan) * sizeof(float));
    const layac_status status = inputs != nullptr ? survey(*program->plan, scratch, sample, inputs, image)
                                                  : report(LAYAC_ERROR_MEMORY, nullptr, "out of memory");
    free(inputs);
    scratch_free(scratch);
    return status;
}

layac_status balance_pack(const ly_plan *plan, const ly_backend_options *options, void *image) {
    if (balance_bytes(plan, options) == 0) {
        return LAYAC_OK;
    }
    if (options->sample == nullptr) {
        for (size_t i = 0; i < plan->step_count; i++) {
            const size_t width = is_balanced(*plan, i) ? plan->steps[i].weight.columns : 0;
            std::fill_n((float *)image + balance_at(*plan, i) + width, width, 1.0F);
        }
        return LAYAC_OK;
    }
    ly_backend_options in_halves = *options;
    in_halves.precision = LY_PRECISION_F16;
    ly_program *program = nullptr;
    LY_TRY(program_load(plan, &in_halves, nullptr, &program));
    const layac_status status = survey_with(program, *options->sample, (float *)image);
    program_unload(program);
    return status;
}
