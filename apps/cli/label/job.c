/* A window of rows is in flight. They enter as the queue runs low, and leave in order as their outcomes come.
 * The job waits for a pipe only when it owes no row. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cli/common/progress.h"
#include "cli/common/terminal.h"
#include "cli/label/journal.h"
#include "cli/label/outcome.h"
#include "cli/label/output.h"
#include "cli/label/queue.h"
#include "cli/label/summary.h"

enum { WINDOW_ROWS = 4096, WINDOW_BYTES = 16 << 20 };

/* With neither a task nor an outcome, the row has no text. */
typedef struct slot {
    layac_table_row *row;
    size_t bytes;
    cli_task *task;
    char *outcome; /* From the journal, or the row's problem. */
} slot;

typedef struct job {
    const cli_label *label;
    cli_cache cache;
    cli_queue queue;
    cli_journal journal;
    cli_output output;
    cli_summary summary;
    cli_progress progress;
    slot slots[WINDOW_ROWS]; /* Row N, from 0, is in slot N % WINDOW_ROWS. */
    uint64_t rows_read;
    uint64_t rows_written;
    size_t held_bytes;
    bool ended;
} job;

/* ---- A row's request ---- */

/* A row with an object of questions is a request, and its settings count. In any other row, "model" may well
 * be that of a phone. */
static layac_status write_own_members(const cli_questions *questions, const layac_table_row *row,
                                      ly_buffer *out) {
    static const char *const settings[] = {"max_len",      "head_max_len", "min_confidence", "long_input",
                                           "many_options", "stability",    "model",          "lang"};
    static const char key[] = "\"questions\"";
    ly_arena arena = {0};
    const ly_json *root = NULL;
    layac_status status = LAYAC_OK;
    if (row->json && memmem(row->json, row->json_bytes, key, sizeof key - 1)) {
        status = ly_json_parse(&arena, (ly_span){row->json, row->json_bytes}, &root);
    }
    const ly_json *own = status == LAYAC_OK ? ly_json_get(root, "questions") : NULL;
    if (ly_json_is(own, LY_JSON_OBJECT) && own->count > 0) {
        ly_buffer_putc(out, '{');
        cli_questions_put_settings(questions, out);
        cli_questions_put_preset(questions, out);
        ly_json_open_member(out, "questions", '{');
        ly_json_copy_members(out, questions->all);
        ly_json_copy_members(out, own); /* A repeated id keeps its first place, with the row's question. */
        ly_buffer_putc(out, '}');
        for (size_t i = 0; i < LY_COUNT(settings); i++) {
            if (!ly_json_is_unset(ly_json_get(root, settings[i]))) {
                ly_json_copy_member(out, root, settings[i]);
            }
        }
    } else if (status == LAYAC_OK && !questions->all) {
        status = ly_fail(LAYAC_ERROR_REQUEST, "it has no object of \"questions\", and no flag asks one");
    }
    ly_arena_free(&arena);
    return status == LAYAC_OK ? ly_buffer_status(out) : status;
}

/* ---- Entering ---- */

static layac_status find_outcome(job *self, slot *place, ly_span state, ly_span members) {
    if (self->journal.replaying) {
        uint64_t hash = cli_identity_of_row(self->label, place->row);
        LY_TRY(cli_journal_replay(&self->journal, place->row, hash, &place->outcome));
    }
    if (place->outcome) {
        self->summary.resumed++;
        return LAYAC_OK;
    }
    bool is_new = false;
    LY_TRY(cli_cache_hold(&self->cache, state, members, &place->task, &is_new));
    self->summary.duplicates += !is_new;
    return is_new ? cli_queue_add(&self->queue, place->task) : LAYAC_OK;
}

static layac_status admit(job *self, slot *place) {
    ly_buffer state = {0};
    ly_buffer members = {0};
    layac_status status =
        cli_rows_write_state(&self->label->rows, &self->label->questions, place->row, &state);
    status = status == LAYAC_OK ? write_own_members(&self->label->questions, place->row, &members) : status;
    if (status == LAYAC_OK) {
        status = find_outcome(self, place, ly_buffer_span(&state), ly_buffer_span(&members));
    } else if (status == LAYAC_ERROR_REQUEST && strcmp(layac_error_code(), "empty_text") == 0) {
        status = LAYAC_OK;
    } else if (status == LAYAC_ERROR_REQUEST) {
        ly_buffer outcome = {0};
        cli_outcome_write_failure(&outcome);
        status = ly_buffer_take(&outcome, &place->outcome);
    }
    place->bytes += members.bytes;
    ly_buffer_free(&state);
    ly_buffer_free(&members);
    return status;
}

static layac_status read_row(job *self) {
    layac_table_row *row = NULL;
    LY_TRY(layac_table_next(self->label->rows.table, &row));
    if (!row) {
        self->ended = true;
        return cli_journal_check_end(&self->journal);
    }
    slot *place = &self->slots[self->rows_read++ % WINDOW_ROWS];
    *place = (slot){row, row->bytes};
    layac_status status = admit(self, place);
    self->held_bytes += place->bytes;
    return status;
}

static layac_status read_rows(job *self) {
    if (!cli_queue_is_low(&self->queue)) {
        return LAYAC_OK;
    }
    while (!self->ended && self->rows_read - self->rows_written < WINDOW_ROWS &&
           self->held_bytes < WINDOW_BYTES && !cli_queue_is_full(&self->queue) &&
           (self->rows_read == self->rows_written || layac_table_ready(self->label->rows.table))) {
        LY_TRY(read_row(self));
    }
    return LAYAC_OK;
}

