/* Writing the journal, and reading it back. */
#include "cli/label/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "cli/common/terminal.h"

enum { VERSION = 1 };

static const char FORMAT[] = "layac-label";

typedef struct hash_text {
    char digits[17];
} hash_text;

static hash_text spell(uint64_t hash) {
    hash_text text;
    snprintf(text.digits, sizeof text.digits, "%016" PRIx64, hash);
    return text;
}

static bool has_hash(const ly_json *object, const char *key, uint64_t hash) {
    hash_text text = spell(hash);
    return ly_json_is_text(ly_json_get(object, key), text.digits);
}

static void put_hash(ly_buffer *out, const char *key, uint64_t hash) {
    hash_text text = spell(hash);
    ly_json_put_string(out, key, text.digits);
}

/* The next stored line, or NULL if there is none that is whole. */
static layac_status read_line(cli_journal *journal, ly_arena *arena, const ly_json **object) {
    cli_line_kind kind = CLI_LINE_END;
    ly_span line;
    *object = NULL;
    LY_TRY(cli_input_line(&journal->stored, true, &kind, &line));
    if (kind != CLI_LINE || line.data[line.bytes] != '\n') {
        return LAYAC_OK;
    }
    layac_status status = ly_json_parse(arena, line, object);
    *object = status == LAYAC_OK ? *object : NULL;
    journal->whole_bytes += *object ? line.bytes + 1 : 0;
    return status == LAYAC_ERROR_REQUEST ? LAYAC_OK : status;
}

layac_status cli_journal_starter(const cli_label *label, ly_arena *arena, const char **starter) {
    ly_path path;
    LY_TRY(ly_path_format(&path, "%s" CLI_JOURNAL_SUFFIX, label->target.text));
    cli_journal journal = {0};
    const ly_json *header = NULL;
    layac_status status = LAYAC_OK;
    if (cli_input_open(path.text, &journal.stored) == LAYAC_OK) {
        status = read_line(&journal, arena, &header);
        cli_input_close(&journal.stored);
    }
    const ly_json *name = ly_json_get(header, "starter");
    *starter = ly_json_is(name, LY_JSON_STRING) ? name->text.data : header ? "starter@v1" : NULL;
    return status;
}

static layac_status refuse(const cli_journal *journal, const char *cause) {
    return ly_fail(LAYAC_ERROR_REQUEST, "cannot resume: %s. To start again, delete %s", cause,
                   journal->file.path.text);
}

static layac_status check_header(const cli_journal *journal, const ly_json *header, cli_identity identity) {
    int64_t version = 0;
    if (!ly_json_to_integer(ly_json_get(header, "version"), &version) || version != VERSION) {
        return refuse(journal, "a newer layac began this job");
    }
    if (!has_hash(header, "input", identity.input)) {
        return refuse(journal, "the input has changed, or the flags that read it");
    }
    if (!has_hash(header, "questions", identity.questions)) {
        return refuse(journal, "the questions have changed, or the flags that answer them");
    }
    if (!has_hash(header, "model", identity.model)) {
        return refuse(journal, "the model has changed, or its device or precision");
    }
    return LAYAC_OK;
}

/* Decides whether the stored rows are replayed. A file that is not ours is never touched. */
static layac_status inspect(cli_journal *journal, const cli_label *label, cli_identity identity,
                            ly_arena *arena) {
    const char *path = journal->file.path.text;
    off_t file_bytes = lseek(journal->file.fd, 0, SEEK_END);
    const ly_json *header = NULL;
    LY_TRY(read_line(journal, arena, &header));
    const char start[] = "{\"format\": \"layac-label\"";
    ly_span stored = ly_buffer_span(&journal->stored.text);
    if (header ? !ly_json_is_text(ly_json_get(header, "format"), FORMAT)
               : memcmp(stored.data, start, ly_min(stored.bytes, sizeof start - 1)) != 0) {
        return ly_fail(LAYAC_ERROR_REQUEST, "%s is in the way: it is not the state of a layac job", path);
    }
    journal->has_rows = header && (uint64_t)file_bytes > journal->whole_bytes;
    if (journal->has_rows && !label->resume) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "a job for %s is unfinished; add --resume to continue it, or delete %s to start again",
                       label->output, path);
    }
    journal->replaying = journal->has_rows;
    return journal->replaying ? check_header(journal, header, identity) : LAYAC_OK;
}

