/* Naming and filling the added columns. */
#include "cli/label/columns.h"

#include <inttypes.h>

#include "base/error.h"
#include "cli/common/terminal.h"
#include "cli/label/outcome.h"

enum { PARTS = 3 };

/* A question's columns, and the member of its answer that each shows. */
static const char *const suffixes[PARTS] = {"", "_confidence", "_score"};
static const char *const members[PARTS] = {"answer", "confidence", "score"};

static size_t count_parts(const cli_label *label, const ly_json_member *question) {
    bool is_ranked = label->rank_label.data && ly_span_equal(question->key, label->rank_id);
    return !is_ranked && ly_json_is_text(ly_json_get(&question->value, "type"), "choice") ? PARTS - 1 : PARTS;
}

static layac_status make_room(ly_arena *arena, size_t most, cli_columns *columns) {
    *columns = (cli_columns){(const char **)ly_arena_alloc(arena, most, sizeof *columns->names),
                             ly_arena_alloc(arena, most, sizeof *columns->cells)};
    return columns->names && columns->cells ? LAYAC_OK : ly_fail_memory();
}

static const char *keep(ly_arena *arena, ly_buffer *text) {
    const char *kept = text->failed ? NULL : ly_arena_copy(arena, ly_buffer_span(text));
    ly_buffer_free(text);
    return kept;
}

/* The first try is the plain name; then come "layac_", "layac2_" and so on. */
static const char *make_name(ly_arena *arena, int attempt, const char *id, const char *suffix) {
    ly_buffer name = {0};
    if (attempt > 0) {
        ly_buffer_printf(&name, "layac%.0d_", attempt > 1 ? attempt : 0);
    }
    ly_buffer_printf(&name, "%s%s", id, suffix);
    return keep(arena, &name);
}

static bool is_taken(const cli_label *label, const cli_columns *head, const char *name) {
    size_t column = 0;
    bool taken = layac_table_find(label->rows.table, name, &column) == LAYAC_OK ||
                 strcmp(layac_error_code(), "ambiguous_column") == 0;
    for (size_t i = 0; !taken && i < head->count; i++) {
        taken = strcmp(head->names[i], name) == 0;
    }
    return taken;
}

static layac_status add_names(const cli_label *label, ly_arena *arena, const char *id, size_t parts,
                              cli_columns *head) {
    const char **names = head->names + head->count;
    bool taken = true;
    int attempt = 0;
    for (; taken; attempt++) {
        taken = false;
        for (size_t i = 0; i < parts && i < PARTS; i++) {
            names[i] = make_name(arena, attempt, id, suffixes[i]);
            if (!names[i]) {
                return ly_fail_memory();
            }
            taken |= is_taken(label, head, names[i]);
        }
    }
    if (attempt > 1) {
        cli_say("the column name \"%s\" is taken, so the new one is \"%s\"", id, names[0]);
    }
    head->count += parts;
    return LAYAC_OK;
}

layac_status cli_columns_name(const cli_label *label, ly_arena *arena, cli_columns *head) {
    const ly_json *all = label->questions.all;
    LY_TRY(make_room(arena, (all ? all->count * PARTS : 0) + 1, head));
    for (size_t i = 0; all && i < all->count; i++) {
        LY_TRY(add_names(label, arena, all->members[i].key.data, count_parts(label, &all->members[i]), head));
    }
    return add_names(label, arena, "status", 1, head);
}

/* ---- A row ---- */

static void add_note(ly_buffer *notes, const char *note) {
    ly_buffer_printf(notes, "%s%s", notes->bytes > 0 ? ", " : "", note);
}

