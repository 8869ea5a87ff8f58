/* Registered code sees plain f32, so buffers are copied out of the wrapped back end and back in. */
#include "backend/plugin/plugin.h"

#include <stdlib.h>

#include "backend/plugin/catalog.h"
#include "backend/plugin/view.h"
#include "base/error.h"

typedef struct replacement {
    layac_kernel kernel; /* Its `run` is NULL if the step is not replaced. */
    void *state;
} replacement;

typedef struct wrapper {
    ly_backend backend;
    const ly_backend *inner;
    ly_program *inner_program;
    const ly_plan *plan;
    layac_plan view;
    ly_arena arena;
    replacement *steps;
    layac_backend device; /* Its `run` is NULL if there is none. */
    void *device_program;
    size_t longest;
} wrapper;

typedef struct wrapper_scratch {
    const wrapper *program;
    ly_scratch *inner;
    ly_buffer positions;
    ly_buffer indices;                     /* The offsets and wanted tokens of a part of a batch. */
    ly_buffer values[LY_PLAN_OUTPUTS_MAX]; /* A kernel's input and output, or a device's outputs. */
} wrapper_scratch;

/* Empties the buffer and gives it room, or returns NULL. */
static void *refill(ly_buffer *buffer, size_t bytes) {
    ly_buffer_reset(buffer);
    return ly_buffer_extend(buffer, bytes);
}

static layac_status view_batch(wrapper_scratch *scratch, const ly_batch *batch, layac_batch *view) {
    *view = (layac_batch){batch->sequence_count, batch->token_count, batch->wanted_count, batch->ids,
                          batch->offsets,        batch->types,       batch->wanted,       batch->positions,
                          batch->spans};
    if (batch->positions) {
        return LAYAC_OK;
    }
    uint32_t *positions = refill(&scratch->positions, batch->token_count * sizeof *positions);
    if (!positions) {
        return ly_fail_memory();
    }
    for (size_t s = 0; s < batch->sequence_count; s++) {
        for (uint32_t token = batch->offsets[s]; token < batch->offsets[s + 1]; token++) {
            positions[token] = token - batch->offsets[s];
        }
    }
    view->positions = positions;
    return LAYAC_OK;
}

/* So that a callback which fails in silence is not blamed for an older error. */
static void expect_callback(void) {
    layac_error_set(LAYAC_ERROR_DEVICE, NULL, "it failed, and did not say why");
}

static layac_status blame(layac_status status, const char *name, const char *where) {
    return status == LAYAC_OK ? status : ly_fail_within(status, "%s, in %s", name, where);
}

/* ---- Kernels ---- */

static layac_status run_kernel(wrapper_scratch *scratch, const ly_batch *batch, size_t index) {
    const wrapper *program = scratch->program;
    const ly_step *step = &program->plan->steps[index];
    const replacement *by = &program->steps[index];
    float *input = refill(&scratch->values[0], ly_plan_buffer_bytes(program->plan, step->input, batch));
    float *output = refill(&scratch->values[1], ly_plan_buffer_bytes(program->plan, step->output, batch));
    if (!input || !output) {
        return ly_fail_memory();
    }
    if (step->kind != LY_STEP_EMBED) {
        LY_TRY(program->inner->read(scratch->inner, batch, step->input, input));
    }
    if (step->epilogue == LY_EPILOGUE_ADD) {
        LY_TRY(program->inner->read(scratch->inner, batch, step->output, output));
    } else { /* NaN, so that a value which the kernel forgets cannot pass for an answer. */
        memset(output, 0xFF, scratch->values[1].bytes);
    }
    layac_batch view;
    LY_TRY(view_batch(scratch, batch, &view));
    expect_callback();
    LY_TRY(blame(by->kernel.run(by->state, program->view.steps[index], &view,
                                step->kind == LY_STEP_EMBED ? NULL : input, output),
                 by->kernel.name, step->name));
    return program->inner->write(scratch->inner, batch, step->output, output);
}

static layac_status run_steps(wrapper_scratch *scratch, const ly_batch *batch, size_t first, size_t end) {
    const wrapper *program = scratch->program;
    while (first < end) {
        size_t replaced = first;
        while (replaced < end && !program->steps[replaced].kernel.run) {
            replaced++;
        }
        if (replaced > first) {
            LY_TRY(program->inner->run(scratch->inner, batch, first, replaced));
        }
        if (replaced < end) {
            LY_TRY(run_kernel(scratch, batch, replaced));
        }
        first = replaced + 1;
    }
    return LAYAC_OK;
}

