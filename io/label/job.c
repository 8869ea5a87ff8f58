/* Labelling a table. A window of rows is in flight: they enter as the queue runs low, and leave in order as
 * their outcomes come. The job waits for a pipe only when it owes no row. */
#include <stdlib.h>

#include "base/arguments.h"
#include "base/clock.h"
#include "base/hash.h"
#include "label/doubts.h"
#include "label/journal.h"
#include "label/output.h"
#include "label/questions.h"
#include "label/summary.h"
#include "table/columns.h"

enum { WINDOW_BYTES = 16 << 20 };

typedef struct table_run {
    ly_label_job job;
    ly_row_questions questions;
    ly_journal journal;
    ly_labelled output;
    ly_doubts doubts;
    ly_summary *summary;
    ly_best sample;
    uint64_t data_rows;              /* Those that the table has given, but for blank ones. */
    ly_item *window[LY_WINDOW_ROWS]; /* Row N, from 0, is at N % LY_WINDOW_ROWS. */
    uint64_t rows_read;
    uint64_t rows_written;
    size_t held_bytes;
    bool ended;
} table_run;

/* ---- Reading ---- */

/* `*item` is NULL at the end of the table, or at its limit. */
static layac_status read_item(table_run *run, ly_item **item) {
    layac_table_row *row = NULL;
    *item = NULL;
    if (run->job.given.limit == 0 || run->data_rows < run->job.given.limit) {
        LY_TRY(layac_table_next(run->job.table, &row));
    }
    if (!row) {
        return LAYAC_OK;
    }
    run->data_rows += !row->blank;
    *item = malloc(sizeof **item);
    if (!*item) {
        layac_free(row);
        return ly_fail_memory();
    }
    **item = (ly_item){.holders = 1, .row = row};
    return LAYAC_OK;
}

/* The rows whose numbers have the least hashes are a fair sample, and the same one in every run. */
static layac_status draw_sample(table_run *run) {
    run->sample.most = run->job.given.sample;
    ly_item *item = NULL;
    layac_status status = LAYAC_OK;
    while (status == LAYAC_OK && (status = read_item(run, &item)) == LAYAC_OK && item) {
        if (!item->row->blank) {
            status =
                ly_best_offer(&run->job, &run->sample, ly_best_key_of(ly_hash_word(run->data_rows)), item);
        }
        ly_item_let_go(&run->job, item);
    }
    ly_best_settle(&run->job, &run->sample, true);
    return status;
}

/* One column is the state as it is, and several are an object. */
static layac_status hold_task(table_run *run, ly_item *item, bool *is_new) {
    ly_label_job *job = &run->job;
    const layac_table_cell first = item->row->cells[job->columns[0]];
    layac_state state = {.text = first.text, .bytes = first.bytes, .is_json = first.is_json};
    char *json = NULL;
    if (job->given.text_count > 1) {
        LY_TRY(layac_table_state(item->row, job->columns, job->given.texts, job->given.text_count, &json));
        state = (layac_state){.text = json, .bytes = strlen(json), .is_json = true};
    }
    const layac_status status = ly_task_cache_hold(&job->queue.cache, state,
                                                   ly_buffer_span(&run->questions.own), &item->task, is_new);
    layac_free(json);
    return status;
}

static bool has_text(const ly_label_job *job, const layac_table_row *row) {
    bool found = false;
    for (size_t i = 0; !row->blank && !found && i < job->given.text_count; i++) {
        found = !ly_cell_is_empty(row->cells[job->columns[i]]);
    }
    return found;
}

static layac_status admit(table_run *run, ly_item *item) {
    ly_label_job *job = &run->job;
    const char *problem = item->row->problem;
    bool is_new = false;
    if (!problem && has_text(job, item->row)) {
        LY_TRY(ly_row_questions_read(&run->questions, job, item->row));
        if (job->query || run->questions.own.bytes > 0) {
            LY_TRY(hold_task(run, item, &is_new));
        } else {
            problem = "it has no object of \"questions\", and no flag asks one";
        }
    }
    if (problem && !(item->problem = ly_outcome_of_error(problem))) {
        return ly_fail_memory();
    }
    ly_task *new_task = is_new ? item->task : NULL;
    if (new_task) {
        LY_TRY(ly_row_questions_give(&run->questions, job, new_task));
    }
    LY_TRY(ly_journal_replay(&run->journal, item));
    run->summary->totals.duplicates += item->task && !is_new && !item->is_stored;
    return new_task && !new_task->outcome ? ly_queue_add(&job->queue, new_task) : LAYAC_OK;
}

