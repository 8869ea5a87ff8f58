/* The models and job options of a command that answers questions.
 *
 *     .groups = {..., {&cli_pipeline_group, offsetof(settings, pipeline)},
 *                     {&cli_model_group, offsetof(settings, model)}}
 *
 *     cli_pipeline_open(&settings->pipeline, &settings->model, CLI_FOR_PEOPLE);
 *     layac_job_options options = settings->pipeline.options;
 *     layac_job_create(settings->model.model, request, bytes, &options, &job); */
#ifndef CLI_PIPELINE_H
#define CLI_PIPELINE_H

#include "cli/flags/model.h"
#include "cli/flags/taught.h"

/* What a job does where neither a flag nor its request says. */
typedef enum cli_audience {
    CLI_FOR_PEOPLE,  /* Scan long input, and narrow many options. */
    CLI_FOR_PROGRAMS /* What upstream does. */
} cli_audience;

typedef struct cli_pipeline {
    const char *lang;
    const char *long_input;
    const char *many_options;
    bool stability;
    const char *embedder;
    cli_taught taught;

    /* Set by cli_pipeline_open. Its registry is released with the group. */
    layac_job_options options;
} cli_pipeline;

extern const cli_group cli_pipeline_group;

/* Fills `options`. If --model names one model and there is no --lang, that is opened as by cli_model_open,
 * and is the registry's only decision model; but not if --taught needs none. Otherwise `model->model` stays
 * NULL: each request is routed, and models load as needed. */
layac_status cli_pipeline_open(cli_pipeline *pipeline, cli_model *model, cli_audience audience);

/* The first half of that: it checks the flags and fills `options`, but opens nothing. */
layac_status cli_pipeline_read(cli_pipeline *pipeline, cli_model *model, cli_audience audience);

/* Another registry for the same flags, with nothing loaded, as a hot update needs. */
layac_status cli_pipeline_make_registry(const cli_pipeline *pipeline, const cli_model *model,
                                        layac_registry **registry);

#endif
