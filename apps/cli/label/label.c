/* layac label: flags, and what can be checked before any work is done. */
#include "cli/label/label.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/common/terminal.h"
#include "cli/flags/labels.h"
#include "cli/flags/target.h"
#include "cli/label/journal.h"
#include "cli/label/output.h"

static const cli_flag flags[] = {
    {"--output", "FILE", "Write here, in the input's format. Default: standard output", CLI_TEXT,
     offsetof(cli_label, output), .letter = "-o"},
    {"--review", "FILE", "Collect the doubtful answers in a CSV for a person, least sure first", CLI_TEXT,
     offsetof(cli_label, review)},
    {"--top", "N", "Keep only the N rows that score highest, best first", CLI_COUNT,
     offsetof(cli_label, top)},
    {"--by", "ID", "The question that --top ranks by. For a choice, ID=LABEL", CLI_TEXT,
     offsetof(cli_label, by)},
    {"--resume", NULL, "Continue a job that was stopped before it finished --output", CLI_SWITCH,
     offsetof(cli_label, resume)},
    {NULL},
};

static const cli_group group = {"Output", flags};

/* ---- Ranking ---- */

static bool has_label(const ly_json *criteria, const char *label) {
    bool found = ly_json_get(criteria, label) != NULL;
    for (size_t i = 0; !found && ly_json_is(criteria, LY_JSON_LIST) && i < criteria->count; i++) {
        found = cli_label_reads_as(&criteria->items[i], label);
    }
    return found;
}

static layac_status check_ranking(const cli_label *label, const ly_json *question) {
    int id_bytes = (int)label->rank_id.bytes;
    const char *id = label->rank_id.data;
    const char *wanted = label->rank_label.data;
    if (!ly_json_is_text(ly_json_get(question, "type"), "choice")) {
        return wanted ? ly_fail(LAYAC_ERROR_ARGUMENT, "only a choice is ranked by a label; give --by %.*s",
                                id_bytes, id)
                      : LAYAC_OK;
    }
    if (!wanted) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "a choice is ranked by one of its labels; give --by %.*s=LABEL",
                       id_bytes, id);
    }
    return has_label(ly_json_get(question, "criteria"), wanted)
               ? LAYAC_OK
               : ly_fail(LAYAC_ERROR_ARGUMENT, "--by: the question \"%.*s\" has no label \"%s\"", id_bytes,
                         id, wanted);
}

static layac_status settle_ranking(cli_label *label) {
    const ly_json *all = label->questions.all;
    if (label->top == 0) {
        return label->by ? ly_fail(LAYAC_ERROR_ARGUMENT, "--by needs --top") : LAYAC_OK;
    }
    if (!label->by && (!all || all->count != 1)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "--top needs --by, with the id of the question to rank by");
    }
    label->rank_id = label->by ? ly_span_of(label->by) : all->members[0].key;
    const char *equals = label->by && !ly_json_get(all, label->by) ? strchr(label->by, '=') : NULL;
    if (equals) {
        label->rank_id.bytes = (size_t)(equals - label->by);
        label->rank_label = ly_span_of(equals + 1);
    }
    ly_buffer ids = {0};
    for (size_t i = 0; all && i < all->count; i++) {
        if (ly_span_equal(all->members[i].key, label->rank_id)) {
            ly_buffer_free(&ids);
            return check_ranking(label, &all->members[i].value);
        }
        ly_buffer_printf(&ids, "%s%s", i > 0 ? ", " : "", all->members[i].key.data);
    }
    layac_status status = all ? ly_fail(LAYAC_ERROR_ARGUMENT, "--by %s names no question; the ids are %.600s",
                                        label->by, ly_buffer_span(&ids).data)
                              : LAYAC_OK; /* The rows bring the questions. */
    ly_buffer_free(&ids);
    return status;
}

/* ---- Files ---- */

static layac_status check_is_no_input(const cli_label *label, const char *path, const char *suffix) {
    ly_path written;
    LY_TRY(ly_path_format(&written, "%s%s", path, suffix));
    const cli_sources sources = {{0},
                                 &label->questions,
                                 &label->pipeline,
                                 &label->model,
                                 {label->pipeline.taught.calibration_path, label->rows.path}};
    return cli_target_check_is_no_input(&sources, written.text);
}

