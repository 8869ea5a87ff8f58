/* table_echo PATH [NAME=VALUE...]: writes how a table is read, then its rows, as JSON Lines.
 *
 * The names are format, encoding, delimiter, header, quotes and column. "fields" are a row's values as they
 * were. */
#include <stdio.h>
#include <stdlib.h>

#include "table/table.h"
#include "json/json.h"

static void write_facts(const layac_table_facts *facts, ly_buffer *out) {
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "encoding", facts->encoding);
    ly_json_put_string(out, "delimiter", (char[]){facts->delimiter, '\0'});
    ly_json_put_integer(out, "header_line", (int64_t)facts->header_line);
    ly_buffer_puts(out, ", \"columns\": [");
    for (size_t i = 0; i < facts->column_count; i++) {
        ly_json_write_comma(out);
        ly_json_write_string(out, ly_span_of(facts->columns[i]));
    }
    ly_buffer_puts(out, "]}\n");
}

static void write_row(const layac_table_row *row, size_t columns, ly_buffer *out) {
    const ly_row_record *record = (const ly_row_record *)row;
    ly_buffer_putc(out, '{');
    ly_json_put_integer(out, "line", (int64_t)row->line);
    ly_json_put_bool(out, "blank", row->blank);
    ly_json_put_string(out, "problem", row->problem ? row->problem : "");
    ly_buffer_puts(out, ", \"cells\": [");
    for (size_t i = 0; i < columns; i++) {
        ly_json_write_comma(out);
        ly_json_write_string(out, (ly_span){row->cells[i].text, row->cells[i].bytes});
    }
    ly_buffer_puts(out, "], \"fields\": [");
    for (const ly_field *each = record->fields; each < record->fields + record->field_count; each++) {
        ly_json_write_comma(out);
        ly_json_write_string(out, (ly_span){record->values + each->start, each->bytes});
    }
    ly_buffer_puts(out, "]}\n");
}

static const char *value_of(int argc, char **argv, const char *prefix) {
    for (int i = 2; i < argc; i++) {
        if (strncmp(argv[i], prefix, strlen(prefix)) == 0) {
            return argv[i] + strlen(prefix);
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    const char *column = value_of(argc, argv, "column=");
    const char *header = value_of(argc, argv, "header=");
    layac_table_options options = {sizeof options,
                                   value_of(argc, argv, "format="),
                                   value_of(argc, argv, "encoding="),
                                   value_of(argc, argv, "delimiter="),
                                   header ? (int)strtol(header, NULL, 10) : 0,
                                   &column,
                                   column != NULL,
                                   value_of(argc, argv, "quotes=")};
    layac_table *table = NULL;
    layac_table_row *row = NULL;
    ly_buffer out = {0};
    size_t found = 0;
    layac_status status = layac_table_open(argc > 1 ? argv[1] : "-", &options, &table);
    if (status == LAYAC_OK) {
        write_facts(layac_table_describe(table), &out);
        status = column ? layac_table_find(table, column, &found) : LAYAC_OK;
    }
    while (status == LAYAC_OK && (status = layac_table_next(table, &row)) == LAYAC_OK && row) {
        write_row(row, layac_table_describe(table)->column_count, &out);
        layac_free(row);
    }
    fwrite(ly_buffer_span(&out).data, 1, out.bytes, stdout);
    fputs(status == LAYAC_OK ? "" : layac_error_message(), stderr);
    layac_table_close(table);
    ly_buffer_free(&out);
    return status == LAYAC_OK ? 0 : 4;
}
