/* Checking a file that a command is to write, before it does any work. */
#ifndef CLI_TARGET_H
#define CLI_TARGET_H

#include "base/output.h"
#include "cli/flags/pipeline.h"

/* What a command reads, beside standard input. */
typedef struct cli_sources {
    cli_operands tables;
    const cli_questions *questions;
    const cli_pipeline *pipeline;
    const cli_model *model;
    const char *others[2]; /* Each may be NULL. The pipeline's calibration counts only if it is here. */
} cli_sources;

layac_status cli_target_check_is_no_input(const cli_sources *sources, const char *path);

/* The same, and that it is a plain file of its own that may be written. `path` may be NULL. */
layac_status cli_target_check(const cli_sources *sources, const char *flag, const char *path,
                              ly_output_kind kind);

#endif
