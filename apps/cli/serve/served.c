/* From flags to a fresh set of models. */
#include "cli/serve/served.h"

#include "base/error.h"

/* `needs_model` is false if the taught file needs none, and no flag names one. */
static layac_status open_registry(cli_served *served, bool needs_model, layac_registry **registry) {
    cli_model *model = &served->model;
    if (needs_model && cli_model_is_single(model) &&
        !model->chosen) { /* A reload keeps to a list's first choice. */
        const layac_hub_options hub = cli_hub_options(model);
        LY_TRY(layac_hub_resolve(model->name, &hub, &model->path, &model->chosen));
    }
    LY_TRY(cli_pipeline_make_registry(&served->pipeline, model, registry));
    if (!needs_model) {
        layac_registry_drop(*registry, LAYAC_MODEL_DECISION, NULL);
    }
    layac_model *embedder = NULL;
    LY_TRY(served->pipeline.embedder ? layac_registry_get(*registry, LAYAC_MODEL_EMBEDDER, NULL, &embedder)
                                     : LAYAC_OK);
    layac_model_release(embedder); /* The registry keeps it. */
    return LAYAC_OK;
}

static layac_status open_with(cli_served *served, cli_taught *taught, ly_arena *arena,
                              layac_job_options *options) {
    LY_TRY(cli_taught_read(taught, NULL));
    LY_TRY(cli_taught_choose_model(taught, &served->model));
    options->taught = layac_taught_retain(taught->file);
    if (taught->calibration &&
        !(options->calibration = ly_arena_copy(arena, ly_span_of(taught->calibration)))) {
        return ly_fail_memory();
    }
    return open_registry(served, served->model.name || !cli_taught_spares_model(taught), &options->registry);
}

static layac_status open_models(void *user, ly_arena *arena, layac_job_options *options) {
    cli_served *served = user;
    cli_taught taught = {served->pipeline.taught.path, served->pipeline.taught.calibration_path};
    *options = served->pipeline.options;
    options->taught = NULL;
    layac_status status = open_with(served, &taught, arena, options);
    cli_taught_release(&taught);
    return status;
}

layac_status cli_served_read(cli_served *served, server_source *source) {
    *source = (server_source){open_models, served};
    return cli_pipeline_read(&served->pipeline, &served->model, CLI_FOR_PROGRAMS);
}