static layac_status bind_kernel(wrapper *program, ly_span name) {
    layac_kernel kernel;
    if (!ly_catalog_find_kernel(name, &kernel)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "no kernel named \"%.*s\" is registered",
                       (int)ly_min(name.bytes, 40), name.data);
    }
    size_t taken = 0;
    for (size_t i = 0; i < program->view.step_count; i++) {
        const layac_step *step = program->view.steps[i];
        if (step->kind != kernel.kind || (kernel.accepts && !kernel.accepts(kernel.user, step))) {
            continue;
        }
        if (program->steps[i].kernel.run) {
            return ly_fail(LAYAC_ERROR_ARGUMENT, "the kernels %s and %s both replace %s",
                           program->steps[i].kernel.name, kernel.name, step->name);
        }
        void *state = kernel.user;
        expect_callback();
        LY_TRY(blame(kernel.prepare ? kernel.prepare(kernel.user, step, &state) : LAYAC_OK, kernel.name,
                     step->name));
        program->steps[i] = (replacement){kernel, state};
        taken++;
    }
    return taken ? LAYAC_OK
                 : ly_fail(LAYAC_ERROR_ARGUMENT, "the kernel %s takes no step of this model", kernel.name);
}

/* ---- A whole back end ---- */

/* The sequences from `first` up to `end`, whose wanted tokens start at `first_wanted`, as a batch. */
static layac_status take_part(wrapper_scratch *scratch, const ly_batch *batch, size_t first, size_t end,
                              size_t first_wanted, ly_batch *part) {
    uint32_t *offsets = refill(&scratch->indices, (end - first + 1 + batch->wanted_count) * sizeof *offsets);
    if (!offsets) {
        return ly_fail_memory();
    }
    uint32_t *wanted = offsets + end - first + 1;
    const uint32_t start = batch->offsets[first];
    *part = (ly_batch){end - first,
                       batch->offsets[end] - start,
                       0,
                       batch->ids + start,
                       offsets,
                       batch->types + first,
                       wanted,
                       batch->positions ? batch->positions + start : NULL,
                       batch->spans ? batch->spans + start : NULL};
    for (size_t s = first; s <= end; s++) {
        offsets[s - first] = batch->offsets[s] - start;
    }
    for (size_t i = first_wanted; i < batch->wanted_count && batch->wanted[i] < batch->offsets[end]; i++) {
        wanted[part->wanted_count++] = batch->wanted[i] - start;
    }
    return LAYAC_OK;
}

static layac_status run_part(wrapper_scratch *scratch, const ly_batch *part, bool fits,
                             float *const *outputs) {
    const wrapper *program = scratch->program;
    if (fits) {
        layac_batch view;
        LY_TRY(view_batch(scratch, part, &view));
        expect_callback();
        return blame(program->device.run(program->device_program, &view, outputs), program->device.name,
                     "a batch");
    }
    LY_TRY(program->inner->run(scratch->inner, part, 0, program->plan->step_count));
    for (size_t i = 0; i < program->plan->output_count; i++) {
        LY_TRY(program->inner->read(scratch->inner, part, program->plan->outputs[i], outputs[i]));
    }
    return LAYAC_OK;
}

static bool fits_device(const wrapper *program, const ly_batch *batch, size_t sequence) {
    return batch->offsets[sequence + 1] - batch->offsets[sequence] <= program->longest;
}

static layac_status run_device(wrapper_scratch *scratch, const ly_batch *batch) {
    const wrapper *program = scratch->program;
    const ly_plan *plan = program->plan;
    float *outputs[LY_PLAN_OUTPUTS_MAX] = {NULL};
    for (size_t i = 0; i < plan->output_count; i++) {
        outputs[i] = refill(&scratch->values[i], ly_plan_buffer_bytes(plan, plan->outputs[i], batch));
        if (!outputs[i]) {
            return ly_fail_memory();
        }
        memset(outputs[i], 0xFF, scratch->values[i].bytes);
    }
    for (size_t first = 0, end = 0, wanted = 0; first < batch->sequence_count; first = end) {
        const bool fits = fits_device(program, batch, first);
        while (end < batch->sequence_count && fits_device(program, batch, end) == fits) {
            end++;
        }
        ly_batch part;
        LY_TRY(take_part(scratch, batch, first, end, wanted, &part));
        LY_TRY(run_part(scratch, &part, fits, outputs));
        wanted += part.wanted_count;
        for (size_t i = 0; i < plan->output_count; i++) {
            outputs[i] += part.wanted_count * plan->buffers[plan->outputs[i]].width;
        }
    }
    return LAYAC_OK;
}

static layac_status bind_device(wrapper *program, const char *name) {
    layac_backend device;
    if (!ly_catalog_find_backend(ly_span_of(name), &device)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "no back end named \"%.40s\" is registered", name);
    }
    expect_callback();
    LY_TRY(blame(device.load(device.user, &program->view, &program->device_program, &program->longest),
                 device.name, "loading the model"));
    program->longest = program->longest ? program->longest : SIZE_MAX;
    program->device = device;
    program->backend.name = device.name;
    return LAYAC_OK;
}

/* ---- The interface ---- */