/* ---- Leaving ---- */

static layac_status write_row(job *self, const slot *place, ly_arena *arena) {
    const char *text = place->task ? place->task->outcome : place->outcome;
    const ly_json *outcome = NULL;
    if (place->task) {
        cli_journal_add(&self->journal, cli_identity_of_row(self->label, place->row), text);
    }
    LY_TRY(text ? ly_json_parse(arena, ly_span_of(text), &outcome) : LAYAC_OK);
    LY_TRY(place->row->blank ? LAYAC_OK : cli_summary_add(&self->summary, place->row, outcome));
    return cli_output_add(&self->output, place->row, outcome);
}

static void clear(slot *place) {
    layac_free(place->row);
    free(place->outcome);
    *place = (slot){0};
}

static layac_status write_rows(job *self) {
    for (slot *place = NULL; (place = &self->slots[self->rows_written % WINDOW_ROWS])->row;
         self->rows_written++) {
        if (place->task && !place->task->outcome) {
            break;
        }
        ly_arena arena = {0};
        layac_status status = write_row(self, place, &arena);
        ly_arena_free(&arena);
        LY_TRY(status);
        if (place->task) {
            cli_cache_let_go(&self->cache, place->task);
        }
        self->held_bytes -= place->bytes;
        clear(place);
    }
    LY_TRY(cli_journal_flush(&self->journal));
    return cli_output_flush(&self->output);
}

/* ---- The job ---- */

/* The total is estimated from the share of the file that has been read. */
static void show_progress(job *self) {
    double share = self->ended ? 1 : layac_table_describe(self->label->rows.table)->share_read;
    uint64_t total = share > 0 ? (uint64_t)((double)self->rows_read / share) : 0;
    cli_progress_report(&self->progress, self->journal.replaying ? "resuming" : "labelling",
                        self->rows_written, total);
}

/* The journal is safe at any moment, so an interruption needs no cleaning up: only a word to the user. */
static void on_interrupt(int number) {
    static const char advice[] = "\nlayac: stopped; run the same command with --resume to continue\n";
    ssize_t written = write(STDERR_FILENO, advice, sizeof advice - 1);
    (void)written;
    signal(number, SIG_DFL);
    raise(number);
}

static void advise_on(int number) {
    if (signal(number, on_interrupt) == SIG_IGN) {
        signal(number, SIG_IGN);
    }
}

static layac_status work(job *self) {
    const cli_label *label = self->label;
    LY_TRY(cli_queue_open(&self->queue, label));
    if (label->target.text[0] != '\0') {
        LY_TRY(cli_journal_open(&self->journal, label));
        advise_on(SIGINT);
        advise_on(SIGTERM);
    }
    LY_TRY(cli_output_open(&self->output, label));
    double started_ms = ly_clock_ms();
    while (!self->ended || self->rows_written < self->rows_read) {
        LY_TRY(read_rows(self));
        LY_TRY(cli_queue_step(&self->queue));
        LY_TRY(write_rows(self));
        show_progress(self);
    }
    LY_TRY(cli_output_finish(&self->output));
    self->summary.seconds = (ly_clock_ms() - started_ms) / 1e3;
    self->summary.tokens = self->queue.tokens;
    return LAYAC_OK;
}

static layac_status report(job *self) {
    const cli_label *label = self->label;
    uint64_t doubtful = self->output.review_count;
    cli_summary_show(&self->summary);
    if (label->top > 0) {
        fprintf(stderr, "kept the best %zu of %" PRIu64 " rows\n",
                ly_min((size_t)label->top, self->output.top.offered), self->output.top.offered);
    }
    if (label->review) {
        cli_say("%" PRIu64 " doubtful answer%s in %s%s", doubtful, doubtful == 1 ? " is" : "s are",
                label->review, doubtful > 0 ? "; fill in correct_answer" : "");
    }
    if (self->summary.failed > 0) {
        return ly_fail(LAYAC_ERROR_REQUEST, "%" PRIu64 " of %" PRIu64 " rows failed%s", self->summary.failed,
                       self->summary.rows,
                       label->top > 0 ? ", and were not ranked" : "; their status says why");
    }
    return LAYAC_OK;
}

layac_status cli_label_run(cli_label *label) {
    job *self = calloc(1, sizeof *self);
    if (!self) {
        return ly_fail_memory();
    }
    self->label = label;
    self->progress.unit = "rows";
    cli_cache_init(&self->cache);
    layac_status status = work(self);
    bool finished = status == LAYAC_OK;
    cli_rows_tell_of_headings(&label->rows);
    if (finished) {
        status = report(self);
    } else if (self->rows_written > 0 && self->journal.has_rows && status != LAYAC_ERROR_REQUEST) {
        (void)ly_fail_as(status, layac_error_code(), "%s. Once that is mended, --resume continues the job",
                         layac_error_message());
    }
    cli_output_close(&self->output);
    cli_journal_close(&self->journal, finished);
    cli_queue_close(&self->queue);
    cli_cache_free(&self->cache);
    cli_summary_free(&self->summary);
    for (size_t i = 0; i < WINDOW_ROWS; i++) {
        clear(&self->slots[i]);
    }
    free(self);
    return status;
}
