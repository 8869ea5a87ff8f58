/* Opening a table, and reading it record by record. */
#include "table/table.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arguments.h"
#include "base/error.h"
#include "base/stream.h"
#include "json/json.h"

enum { SAMPLE_BYTES = 1 << 20, KEYS_MOST = 1024 };

static void refresh_facts(layac_table *table) {
    table->facts.encoding = ly_source_encoding_name(&table->source);
    table->facts.share_read = ly_source_share_taken(&table->source);
}

/* Splits off the next record, unless the table has ended or, without `wait`, the record has yet to arrive. */
static layac_status find_record(layac_table *table, bool wait) {
    ly_source *source = &table->source;
    while (!table->has_record) {
        ly_span text = ly_source_text(source);
        bool last =
            source->ended || text.bytes > LY_ROW_MOST_BYTES; /* So far on, a quote counts as unclosed. */
        table->has_record = table->facts.json_lines
                                ? ly_record_take_line(text, last, &table->record)
                                : ly_record_split(text, last, table->layout.dialect, &table->record);
        LY_TRY(ly_record_status(&table->record));
        if (table->has_record && table->record.bytes > LY_ROW_MOST_BYTES) {
            table->has_record = false;
            return ly_fail(LAYAC_ERROR_REQUEST, "%s, line %llu: the row is longer than the limit of %d MiB",
                           source->name, (unsigned long long)table->line, LY_ROW_MOST_MIB);
        }
        if (table->has_record || source->ended || (!wait && !ly_source_ready(source))) {
            break;
        }
        LY_TRY(ly_source_fill(source));
    }
    return LAYAC_OK;
}

/* A failure counts as ready: layac_table_next then meets it again. */
bool layac_table_ready(layac_table *table) {
    return find_record(table, false) != LAYAC_OK || table->has_record || table->source.ended;
}

layac_status layac_table_next(layac_table *table, layac_table_row **row) {
    *row = NULL;
    LY_TRY(find_record(table, true));
    ly_row_record *taken = NULL;
    if (table->has_record) {
        LY_TRY(ly_table_take_row(table, false, &taken));
        *row = &taken->row;
    }
    refresh_facts(table);
    return LAYAC_OK;
}

/* ---- The format ---- */

/* The first line that is not blank or a comment, as far as it has arrived. */
static ly_span first_content(ly_span text, bool *whole) {
    for (size_t start = 0, end = 0; start < text.bytes; start = end + 1) {
        for (end = start; end < text.bytes && text.data[end] != '\n' && text.data[end] != '\r'; end++) {
        }
        ly_span line = {text.data + start, end - start};
        if (!ly_table_skips_line(line)) {
            *whole = end < text.bytes;
            return ly_field_trim(line);
        }
    }
    *whole = false;
    return ly_span_of("");
}

static layac_status settle_format(layac_table *table, const char *format) {
    ly_source *source = &table->source;
    bool whole = false;
    ly_span line = first_content(ly_source_text(source), &whole);
    while (!whole && !source->ended && source->text.bytes <= LY_ROW_MOST_BYTES) {
        LY_TRY(ly_source_fill(source));
        line = first_content(ly_source_text(source), &whole);
    }
    bool is_list = ly_span_is(line, "[") || (line.bytes > 1 && memcmp(line.data, "[{", 2) == 0);
    table->facts.json_lines = format ? strcmp(format, "jsonl") == 0
                                     : is_list || (line.bytes > 0 && line.data[0] == '{') ||
                                           ly_stream_has_suffix(source->name, ".jsonl") ||
                                           ly_stream_has_suffix(source->name, ".ndjson");
    if (table->facts.json_lines && (is_list || ly_span_is(line, "{"))) {
        return ly_fail(LAYAC_ERROR_REQUEST,
                       "%s is %s, but JSON Lines has one object on each line; convert it with jq -c '%s'",
                       source->name, is_list ? "one JSON list" : "indented JSON", is_list ? ".[]" : ".");
    }
    return LAYAC_OK;
}

/* JSON Lines needs no sample to be read rightly, so it does not wait for one. */
static layac_status read_sample(layac_table *table, int header_line) {
    ly_source *source = &table->source;
    size_t wanted_lines = LY_SAMPLE_RECORDS + (header_line > 0 ? (size_t)header_line : 0);
    size_t lines = 0;
    for (size_t at = 0; !source->ended && lines < wanted_lines && source->text.bytes < SAMPLE_BYTES;) {
        for (; at < source->text.bytes; at++) {
            lines += source->text.data[at] == '\n';
        }
        if (lines >= wanted_lines || (table->facts.json_lines && !ly_source_ready(source))) {
            break;
        }
        LY_TRY(ly_source_fill(source));
    }
    return LAYAC_OK;
}

static const char *newline_ending(ly_span text) {
    const char *end = text.data + text.bytes;
    bool crlf = text.bytes >= 2 && end[-2] == '\r' && end[-1] == '\n';
    return crlf ? "\r\n" : text.bytes > 0 && end[-1] == '\r' ? "\r" : "\n";
}

/* ---- The columns ---- */

