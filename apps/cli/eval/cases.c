/* From the rows of a table to cases. With --gold, a row is cells; without, it is a case of laya-evals. */
#include <inttypes.h>

#include "base/error.h"
#include "cli/eval/eval.h"

enum { SKIPPED_LISTED = 100 };

typedef struct loader {
    cli_eval *eval;
    const layac_table_facts *facts;
    ly_buffer rows; /* layac_table_row * */
    size_t slice_columns[CLI_EVAL_SLICES_MOST];
    bool has_texts;      /* --text was given. */
    const char *members; /* Of the request, for a row that brings no questions. */
    ly_arena row_arena;
    ly_buffer state;
    ly_buffer text;
} loader;

static layac_table_row **rows_of(const loader *in, size_t *count) {
    *count = in->rows.bytes / sizeof(void *);
    return (layac_table_row **)(void *)in->rows.data;
}

static layac_status keep(cli_eval *eval, const ly_buffer *text, const char **kept) {
    *kept = text->failed ? NULL : ly_arena_copy(&eval->arena, ly_buffer_span(text));
    return *kept ? LAYAC_OK : ly_fail_memory();
}

/* ---- Columns and questions ---- */

static layac_status open_table(loader *in, cli_operands operands) {
    cli_eval *eval = in->eval;
    LY_TRY(cli_golds_pair(&eval->golds, eval->questions.all));
    const char *wanted[CLI_GOLDS_MOST + CLI_EVAL_SLICES_MOST + 1] = {NULL};
    for (size_t i = 0; i < eval->golds.count; i++) {
        wanted[i] = eval->golds.names[i];
    }
    for (size_t i = 0; i < eval->slice_count; i++) {
        wanted[eval->golds.count + i] = eval->slices[i];
    }
    in->has_texts = eval->rows.text_count > 0;
    LY_TRY(cli_rows_open(&eval->rows, operands, wanted));
    in->facts = layac_table_describe(eval->rows.table);
    size_t unused = 0;
    if (eval->golds.count == 0 &&
        (!in->facts->json_lines || layac_table_find(eval->rows.table, "expected", &unused) != LAYAC_OK)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "say which column holds the right answers, with --gold%s",
                       in->facts->json_lines ? ", or give each row \"expected\"" : "");
    }
    LY_TRY(cli_golds_find(&eval->golds, &eval->rows));
    if (eval->golds.count > 0 && in->facts->json_lines &&
        layac_table_find(eval->rows.table, "questions", &unused) == LAYAC_OK) {
        cli_eval_note(
            eval,
            "with --gold, the rows' own \"questions\" are not asked; give each row \"expected\" instead");
    }
    for (size_t i = 0; i < eval->slice_count; i++) {
        LY_TRY(layac_table_find(eval->rows.table, eval->slices[i], &in->slice_columns[i]));
    }
    return LAYAC_OK;
}

static layac_status write_inferred_question(loader *in, size_t gold, ly_buffer *out) {
    const cli_golds *golds = &in->eval->golds;
    size_t count = 0;
    layac_table_row **rows = rows_of(in, &count);
    const char **values = (const char **)ly_arena_alloc(&in->row_arena, count + 1, sizeof *values);
    if (!values) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = rows[i]->cells[golds->columns[gold]].text;
    }
    char *question = NULL;
    LY_TRY(layac_eval_question(in->facts->columns[golds->columns[gold]], values, count, &question));
    ly_json_write_key(out, golds->ids[gold]);
    ly_buffer_puts(out, question);
    layac_free(question);
    return LAYAC_OK;
}

static layac_status settle_questions(loader *in) {
    cli_eval *eval = in->eval;
    ly_buffer_puts(&in->text, ", \"questions\": ");
    if (eval->questions.all) {
        ly_json_write(&in->text, eval->questions.all);
    } else if (eval->golds.count > 0) {
        ly_buffer_putc(&in->text, '{');
        for (size_t i = 0; i < eval->golds.count; i++) {
            LY_TRY(write_inferred_question(in, i, &in->text));
        }
        ly_buffer_putc(&in->text, '}');
    } else {
        ly_buffer_puts(&in->text, "null");
    }
    cli_questions_put_preset(&eval->questions, &in->text);
    cli_questions_put_settings(&eval->questions, &in->text);
    return keep(eval, &in->text, &in->members);
}

/* ---- Rows ---- */

static void skip(cli_eval *eval, const layac_table_row *row, const char *reason) {
    if (eval->skipped_count++ < SKIPPED_LISTED) {
        ly_buffer_printf(&eval->skipped, "%s{\"line\": %" PRIu64, eval->skipped.bytes ? ", " : "", row->line);
        ly_json_put_string(&eval->skipped, "message", reason);
        ly_buffer_putc(&eval->skipped, '}');
    }
    eval->unreadable_count += row->problem != NULL;
}

static layac_status write_state(loader *in, const layac_table_row *row, const ly_json *own) {
    const cli_eval *eval = in->eval;
    ly_buffer_truncate(&in->state, 0);
    if (!in->has_texts && ly_json_get(own, "questions") && ly_json_get(own, "state")) {
        ly_json_write(&in->state, ly_json_get(own, "state")); /* Even an empty one, as upstream asks it. */
        return LAYAC_OK;
    }
    return cli_rows_write_state(&eval->rows, &eval->questions, row, &in->state);
}

