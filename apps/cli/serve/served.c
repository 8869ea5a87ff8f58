/* From flags to a fresh set of models. */
#include "cli/serve/served.h"

#include "base/error.h"

static layac_status open_with(cli_served *served, cli_pipeline *pipeline, ly_arena *arena,
                              layac_job_options *options) {
    LY_TRY(cli_taught_read(&pipeline->taught, NULL));
    const bool needs_model = served->model.name || !cli_taught_spares_model(&pipeline->taught);
    pipeline->loading = needs_model ? LAYAC_LOAD_AT_ONCE : LAYAC_LOAD_ON_DEMAND;
    LY_TRY(cli_pipeline_open(pipeline, &served->model));
    layac_model_release(served->model.model);
    served->model.model = NULL;
    *options = pipeline->options;
    layac_taught_retain(options->taught);
    layac_registry_retain(options->registry);
    if (options->calibration &&
        !(options->calibration = ly_arena_copy(arena, ly_span_of(options->calibration)))) {
        return ly_fail_memory();
    }
    if (!needs_model) {
        layac_registry_drop(options->registry, LAYAC_MODEL_DECISION, NULL);
    }
    layac_model *embedder = NULL;
    LY_TRY(pipeline->embedder ? layac_registry_get(options->registry, LAYAC_MODEL_EMBEDDER, NULL, &embedder)
                              : LAYAC_OK);
    layac_model_release(embedder); /* The registry keeps it. */
    return LAYAC_OK;
}

static layac_status open_models(void *user, ly_arena *arena, layac_job_options *options) {
    cli_served *served = user;
    cli_pipeline pipeline = served->pipeline;
    const layac_status status = open_with(served, &pipeline, arena, options);
    cli_pipeline_group.release(&pipeline);
    return status;
}

layac_status cli_served_read(cli_served *served, server_source *source) {
    *source = (server_source){open_models, served};
    return LAYAC_OK;
}
