/* What teach and calibrate share: their flags, and turning tables into the library's examples. */
#ifndef CLI_EXAMPLES_H
#define CLI_EXAMPLES_H

#include "cli/common/progress.h"
#include "cli/common/terminal.h"
#include "cli/flags/golds.h"
#include "cli/flags/pipeline.h"

enum { CLI_EXAMPLE_FILES_MOST = 256 };

typedef struct cli_examples {
    cli_golds golds;
    const char *max_error;
    const char *output;
    bool json;
    cli_rows rows;
    cli_questions questions;
    cli_pipeline pipeline; /* Only its language, embedder and calibration have flags here. */
    cli_model model;

    /* Set by cli_examples_open, and released with the group. */
    ly_buffer text;
    layac_teach_options options;
    layac_context *context;
    cli_progress progress;

    /* For the command to set. */
    char *report;
    ly_arena arena;
} cli_examples;

extern const cli_group cli_examples_group;

/* Checks the flags, reads every operand as a table of examples or a review file, and gets ready to learn. It
 * loads a model only if --model names one. */
layac_status cli_examples_open(cli_examples *examples, cli_operands operands);

#endif