static layac_status read_row(table_run *run) {
    ly_item *item = NULL;
    if (run->job.given.sample == 0) {
        LY_TRY(read_item(run, &item));
    } else if (run->rows_read < run->sample.count) {
        item = ly_best_at(&run->sample, run->rows_read);
        item->holders++;
    }
    if (!item) {
        run->ended = true;
        return ly_journal_replay(&run->journal, NULL);
    }
    run->window[run->rows_read++ % LY_WINDOW_ROWS] = item;
    run->held_bytes += item->row->bytes;
    return admit(run, item);
}

static layac_status read_rows(table_run *run) {
    while (
        !run->ended && run->rows_read - run->rows_written < LY_WINDOW_ROWS &&
        run->held_bytes < WINDOW_BYTES && ly_queue_wants_tasks(&run->job.queue) &&
        (run->rows_read == run->rows_written || run->sample.count > 0 || layac_table_ready(run->job.table))) {
        LY_TRY(read_row(run));
    }
    return ly_queue_submit(&run->job.queue);
}

/* ---- Writing ---- */

/* The journal comes first, so that a failure to write anything else loses no answer. */
static layac_status write_rows(table_run *run) {
    ly_label_job *job = &run->job;
    uint64_t end = run->rows_written;
    for (; end < run->rows_read; end++) {
        const ly_item *item = run->window[end % LY_WINDOW_ROWS];
        if (item->task && !item->task->outcome) {
            break;
        }
        ly_journal_add(&run->journal, item);
    }
    LY_TRY(ly_journal_flush(&run->journal));
    while (run->rows_written < end) {
        ly_item *item = run->window[run->rows_written % LY_WINDOW_ROWS];
        LY_TRY(ly_summary_add(run->summary, job, item));
        LY_TRY(ly_doubts_add(&run->doubts, job, item));
        LY_TRY(ly_labelled_add(&run->output, job, item));
        run->held_bytes -= item->row->bytes;
        run->rows_written++;
        ly_item_let_go(job, item);
    }
    return ly_labelled_flush(&run->output, job);
}

/* The total is estimated from the share of the file that has been read. */
static layac_status report_progress(const table_run *run) {
    const layac_label_options *options = &run->job.options;
    const layac_label_job *given = &run->job.given;
    const double share = run->ended ? 1 : layac_table_describe(run->job.table)->share_read;
    uint64_t total = share > 0 ? (uint64_t)((double)run->rows_read / share) : 0;
    if (!run->ended && (given->sample > 0 || given->limit > 0)) {
        total = given->sample > 0 ? run->sample.count : ly_min(total, given->limit);
    }
    if (options->progress && !options->progress(options->user, run->journal.stored ? "resuming" : "labelling",
                                                run->rows_written, total)) {
        return ly_fail(LAYAC_ERROR_CANCELLED, "labelling was cancelled");
    }
    return LAYAC_OK;
}

/* ---- The job ---- */

static layac_status find_texts(ly_label_job *job) {
    if (job->given.text_count == 0 || job->given.text_count > LY_TEXTS_MAX) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "name from 1 to %d text columns", LY_TEXTS_MAX);
    }
    for (size_t i = 0; i < job->given.text_count; i++) {
        LY_TRY(layac_table_find(job->table, job->given.texts[i], &job->columns[i]));
    }
    return LAYAC_OK;
}

