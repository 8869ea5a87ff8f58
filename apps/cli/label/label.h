/* layac label: its settings, and the job that they describe.
 *
 * A row goes from job.c, which reads it, to queue.c, which gets its outcome from the cache or the
 * model. journal.c records that outcome, output.c writes the row, and summary.c counts it.
 */
#ifndef CLI_LABEL_H
#define CLI_LABEL_H

#include "base/output.h"
#include "cli/flags/fallback.h"
#include "cli/flags/pipeline.h"
#include "cli/flags/questions.h"
#include "cli/flags/rows.h"

typedef struct cli_label {
    const char *output;
    const char *review;
    const char *by;
    int top;
    bool resume;
    cli_rows rows;
    cli_questions questions;
    cli_pipeline pipeline;
    cli_model model;
    cli_fallback fallback;

    /* Set from the flags, before the job starts. */
    ly_span rank_id;    /* The question that --top ranks by. */
    ly_span rank_label; /* For a choice, the label whose probability counts. Else its data is NULL. */
    ly_path target;     /* The file that the output becomes. "" if it goes to a pipe or a device. */
} cli_label;

/* Rows that could not be answered make it fail with LAYAC_ERROR_REQUEST, after the output is complete. */
layac_status cli_label_run(cli_label *label);

#endif
