/* Writing the output and the review file. */
#include "cli/label/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/error.h"
#include "base/hash.h"
#include "cli/common/terminal.h"
#include "cli/label/outcome.h"

static layac_status open_file(cli_output *output) {
    const cli_label *label = output->label;
    ly_new_file *file = &output->file;
    if (label->target.text[0] == '\0') {
        LY_TRY(ly_path_format(&file->path, "%s", label->output));
        file->fd = open(label->output, O_WRONLY | O_CLOEXEC);
    } else {
        LY_TRY(ly_output_create(label->output, LY_OUTPUT_LABELLED, CLI_PARTIAL_SUFFIX, file));
    }
    output->has_file = file->fd >= 0;
    return output->has_file ? LAYAC_OK : ly_file_fail("create", label->output);
}

static bool can_spell(const char *encoding, const ly_json *questions) {
    ly_buffer text = {0};
    ly_buffer encoded = {0};
    for (size_t i = 0; questions && i < questions->count; i++) {
        const ly_json *criteria = ly_json_get(&questions->members[i].value, "criteria");
        ly_buffer_puts(&text, questions->members[i].key.data);
        if (criteria) {
            ly_json_write(&text, criteria);
        }
    }
    ly_encoder encoder;
    bool fits = ly_encoder_open(encoding, &encoder) == LAYAC_OK &&
                ly_encoder_run(&encoder, ly_buffer_span(&text), &encoded);
    ly_encoder_close(&encoder);
    ly_buffer_free(&text);
    ly_buffer_free(&encoded);
    return fits;
}

static layac_status open_review(cli_output *output) {
    const cli_rows *rows = &output->label->rows;
    layac_review_options options = LAYAC_REVIEW_OPTIONS_INIT;
    options.texts = rows->texts;
    options.text_count = rows->text_count;
    options.like = rows->table;
    return layac_review_open(output->label->review, &options, &output->review);
}

layac_status cli_output_open(cli_output *output, const cli_label *label) {
    *output = (cli_output){label, .top.most = (size_t)label->top};
    const layac_table *table = label->rows.table;
    const char *encoding = layac_table_describe(table)->encoding;
    bool unicode = !can_spell(encoding, label->questions.all);
    if (unicode) {
        cli_say("%s cannot spell every label, so the output is UTF-8", encoding);
    }
    LY_TRY(label->review ? open_review(output) : LAYAC_OK);
    LY_TRY(layac_table_writer_create(table, unicode, &output->writer));
    LY_TRY(label->output ? layac_table_writer_convert(output->writer, label->output) : LAYAC_OK);
    if (!label->output && isatty(STDOUT_FILENO)) {
        layac_table_writer_escape(output->writer);
    }
    LY_TRY(cli_columns_name(label, &output->arena, &output->head));
    ly_span head;
    LY_TRY(layac_table_write_head(output->writer, output->head.names, output->head.count, &head.data,
                                  &head.bytes));
    ly_buffer_append(&output->pending, head.data, head.bytes);
    return label->output ? open_file(output) : LAYAC_OK;
}

void cli_output_close(cli_output *output) {
    if (output->has_file) {
        close(output->file.fd);
        unlink(output->file.temporary.text);
    }
    layac_table_writer_free(output->writer);
    layac_review_free(output->review);
    ly_arena_free(&output->arena);
    ly_buffer_free(&output->pending);
    cli_top_free(&output->top);
}

static layac_status add_to_review(cli_output *output, const layac_table_row *row, const ly_json *answers,
                                  ly_arena *arena) {
    const cli_rows *rows = &output->label->rows;
    layac_table_cell texts[CLI_TEXTS_MOST];
    uint64_t texts_hash = 0;
    for (size_t i = 0; i < rows->text_count; i++) {
        texts[i] = row->cells[rows->columns[i]];
        texts_hash = ly_hash(texts[i].text, texts[i].bytes + 1, texts_hash);
    }
    char source[32];
    snprintf(source, sizeof source, "line %" PRIu64, row->line);
    for (const ly_json_member *each = answers->members; each < answers->members + answers->count; each++) {
        const ly_json *doubt = ly_json_get(&each->value, "doubt");
        uint64_t hash = ly_hash(each->key.data, each->key.bytes, texts_hash);
        uint64_t *seen = &output->reviewed[hash % CLI_REVIEWED_MOST];
        if (ly_json_is(doubt, LY_JSON_STRING) && *seen != hash) {
            *seen = hash;
            layac_review_item item = {sizeof item, texts, each->key.data,
                                      .reason = ly_json_get(&each->value, "unfamiliar") ? "unfamiliar"
                                                                                        : doubt->text.data,
                                      .source = source};
            ly_json_to_double(ly_json_get(&each->value, "confidence"), &item.confidence);
            LY_TRY(cli_outcome_cell(arena, ly_json_get(&each->value, "answer"), &item.answer));
            LY_TRY(layac_review_add(output->review, &item));
            output->review_count++;
        }
    }
    return LAYAC_OK;
}

static bool find_score(const cli_label *label, const ly_json *answers, double *score) {
    return ly_json_to_double(ly_json_get(ly_json_find(answers, label->rank_id, 0), "score"), score);
}

static layac_status add_row(cli_output *output, const layac_table_row *row, const ly_json *outcome,
                            ly_arena *arena) {
    const cli_label *label = output->label;
    const ly_json *answers = ly_json_get(outcome, "answers");
    if (output->review && ly_json_is(answers, LY_JSON_OBJECT)) {
        LY_TRY(add_to_review(output, row, answers, arena));
    }
    double score = 0;
    if (label->top > 0 && !find_score(label, answers, &score)) {
        return LAYAC_OK;
    }
    cli_columns added;
    ly_span text;
    LY_TRY(cli_columns_fill(label, &output->head, row, outcome, arena, &added));
    LY_TRY(layac_table_write_row(output->writer, row, added.names, added.cells, added.count, &text.data,
                                 &text.bytes));
    if (label->top > 0) {
        return cli_top_offer(&output->top, score, text);
    }
    ly_buffer_append(&output->pending, text.data, text.bytes);
    return LAYAC_OK;
}

layac_status cli_output_add(cli_output *output, const layac_table_row *row, const ly_json *outcome) {
    ly_arena arena = {0};
    layac_status status = add_row(output, row, outcome, &arena);
    ly_arena_free(&arena);
    return status;
}

layac_status cli_output_flush(cli_output *output) {
    ly_span text = ly_buffer_span(&output->pending);
    LY_TRY(ly_buffer_status(&output->pending));
    if (text.bytes > 0) {
        LY_TRY(output->has_file ? ly_new_file_write(&output->file, text.data, text.bytes) : cli_write(text));
    }
    ly_buffer_truncate(&output->pending, 0);
    return LAYAC_OK;
}

layac_status cli_output_finish(cli_output *output) {
    cli_top_write(&output->top, &output->pending);
    ly_span tail;
    LY_TRY(layac_table_write_tail(output->writer, &tail.data, &tail.bytes));
    ly_buffer_append(&output->pending, tail.data, tail.bytes);
    LY_TRY(cli_output_flush(output));
    LY_TRY(output->review ? layac_review_finish(output->review) : LAYAC_OK);
    if (output->label->target.text[0] == '\0') {
        return LAYAC_OK;
    }
    output->has_file = false;
    return ly_output_finish(&output->file, LY_OUTPUT_LABELLED, LAYAC_OK);
}