static layac_status settle_output(cli_label *label) {
    struct stat about;
    label->output = label->output && strcmp(label->output, "-") == 0 ? NULL : label->output;
    if (label->output && (stat(label->output, &about) != 0 || S_ISREG(about.st_mode))) {
        LY_TRY(check_is_no_input(label, label->output, ""));
        LY_TRY(ly_output_check(label->output, LY_OUTPUT_LABELLED));
        LY_TRY(ly_output_resolve(label->output, &label->target));
        LY_TRY(check_is_no_input(label, label->target.text, CLI_PARTIAL_SUFFIX));
        return check_is_no_input(label, label->target.text, CLI_JOURNAL_SUFFIX);
    }
    const char *input = strcmp(label->rows.path, "-") == 0 ? "/dev/stdin" : label->rows.path;
    if (!label->output && ly_file_is_same(NULL, STDOUT_FILENO, input)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "standard output is the input; name another file with -o");
    }
    return label->resume ? ly_fail(LAYAC_ERROR_ARGUMENT, "--resume needs -o with a file") : LAYAC_OK;
}

static layac_status check_review(const cli_label *label) {
    ly_path review;
    if (strcmp(label->review, "-") == 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "--review needs a file");
    }
    LY_TRY(check_is_no_input(label, label->review, ""));
    LY_TRY(ly_output_check(label->review, LY_OUTPUT_REVIEW));
    LY_TRY(ly_output_resolve(label->review, &review));
    if (strcmp(review.text, label->target.text) == 0 ||
        (!label->output && ly_file_is_same(NULL, STDOUT_FILENO, review.text))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the output and the review file are both %s", label->review);
    }
    return LAYAC_OK;
}

/* Only JSON Lines can do without a question on the command line. */
static layac_status load_questions(cli_label *label) {
    const layac_table_facts *facts = layac_table_describe(label->rows.table);
    size_t column = 0;
    bool rows_ask =
        facts->json_lines && layac_table_find(label->rows.table, "questions", &column) == LAYAC_OK;
    return (rows_ask ? cli_questions_load_any : cli_questions_load)(&label->questions);
}

/* The model is opened last, so that a mistake costs no download. */
static layac_status label_table(cli_label *label, cli_operands operands) {
    LY_TRY(cli_rows_open(&label->rows, operands, NULL));
    LY_TRY(cli_taught_read(&label->pipeline.taught, &label->questions));
    LY_TRY(load_questions(label));
    LY_TRY(settle_ranking(label));
    LY_TRY(settle_output(label));
    LY_TRY(label->review ? check_review(label) : LAYAC_OK);
    LY_TRY(cli_fallback_open(&label->fallback));
    cli_taught *taught = &label->pipeline.taught;
    LY_TRY(label->resume ? cli_journal_starter(label, &taught->arena, &taught->starter) : LAYAC_OK);
    LY_TRY(cli_pipeline_open(&label->pipeline, &label->model));
    return cli_label_run(label);
}

static cli_exit run(void *user, cli_operands operands) {
    return cli_finish(label_table(user, operands));
}

const cli_command cli_label_command = {
    .name = "label",
    .summary = "Answer questions about each row of a CSV, TSV or JSON Lines file",
    .usage = "[FILE] --text COLUMN QUESTIONS [-o FILE] [FLAGS]",
    .description =
        "Writes every row again, in order, with its answers, their confidence and a status. With no "
        "FILE, the table comes from standard input. A row of JSON Lines may bring its own \"questions\".",
    .examples = "layac label tickets.csv --text body --choice \"Which team?\" billing,technical,sales \\\n"
                "    -o labelled.csv --review doubtful.csv\n"
                "layac label tickets.csv --text subject --text body --noul \"Is it urgent?\" --top 20",
    .most_operands = SIZE_MAX,
    .settings_bytes = sizeof(cli_label),
    .groups = {{&cli_rows_group, offsetof(cli_label, rows)},
               {&cli_questions_group, offsetof(cli_label, questions)},
               {&group, 0},
               {&cli_fallback_group, offsetof(cli_label, fallback)},
               {&cli_pipeline_group, offsetof(cli_label, pipeline)},
               {&cli_model_group, offsetof(cli_label, model)}},
    .run = run,
};
