/* The flags that say how questions are answered, and the engine that they make.
 *
 *     .groups = {..., {&cli_pipeline_group, offsetof(settings, pipeline)},
 *                     {&cli_model_group, offsetof(settings, model)}}
 *
 *     cli_pipeline_open(&settings->pipeline, &settings->model);
 *     cli_questions_query(&settings->questions, settings->pipeline.engine, &query); */
#ifndef CLI_PIPELINE_H
#define CLI_PIPELINE_H

#include "cli/flags/model.h"
#include "cli/flags/taught.h"

typedef struct cli_pipeline {
    const char *lang;
    const char *long_input;
    const char *many_options;
    bool stability;
    const char *embedder;
    cli_taught taught;

    /* No flag sets these. */
    bool rows;
    layac_loading loading;

    layac_engine *engine; /* Set by cli_pipeline_open, and released with the group. */
} cli_pipeline;

extern const cli_group cli_pipeline_group;

/* A set-up, and what it points to. It must not move, and a command may change it before it opens an engine.
 */
typedef struct cli_setup {
    layac_setup setup;
    layac_model_options model;
    layac_hub_options hub;
    layac_engine_options engine;
    layac_query_options defaults;
} cli_setup;

/* What the flags say. It borrows from them, and from the files that cli_taught_read has read. */
void cli_pipeline_setup(const cli_pipeline *pipeline, const cli_model *model, cli_setup *setup);

/* Reads those files, and opens `engine`. */
layac_status cli_pipeline_open(cli_pipeline *pipeline, const cli_model *model);

#endif