static layac_status settle_members(loader *in, const ly_json *own, const char **members) {
    cli_eval *eval = in->eval;
    bool names_model = !ly_json_is_unset(ly_json_get(own, "model"));
    if (names_model && cli_model_is_single(&eval->model)) {
        cli_eval_note(eval,
                      "rows name their models, but one model answered all; --model auto obeys the rows");
        names_model = false;
    }
    *members = in->members;
    if (!ly_json_get(own, "questions") && !names_model) {
        return LAYAC_OK;
    }
    ly_buffer_truncate(&in->text, 0);
    if (ly_json_get(own, "questions")) {
        ly_buffer_puts(&in->text, ", \"questions\": ");
        ly_json_write(&in->text, ly_json_get(own, "questions"));
        cli_questions_put_settings(&eval->questions, &in->text);
    } else {
        ly_buffer_puts(&in->text, in->members);
    }
    ly_json_copy_member(&in->text, names_model ? own : NULL, "model");
    return keep(eval, &in->text, members);
}

/* Returns whether the row has any gold answer. */
static bool put_expected(const loader *in, const layac_table_row *row, const ly_json *own, ly_buffer *out) {
    if (!own) {
        return cli_golds_put_expected(&in->eval->golds, row, out);
    }
    const ly_json *expected = ly_json_get(own, "expected");
    ly_json_put_value(out, "expected", expected);
    return !ly_json_is(expected, LY_JSON_OBJECT) || expected->count > 0;
}

static void put_slices(const loader *in, const layac_table_row *row, const ly_json *own, ly_buffer *out) {
    ly_json_copy_member(out, own, "tags");
    ly_json_copy_member(out, own, "language");
    ly_buffer_puts(out, ", \"slices\": {");
    ly_json_copy_members(out, ly_json_get(own, "slices"));
    for (size_t i = 0; i < in->eval->slice_count; i++) {
        const layac_table_cell *cell = &row->cells[in->slice_columns[i]];
        ly_json_write_key(out, ly_span_of(in->eval->slices[i]));
        if (cell->is_json && cell->bytes > 0) {
            ly_buffer_append(out, cell->text, cell->bytes);
        } else {
            ly_json_write_string(out, cli_rows_text(row, in->slice_columns[i]));
        }
    }
    ly_buffer_putc(out, '}');
}

static layac_status add_row(loader *in, const layac_table_row *row) {
    cli_eval *eval = in->eval;
    const ly_json *own = NULL;
    ly_arena_free(&in->row_arena);
    if (eval->golds.count == 0 && row->json) {
        LY_TRY(ly_json_parse(&in->row_arena, (ly_span){row->json, row->json_bytes}, &own));
    }
    layac_status status = write_state(in, row, own);
    if (status == LAYAC_ERROR_REQUEST) {
        skip(eval, row, layac_error_message());
        return LAYAC_OK;
    }
    LY_TRY(status);
    cli_eval_case made = {0};
    LY_TRY(keep(eval, &in->state, &made.state));
    LY_TRY(settle_members(in, own, &made.members));
    ly_buffer_truncate(&in->text, 0);
    ly_buffer_printf(&in->text, "{\"line\": %" PRIu64 ", \"state\": %s%s", row->line, made.state,
                     made.members);
    if (!put_expected(in, row, own, &in->text)) {
        skip(eval, row, "it has no gold answer");
        return LAYAC_OK;
    }
    put_slices(in, row, own, &in->text);
    ly_buffer_putc(&in->text, '}');
    LY_TRY(ly_buffer_status(&in->text));
    LY_TRY(layac_eval_add(eval->scores, in->text.data, in->text.bytes));
    ly_buffer_append(&eval->cases, &made, sizeof made);
    return ly_buffer_status(&eval->cases);
}

/* All rows are held at once, because the last may bring another option. */
static layac_status read_rows(loader *in) {
    for (;;) {
        layac_table_row *row = NULL;
        LY_TRY(layac_table_next(in->eval->rows.table, &row));
        if (!row) {
            return in->rows.bytes > 0 ? LAYAC_OK
                                      : ly_fail(LAYAC_ERROR_REQUEST, "%s has no rows", in->facts->name);
        }
        if (!row->blank) {
            ly_buffer_append(&in->rows, (const void *)&row, sizeof(void *));
        }
        if (row->blank || in->rows.failed) {
            layac_free(row);
            LY_TRY(ly_buffer_status(&in->rows));
        }
    }
}

static layac_status load(loader *in, cli_operands operands) {
    cli_eval *eval = in->eval;
    LY_TRY(cli_taught_read(&eval->pipeline.taught, &eval->questions));
    LY_TRY(cli_questions_load_any(&eval->questions));
    LY_TRY(open_table(in, operands));
    LY_TRY(read_rows(in));
    cli_rows_tell_of_encoding(&eval->rows);
    LY_TRY(settle_questions(in));
    LY_TRY(layac_eval_create(&eval->scores));
    size_t count = 0;
    layac_table_row **rows = rows_of(in, &count);
    for (size_t i = 0; i < count; i++) {
        layac_status status = add_row(in, rows[i]);
        if (status != LAYAC_OK) {
            return ly_fail_within(status, "%s, line %" PRIu64, in->facts->name, rows[i]->line);
        }
    }
    return eval->cases.bytes > 0 ? ly_buffer_status(&eval->skipped)
                                 : ly_fail(LAYAC_ERROR_REQUEST,
                                           "no row of %s has both a text and a gold answer", in->facts->name);
}

layac_status cli_eval_read_cases(cli_eval *eval, cli_operands operands) {
    loader in = {eval};
    layac_status status = load(&in, operands);
    size_t count = 0;
    layac_table_row **rows = rows_of(&in, &count);
    for (size_t i = 0; i < count; i++) {
        layac_free(rows[i]);
    }
    ly_buffer_free(&in.rows);
    ly_buffer_free(&in.state);
    ly_buffer_free(&in.text);
    ly_arena_free(&in.row_arena);
    return status;
}