static layac_status refuse_range(const wrapper *program) {
    return ly_fail(LAYAC_ERROR_ARGUMENT, "the back end %s runs only whole plans", program->device.name);
}

static layac_status run(ly_scratch *handle, const ly_batch *batch, size_t first, size_t end) {
    wrapper_scratch *scratch = (wrapper_scratch *)handle;
    if (!scratch->program->device.run) {
        return run_steps(scratch, batch, first, end);
    }
    return first == 0 && end == scratch->program->plan->step_count ? run_device(scratch, batch)
                                                                   : refuse_range(scratch->program);
}

static layac_status read_buffer(ly_scratch *handle, const ly_batch *batch, int buffer, float *values) {
    const wrapper_scratch *scratch = (wrapper_scratch *)handle;
    const wrapper *program = scratch->program;
    if (!program->device.run) {
        return program->inner->read(scratch->inner, batch, buffer, values);
    }
    for (size_t i = 0; i < program->plan->output_count; i++) {
        if (program->plan->outputs[i] == buffer) {
            memcpy(values, scratch->values[i].data, scratch->values[i].bytes);
            return LAYAC_OK;
        }
    }
    return refuse_range(program);
}

static layac_status write_buffer(ly_scratch *handle, const ly_batch *batch, int buffer, const float *values) {
    const wrapper_scratch *scratch = (wrapper_scratch *)handle;
    return scratch->program->inner->write(scratch->inner, batch, buffer, values);
}

static void scratch_free(ly_scratch *handle) {
    wrapper_scratch *scratch = (wrapper_scratch *)handle;
    if (scratch) {
        scratch->program->inner->scratch_free(scratch->inner);
        ly_buffer_free(&scratch->positions);
        ly_buffer_free(&scratch->indices);
        for (size_t i = 0; i < LY_COUNT(scratch->values); i++) {
            ly_buffer_free(&scratch->values[i]);
        }
        free(scratch);
    }
}

static layac_status scratch_create(const ly_program *handle, ly_scratch **created) {
    const wrapper *program = (const wrapper *)handle;
    wrapper_scratch *scratch = calloc(1, sizeof *scratch);
    const layac_status status =
        scratch ? program->inner->scratch_create(program->inner_program, &scratch->inner) : ly_fail_memory();
    if (status != LAYAC_OK) {
        free(scratch);
        return status;
    }
    scratch->program = program;
    *created = (ly_scratch *)scratch;
    return LAYAC_OK;
}

static void unload(ly_program *handle) {
    wrapper *program = (wrapper *)handle;
    for (size_t i = 0; program->steps && i < program->plan->step_count; i++) {
        const replacement *by = &program->steps[i];
        if (by->kernel.prepare && by->kernel.release) {
            by->kernel.release(by->state);
        }
    }
    if (program->device.unload) {
        program->device.unload(program->device_program);
    }
    if (program->inner_program) {
        program->inner->unload(program->inner_program);
    }
    ly_arena_free(&program->arena);
    free(program);
}

static layac_status bind(wrapper *program, const char *device, const char *kernels) {
    program->steps = ly_arena_alloc(&program->arena, program->plan->step_count, sizeof *program->steps);
    LY_TRY(program->steps ? ly_view_plan(program->plan, &program->arena, &program->view) : ly_fail_memory());
    if (device) {
        return bind_device(program, device);
    }
    for (size_t bytes = 0;; kernels += bytes + 1) {
        bytes = strcspn(kernels, ",");
        LY_TRY(bind_kernel(program, (ly_span){kernels, bytes}));
        if (!kernels[bytes]) {
            return LAYAC_OK;
        }
    }
}

layac_status ly_plugin_wrap(const ly_plan *plan, const char *device, const char *kernels,
                            const ly_backend **backend, ly_program **program) {
    wrapper *made = malloc(sizeof *made);
    if (!made) {
        return ly_fail_memory();
    }
    *made = (wrapper){.backend = **backend, .inner = *backend, .plan = plan, .longest = SIZE_MAX};
    made->backend.unload = unload;
    made->backend.scratch_create = scratch_create;
    made->backend.scratch_free = scratch_free;
    made->backend.run = run;
    made->backend.read = read_buffer;
    made->backend.write = write_buffer;
    const layac_status status = bind(made, device, kernels);
    if (status != LAYAC_OK) {
        unload((ly_program *)made);
        return status;
    }
    made->inner_program = *program;
    *backend = &made->backend;
    *program = (ly_program *)made;
    return LAYAC_OK;
}

const char *ly_plugin_device(const ly_backend *backend, const ly_program *program) {
    return backend->run == run ? ((const wrapper *)program)->device.name : NULL;
}

const char *ly_plugin_kernel(const ly_backend *backend, const ly_program *program, size_t step) {
    return backend->run == run ? ((const wrapper *)program)->steps[step].kernel.name : NULL;
}

size_t ly_plugin_longest(const ly_program *program) {
    return ((const wrapper *)program)->longest;
}