static layac_status keep_first(cli_journal *journal, uint64_t bytes) {
    journal->replaying = false;
    return ftruncate(journal->file.fd, (off_t)bytes) == 0 ? LAYAC_OK
                                                          : ly_file_fail("write", journal->file.path.text);
}

static layac_status begin(cli_journal *journal, cli_identity identity, const char *starter) {
    journal->has_rows = false;
    LY_TRY(keep_first(journal, 0));
    ly_buffer *out = &journal->pending;
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "format", FORMAT);
    ly_json_put_integer(out, "version", VERSION);
    put_hash(out, "input", identity.input);
    put_hash(out, "questions", identity.questions);
    put_hash(out, "model", identity.model);
    ly_json_put_string(out, "starter", starter);
    ly_buffer_puts(out, "}\n");
    return cli_journal_flush(journal);
}

layac_status cli_journal_open(cli_journal *journal, const cli_label *label) {
    cli_identity identity;
    LY_TRY(cli_identity_of(label, &identity));
    const char *path = journal->file.path.text;
    LY_TRY(ly_path_format(&journal->file.path, "%s" CLI_JOURNAL_SUFFIX, label->target.text));
    journal->file.fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (journal->file.fd < 0) {
        return ly_file_fail("create", path);
    }
    journal->is_open = true;
    journal->has_rows = true; /* Until it is known to be ours, it must stay. */
    LY_TRY(cli_input_open(path, &journal->stored));
    if (ly_lock_try(journal->file.fd) == LY_LOCK_BUSY) {
        return ly_fail(LAYAC_ERROR_IO, "another layac is writing %s", label->output);
    }
    ly_arena arena = {0};
    layac_status status = inspect(journal, label, identity, &arena);
    ly_arena_free(&arena);
    if (status != LAYAC_OK || journal->replaying) {
        return status;
    }
    if (label->resume) {
        cli_say("there is nothing to resume; starting from the first row");
    }
    return begin(journal, identity, label->model.starter);
}

void cli_journal_close(cli_journal *journal, bool finished) {
    if (journal->is_open) {
        if (finished || !journal->has_rows) {
            unlink(journal->file.path.text);
        }
        close(journal->file.fd);
        cli_input_close(&journal->stored);
        ly_buffer_free(&journal->pending);
    }
}

static layac_status take_outcome(cli_journal *journal, ly_arena *arena, const layac_table_row *row,
                                 uint64_t row_hash, char **outcome) {
    uint64_t before = journal->whole_bytes;
    const ly_json *line = NULL;
    LY_TRY(read_line(journal, arena, &line));
    if (!ly_json_is(ly_json_get(line, "outcome"), LY_JSON_OBJECT)) {
        return keep_first(journal, before);
    }
    if (!row) {
        return refuse(journal, "the input has changed: it has fewer rows");
    }
    if (!has_hash(line, "row", row_hash)) {
        char cause[64];
        snprintf(cause, sizeof cause, "the input has changed at line %" PRIu64, row->line);
        return refuse(journal, cause);
    }
    ly_buffer text = {0};
    ly_json_write(&text, ly_json_get(line, "outcome"));
    return ly_buffer_take(&text, outcome);
}

layac_status cli_journal_replay(cli_journal *journal, const layac_table_row *row, uint64_t row_hash,
                                char **outcome) {
    *outcome = NULL;
    ly_arena arena = {0};
    layac_status status =
        journal->replaying ? take_outcome(journal, &arena, row, row_hash, outcome) : LAYAC_OK;
    ly_arena_free(&arena);
    return status;
}

layac_status cli_journal_check_end(cli_journal *journal) {
    char *none = NULL;
    return cli_journal_replay(journal, NULL, 0, &none);
}

void cli_journal_add(cli_journal *journal, uint64_t row_hash, const char *outcome) {
    if (journal->is_open) {
        ly_buffer_putc(&journal->pending, '{');
        put_hash(&journal->pending, "row", row_hash);
        ly_buffer_printf(&journal->pending, ", \"outcome\": %s}\n", outcome);
        journal->has_rows = true;
    }
}

layac_status cli_journal_flush(cli_journal *journal) {
    LY_TRY(ly_buffer_status(&journal->pending));
    layac_status status = ly_new_file_write(&journal->file, journal->pending.data, journal->pending.bytes);
    ly_buffer_truncate(&journal->pending, 0);
    return status;
}