static layac_status add_keys(layac_table *table, ly_span line, const char **keys) {
    ly_arena arena = {0};
    const ly_json *root = NULL;
    bool good = ly_json_parse(&arena, line, &root) == LAYAC_OK && root->type == LY_JSON_OBJECT;
    size_t *count = &table->facts.column_count;
    layac_status status = LAYAC_OK;
    for (size_t i = 0; good && status == LAYAC_OK && i < root->count && *count < KEYS_MOST; i++) {
        size_t known = 0;
        while (known < *count && strcmp(keys[known], root->members[i].key.data) != 0) {
            known++;
        }
        if (known == *count) {
            keys[known] = ly_arena_copy(&table->arena, root->members[i].key);
            status = keys[(*count)++] ? LAYAC_OK : ly_fail_memory();
        }
    }
    ly_arena_free(&arena);
    return status;
}

static layac_status open_json_lines(layac_table *table) {
    const char **keys = (const char **)ly_arena_alloc(&table->arena, KEYS_MOST, sizeof *keys);
    if (!keys) {
        return ly_fail_memory();
    }
    table->facts.columns = keys;
    ly_span rest = ly_source_text(&table->source);
    ly_record *record = &table->record;
    for (size_t i = 0; i < LY_SAMPLE_RECORDS && ly_record_take_line(rest, table->source.ended, record); i++) {
        LY_TRY(ly_record_status(record));
        LY_TRY(add_keys(table, ly_record_value(record, 0), keys));
        table->newline = i == 0 ? newline_ending((ly_span){rest.data, record->bytes}) : table->newline;
        rest = (ly_span){rest.data + record->bytes, rest.bytes - record->bytes};
    }
    return LAYAC_OK;
}

static layac_status name_columns(layac_table *table) {
    const char **names =
        (const char **)ly_arena_alloc(&table->arena, table->facts.column_count, sizeof *names);
    table->facts.columns = names;
    for (size_t i = 0; names && i < table->facts.column_count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i + 1);
        names[i] = table->header ? table->header->row.cells[i].text
                                 : ly_arena_copy(&table->arena, ly_span_of(number));
        if (!names[i]) {
            return ly_fail_memory();
        }
    }
    return names ? LAYAC_OK : ly_fail_memory();
}

static layac_status open_csv(layac_table *table, const layac_table_options *options) {
    ly_span sample = ly_source_text(&table->source);
    layac_status status = ly_layout_detect(sample, table->source.ended, options, &table->layout);
    if (status != LAYAC_OK) {
        return ly_fail_within(status, "%s", table->facts.name);
    }
    table->facts.delimiter = table->layout.dialect.delimiter;
    table->title = (ly_span){sample.data, table->layout.header_start};
    table->title.data = ly_arena_copy(&table->arena, table->title);
    if (!table->title.data) {
        return ly_fail_memory();
    }
    table->source.start += table->title.bytes;
    table->line = table->layout.header_line;
    LY_TRY(find_record(table, true));
    table->newline = newline_ending((ly_span){ly_source_text(&table->source).data, table->record.bytes});
    bool has_header = options->header_line != LAYAC_TABLE_NO_HEADER;
    table->facts.column_count = has_header ? table->record.count : table->layout.width;
    table->named_count = has_header ? ly_record_reach(&table->record) : table->layout.width;
    if (table->facts.column_count > LY_COLUMNS_MOST) {
        return ly_fail(LAYAC_ERROR_REQUEST, "%s has more than %d columns", table->facts.name,
                       LY_COLUMNS_MOST);
    }
    if (has_header) {
        table->facts.header_line = table->line;
        LY_TRY(ly_table_take_row(table, true, &table->header));
    }
    return name_columns(table);
}

static layac_status open_table(layac_table *table, const char *path, const layac_table_options *options) {
    const char *format = options->format;
    if (format && strcmp(format, "csv") != 0 && strcmp(format, "tsv") != 0 && strcmp(format, "jsonl") != 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the format \"%.20s\" is not csv, tsv or jsonl", format);
    }
    if (options->header_line < LAYAC_TABLE_NO_HEADER) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the header's line is %d", options->header_line);
    }
    const char *kept_path = ly_arena_copy(&table->arena, ly_span_of(path));
    if (!kept_path) {
        return ly_fail_memory();
    }
    LY_TRY(ly_source_open(kept_path, options->encoding, &table->source));
    table->facts.name = table->source.name;
    LY_TRY(settle_format(table, !format && (options->delimiter || options->header_line) ? "csv" : format));
    LY_TRY(read_sample(table, options->header_line));
    return table->facts.json_lines ? open_json_lines(table) : open_csv(table, options);
}

layac_status layac_table_open(const char *path, const layac_table_options *given, layac_table **table) {
    LY_REQUIRE(table);
    *table = NULL;
    LY_REQUIRE(path);
    layac_table_options options = LAYAC_TABLE_OPTIONS_INIT;
    LY_TRY(ly_options_read(given, &options, sizeof options));
    layac_table *opened = malloc(sizeof *opened);
    if (!opened) {
        return ly_fail_memory();
    }
    *opened = (layac_table){.source.fd = -1, .newline = "\n", .line = 1};
    layac_status status = open_table(opened, path, &options);
    if (status != LAYAC_OK) {
        layac_table_close(opened);
        return status;
    }
    refresh_facts(opened);
    *table = opened;
    return LAYAC_OK;
}

void layac_table_close(layac_table *table) {
    if (table) {
        ly_source_close(&table->source);
        ly_arena_free(&table->arena);
        ly_record_free(&table->record);
        ly_buffer_free(&table->cell_text);
        ly_buffer_free(&table->cells);
        free(table->header);
        free(table);
    }
}

const layac_table_facts *layac_table_describe(const layac_table *table) {
    return &table->facts;
}