static layac_status begin(table_run *run) {
    ly_label_job *job = &run->job;
    layac_query_options *asking = &job->query_options;
    LY_TRY(find_texts(job));
    LY_TRY(layac_label_check(job->table, &job->given));
    if (ly_labelled_is_file(&job->given)) {
        LY_TRY(ly_journal_open(&run->journal, job));
    }
    if (run->journal.version == 1) { /* The job goes on with the defaults that it began with. */
        asking->long_input = LY_JOB_SETTING(job, long_input) ? asking->long_input : "scan";
        asking->many_options = LY_JOB_SETTING(job, many_options) ? asking->many_options : "auto";
    }
    LY_TRY(ly_row_questions_open(&run->questions, job));
    if (run->journal.job) {
        LY_TRY(ly_journal_begin(&run->journal));
    }
    if (job->given.review) {
        LY_TRY(ly_doubts_open(&run->doubts, job));
    }
    if (LY_JOB_SETTING(job, taught)) {
        LY_TRY(layac_drift_create(LY_JOB_SETTING(job, taught), 0, &job->queue.drift));
    }
    LY_TRY(ly_labelled_open(&run->output, job));
    return job->given.sample > 0 ? draw_sample(run) : LAYAC_OK;
}

static layac_status work(table_run *run) {
    ly_label_job *job = &run->job;
    layac_label_summary *totals = &run->summary->totals;
    LY_TRY(begin(run));
    const double started_ms = ly_clock_ms();
    while (!run->ended || run->rows_written < run->rows_read) {
        const uint64_t written_before = run->rows_written;
        LY_TRY(read_rows(run));
        LY_TRY(write_rows(run));
        LY_TRY(report_progress(run));
        LY_TRY(ly_queue_collect(&job->queue, run->rows_written == written_before));
    }
    LY_TRY(ly_summary_finish(run->summary));
    LY_TRY(ly_doubts_finish(&run->doubts, job, &totals->reviewed));
    LY_TRY(ly_labelled_finish(&run->output, job));
    totals->seconds = (ly_clock_ms() - started_ms) / 1e3;
    totals->tokens = job->queue.tokens;
    totals->ranked = run->output.top.offered;
    layac_drift_reading reading;
    for (size_t i = 0; job->queue.drift && layac_drift_read(job->queue.drift, i, &reading); i++) {
        if (reading.message[0] != '\0') {
            ly_label_tell(&job->options, "warning: %s", reading.message);
        }
    }
    return LAYAC_OK;
}

static void free_run(table_run *run, bool finished) {
    ly_label_job *job = &run->job;
    for (uint64_t i = run->rows_written; i < run->rows_read; i++) {
        ly_item_let_go(job, run->window[i % LY_WINDOW_ROWS]);
    }
    ly_best_free(job, &run->sample);
    ly_doubts_close(&run->doubts, job);
    ly_labelled_close(&run->output, job);
    ly_journal_close(&run->journal, finished);
    ly_row_questions_close(&run->questions);
    ly_queue_free(&job->queue);
    layac_query_release(job->query);
    layac_label_summary_free((layac_label_summary *)run->summary);
    free(run);
}

layac_status layac_label_table(layac_engine *engine, layac_table *table, const layac_label_job *job,
                               layac_label_summary **summary) {
    if (summary) {
        *summary = NULL;
    }
    layac_label_job given = {.size = sizeof given};
    layac_label_options options = {.size = sizeof options};
    layac_query_options asking = {.size = sizeof asking};
    LY_TRY(ly_options_read(job, &given, sizeof given));
    LY_TRY(ly_options_read(given.options, &options, sizeof options));
    LY_TRY(ly_options_read(given.query_options, &asking, sizeof asking));
    LY_REQUIRE(engine && table && given.request && given.texts);
    given.size = sizeof given;
    asking.size = sizeof asking;
    table_run *run = calloc(1, sizeof *run);
    if (!run) {
        return ly_fail_memory();
    }
    run->job.given = given;
    run->job.options = options;
    run->job.query_options = asking;
    run->job.engine = engine;
    run->job.table = table;
    ly_queue_init(&run->job.queue, &options);
    run->summary = calloc(1, sizeof *run->summary);
    const layac_status status = run->summary ? work(run) : ly_fail_memory();
    if (status == LAYAC_OK && summary) {
        *summary = &run->summary->totals;
        run->summary = NULL;
    } else if (status != LAYAC_OK && status != LAYAC_ERROR_REQUEST && run->rows_read > 0 &&
               run->journal.has_rows) {
        (void)ly_fail_as(status, layac_error_code(), "%s. Once that is mended, --resume continues the job",
                         layac_error_message());
    }
    free_run(run, status == LAYAC_OK);
    return status;
}
