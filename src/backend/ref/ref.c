/* The reference back end: it packs nothing, and reads the plan's tensors where they lie. */
#include "backend/ref/ref.h"

#include <stdlib.h>

#include "backend/ref/steps.h"
#include "base/error.h"
#include "base/span.h"

typedef struct ref_scratch {
    const ly_plan *plan;
    float *buffers[LY_PLAN_BUFFERS_MAX];
    size_t capacity_bytes[LY_PLAN_BUFFERS_MAX];
} ref_scratch;

static layac_status probe(const ly_backend_options *options, ly_backend_facts *facts) {
    (void)options;
    *facts = (ly_backend_facts){.device = "reference loops",
                                .kernels = "ref",
                                .precisions = 1U << LY_PRECISION_F32,
                                .native = 1U << LY_PRECISION_F32,
                                .threads = 1,
                                .batch_tokens = 512};
    return LAYAC_OK;
}

/* The program is the plan itself. */
static layac_status load(const ly_plan *plan, const ly_backend_options *options, const void *image,
                         ly_program **program) {
    (void)options;
    (void)image;
    *program = (ly_program *)plan;
    return LAYAC_OK;
}

static void unload(ly_program *program) {
    (void)program;
}

static layac_status scratch_create(const ly_program *program, ly_scratch **handle) {
    ref_scratch *scratch = calloc(1, sizeof *scratch);
    *handle = (ly_scratch *)scratch;
    if (!scratch) {
        return ly_fail_memory();
    }
    scratch->plan = (const ly_plan *)program;
    return LAYAC_OK;
}

static void scratch_free(ly_scratch *handle) {
    ref_scratch *scratch = (ref_scratch *)handle;
    for (size_t i = 0; scratch && i < LY_PLAN_BUFFERS_MAX; i++) {
        free(scratch->buffers[i]);
    }
    free(scratch);
}

/* A buffer that is large enough keeps its values. */
static layac_status make_room(ref_scratch *scratch, const ly_batch *batch) {
    for (int i = 0; i < (int)scratch->plan->buffer_count; i++) {
        size_t bytes = ly_max(ly_plan_buffer_bytes(scratch->plan, i, batch), 1);
        if (bytes > scratch->capacity_bytes[i]) {
            free(scratch->buffers[i]);
            scratch->buffers[i] = calloc(bytes, 1);
            scratch->capacity_bytes[i] = scratch->buffers[i] ? bytes : 0;
        }
        if (!scratch->buffers[i]) {
            return ly_fail_memory();
        }
    }
    return LAYAC_OK;
}

static layac_status run(ly_scratch *handle, const ly_batch *batch, size_t first, size_t end) {
    ref_scratch *scratch = (ref_scratch *)handle;
    LY_TRY(make_room(scratch, batch));
    for (size_t i = first; i < end; i++) {
        LY_TRY(ly_ref_step(scratch->plan, &scratch->plan->steps[i], batch, scratch->buffers));
    }
    return LAYAC_OK;
}

static layac_status read_buffer(ly_scratch *handle, const ly_batch *batch, int buffer, float *values) {
    ref_scratch *scratch = (ref_scratch *)handle;
    LY_TRY(make_room(scratch, batch));
    memcpy(values, scratch->buffers[buffer], ly_plan_buffer_bytes(scratch->plan, buffer, batch));
    return LAYAC_OK;
}

static layac_status write_buffer(ly_scratch *handle, const ly_batch *batch, int buffer, const float *values) {
    ref_scratch *scratch = (ref_scratch *)handle;
    LY_TRY(make_room(scratch, batch));
    memcpy(scratch->buffers[buffer], values, ly_plan_buffer_bytes(scratch->plan, buffer, batch));
    return LAYAC_OK;
}

const ly_backend ly_backend_ref = {.abi = LY_BACKEND_ABI,
                                   .name = "ref",
                                   .probe = probe,
                                   .load = load,
                                   .unload = unload,
                                   .scratch_create = scratch_create,
                                   .scratch_free = scratch_free,
                                   .run = run,
                                   .read = read_buffer,
                                   .write = write_buffer};
