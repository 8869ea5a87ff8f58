/* layac eval. cases.c turns rows into cases, run.c has each side answer them, the library makes the
 * report, and summary.c shows it on a terminal. */
#ifndef CLI_EVAL_H
#define CLI_EVAL_H

#include "cli/common/terminal.h"
#include "cli/flags/golds.h"
#include "cli/flags/pipeline.h"
#include "layac_eval.h"
#include "layac_remote.h"

enum { CLI_EVAL_SLICES_MAX = 16 };

typedef struct cli_eval_case {
    layac_state state;
    const char *request; /* The JSON of its questions and settings. */
} cli_eval_case;

typedef struct cli_eval {
    cli_golds golds;
    const char *slices[CLI_EVAL_SLICES_MAX];
    size_t slice_count;
    const char *report;
    bool json;
    const char *score_within;
    const char *against;
    const char *against_model;
    const char *timeout;
    const char *min_accuracy;
    const char *max_ece;
    const char *baseline;
    const char *tolerance;
    cli_rows rows;
    cli_questions questions;
    cli_pipeline pipeline;
    cli_model model;

    /* Of the run, and released with the command's own group. */
    layac_eval *scores;
    ly_arena arena;
    ly_buffer cases;   /* cli_eval_case */
    ly_buffer skipped; /* The items of a JSON list: the first rows that were set aside. */
    size_t skipped_count;
    size_t unreadable_count; /* Of those. The others only lack a text or a gold answer. */
    ly_buffer notes;         /* The items of a JSON list. */
    size_t note_count;
} cli_eval;

/* Reads the table and checks every case. It opens no model. */
layac_status cli_eval_read_cases(cli_eval *eval, cli_operands operands);

/* Adds a sentence to the report, unless it is there. */
void cli_eval_note(cli_eval *eval, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What answers the cases: a model, or a service. Start from {0}. */
typedef struct cli_eval_side {
    cli_eval *eval;
    bool against;
    layac_engine *engine; /* For a service, it only prepares the states. */
    layac_remote *remote;
    double timeout_ms;
    ly_buffer setup; /* A JSON object that lacks its closing brace. */
    size_t answered;
} cli_eval_side;

/* `name` is for the report, and may be NULL. */
layac_status cli_eval_open_model(cli_eval_side *side, const cli_setup *setup, const char *name);

layac_status cli_eval_run(cli_eval_side *side);

void cli_eval_write_summary(const ly_json *report, const cli_style *style, ly_buffer *out);

#endif
