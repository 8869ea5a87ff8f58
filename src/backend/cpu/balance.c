/* Packing for int8 with the help of a sample batch, which runs through each step as soon as that is packed,
 * and so reaches the next. Each product is balanced for the inputs that it meets: see weights/balance.h. That
 * folds into the layer norm, so it costs nothing when the model runs. */
#include "backend/cpu/program.h"

#include <stdlib.h>

#include "base/error.h"
#include "weights/balance.h"

static bool can_balance(const ly_plan *plan, const ly_cpu_step *step) {
    return step->layout.may_balance && !plan->buffers[step->step->input].wanted;
}

static layac_status pack_balanced(const ly_scratch *scratch, const ly_cpu_step *step, char *image) {
    const ly_program *program = scratch->program;
    const size_t rows = scratch->batch->token_count;
    const size_t stride = ly_padded_width(step->step->weight.columns);
    float *inputs = aligned_alloc(LY_CHUNK_BYTES, (rows + 2) * stride * sizeof *inputs);
    if (!inputs) {
        return ly_fail_memory();
    }
    for (size_t row = 0; row < rows; row++) {
        const ly_row_reading input = ly_cpu_input_row(scratch, step, row);
        program->kernels.read_row(&input, inputs + row * stride);
    }
    float *centres = inputs + rows * stride;
    float *divisors = centres + stride;
    const layac_status status =
        ly_balance_find(inputs, rows, stride, &step->step->weight, centres, divisors)
            ? ly_image_pack_weight(step->step, &step->layout, &program->kernels,
                                   &(ly_balance){centres, divisors}, program->threads, image)
            : ly_fail_memory();
    free(inputs);
    return status;
}

static layac_status pack_steps(ly_program *program, ly_scratch *scratch, char *image) {
    for (ly_cpu_step *step = program->steps; step < program->steps + program->plan->step_count; step++) {
        ly_image_pack_norm(step->step, &step->layout, image);
        if (scratch && can_balance(program->plan, step)) {
            LY_TRY(pack_balanced(scratch, step, image));
        } else if (step->step->kind == LY_STEP_LINEAR) {
            LY_TRY(ly_image_pack_weight(step->step, &step->layout, &program->kernels, NULL, program->threads,
                                        image));
        }
        if (scratch) {
            ly_cpu_read_group_norm(program, step);
            ly_cpu_run_step(scratch, step, 0);
        }
    }
    return LAYAC_OK;
}

layac_status ly_cpu_pack(ly_program *program, const ly_batch *sample, char *image) {
    bool wanted = false;
    for (size_t i = 0; sample && i < program->plan->step_count; i++) {
        wanted |= can_balance(program->plan, &program->steps[i]);
    }
    if (!wanted) {
        return pack_steps(program, NULL, image);
    }
    ly_scratch *scratch = NULL;
    LY_TRY(ly_cpu_scratch_create(program, &scratch));
    layac_status status = ly_cpu_scratch_prepare(scratch, sample);
    status = status == LAYAC_OK ? pack_steps(program, scratch, image) : status;
    ly_cpu_scratch_free(scratch);
    return status;
}