/* Such as "ok", "ok (scanned)" or "abstained (on team, 12 tokens not read)". */
static void write_status(const layac_table_row *row, const ly_json *outcome, ly_buffer *out) {
    const ly_json *error = ly_json_get(outcome, "error");
    const ly_json *answers = ly_json_get(outcome, "answers");
    if (!outcome) {
        ly_buffer_puts(out, "empty");
        return;
    }
    if (!ly_json_is(answers, LY_JSON_OBJECT)) {
        ly_buffer_printf(out, "failed: line %" PRIu64 ": %s", row->line,
                         ly_json_is(error, LY_JSON_STRING) ? error->text.data : "no answer");
        return;
    }
    ly_buffer notes = {0};
    bool abstained = false;
    for (const ly_json_member *each = answers->members; each < answers->members + answers->count; each++) {
        const ly_json *doubt = ly_json_get(&each->value, "doubt");
        abstained |= ly_json_is_text(doubt, "abstained");
        if (ly_json_is_text(doubt, "unstable") ||
            (ly_json_is_text(doubt, "abstained") && answers->count > 1)) {
            add_note(&notes, ly_json_is_text(doubt, "unstable") ? "unstable on " : "on ");
            ly_buffer_puts(&notes, each->key.data);
        }
        const ly_json *failure = ly_json_get(&each->value, "fallback_error");
        if (ly_json_is(failure, LY_JSON_STRING) || ly_json_get(&each->value, "source")) {
            add_note(&notes, failure ? "fallback: " : "fallback on ");
            ly_buffer_puts(&notes, ly_json_is(failure, LY_JSON_STRING) ? failure->text.data : each->key.data);
        }
    }
    if (ly_json_get(outcome, "scanned")) {
        add_note(&notes, "scanned");
    }
    if (ly_json_get(outcome, "cleaned")) {
        add_note(&notes, "cleaned");
    }
    int64_t dropped = 0;
    if (ly_json_to_integer(ly_json_get(outcome, "dropped"), &dropped)) {
        add_note(&notes, "");
        ly_buffer_printf(&notes, "%" PRId64 " tokens not read", dropped);
    }
    ly_buffer_puts(out, abstained ? "abstained" : "ok");
    if (notes.bytes > 0) {
        ly_buffer_printf(out, " (%s)", notes.data);
    }
    out->failed |= notes.failed;
    ly_buffer_free(&notes);
}

static layac_status add_own_answer(const ly_json_member *answer, ly_arena *arena, cli_columns *columns) {
    for (size_t i = 0; i < PARTS && ly_json_get(&answer->value, members[i]); i++) {
        bool is_status = i == 0 && ly_span_is(answer->key, "status");
        columns->names[columns->count] =
            make_name(arena, 0, answer->key.data, is_status ? "_answer" : suffixes[i]);
        if (!columns->names[columns->count]) {
            return ly_fail_memory();
        }
        LY_TRY(cli_outcome_cell(arena, ly_json_get(&answer->value, members[i]),
                                &columns->cells[columns->count++]));
    }
    return LAYAC_OK;
}

layac_status cli_columns_fill(const cli_label *label, const cli_columns *head, const layac_table_row *row,
                              const ly_json *outcome, ly_arena *arena, cli_columns *columns) {
    const ly_json *all = label->questions.all;
    const ly_json *answers = ly_json_get(outcome, "answers");
    size_t asked = all ? all->count : 0;
    size_t answered = ly_json_is(answers, LY_JSON_OBJECT) ? answers->count : 0;
    LY_TRY(make_room(arena, head->count + answered * PARTS, columns));
    for (size_t i = 0; i < asked; i++) {
        const ly_json *answer = ly_json_find(answers, all->members[i].key, i);
        for (size_t part = 0; part < count_parts(label, &all->members[i]); part++, columns->count++) {
            columns->names[columns->count] = head->names[columns->count];
            LY_TRY(
                cli_outcome_cell(arena, ly_json_get(answer, members[part]), &columns->cells[columns->count]));
        }
    }
    for (size_t i = 0; i < answered; i++) {
        const ly_json_member *answer = &answers->members[i];
        LY_TRY(ly_json_find(all, answer->key, i) ? LAYAC_OK : add_own_answer(answer, arena, columns));
    }
    ly_buffer status = {0};
    write_status(row, outcome, &status);
    size_t bytes = status.bytes;
    columns->names[columns->count] = head->names[head->count - 1];
    columns->cells[columns->count] = (layac_table_cell){keep(arena, &status), bytes};
    return columns->cells[columns->count++].text ? LAYAC_OK : ly_fail_memory();
}
