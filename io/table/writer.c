/* Writing rows back with more columns. */
#include <stdlib.h>

#include "base/arguments.h"
#include "table/cell.h"
#include "table/table.h"
#include "json/json.h"

struct layac_table_writer {
    const layac_table *table;
    ly_encoding encoding;
    bool marked;
    ly_buffer text; /* UTF-8. */
    ly_buffer encoded;
};

layac_status layac_table_writer_create(const layac_table *table, bool unicode, layac_table_writer **writer) {
    LY_REQUIRE(writer);
    *writer = NULL;
    LY_REQUIRE(table);
    layac_table_writer *made = malloc(sizeof *made);
    if (!made) {
        return ly_fail_memory();
    }
    *made = (layac_table_writer){table, table->source.encoding, table->source.marked};
    if (made->encoding == LY_WINDOWS_1252 && (unicode || table->facts.json_lines)) {
        made->encoding = LY_UTF8;
        made->marked = !table->facts.json_lines;
    }
    *writer = made;
    return LAYAC_OK;
}

void layac_table_writer_free(layac_table_writer *writer) {
    if (writer) {
        ly_buffer_free(&writer->text);
        ly_buffer_free(&writer->encoded);
        free(writer);
    }
}

static layac_status hand_over(layac_table_writer *writer, const char **data, size_t *bytes) {
    LY_TRY(ly_buffer_status(&writer->text));
    ly_buffer_truncate(&writer->encoded, 0);
    ly_encoding_encode(writer->encoding, ly_buffer_span(&writer->text), &writer->encoded);
    ly_buffer_truncate(&writer->text, 0);
    *data = ly_buffer_span(&writer->encoded).data;
    *bytes = writer->encoded.bytes;
    return ly_buffer_status(&writer->encoded);
}

/* ---- CSV ---- */

static ly_span value_of(const ly_row_record *record, size_t index) {
    return (ly_span){record->values + record->fields[index].start, record->fields[index].bytes};
}

/* Besides the fields that had quotes, those that would change how the table reads once cells follow them: a
 * stray quote would swallow those cells, and a name's leading space would pass for padding in every row. */
static bool takes_quotes(const layac_table *table, const ly_row_record *record, size_t index) {
    ly_span value = value_of(record, index);
    bool is_later_name = record == table->header && index > 0;
    return record->fields[index].quoted ||
           (value.bytes > 0 && (value.data[0] == '"' || (value.data[0] == ' ' && is_later_name)));
}

/* Writes the fields from `first` to `end`, and empty ones for those that the row lacks. */
static void write_fields(layac_table_writer *writer, const ly_row_record *record, size_t first, size_t end) {
    const ly_layout *layout = &writer->table->layout;
    for (size_t i = first; i < end; i++) {
        if (i > 0) {
            ly_cell_delimit(&writer->text, layout);
        }
        if (i < record->field_count) {
            ly_buffer_printf(&writer->text, "%*s", (int)record->fields[i].padding, "");
            ly_cell_write_field(&writer->text, layout, value_of(record, i),
                                takes_quotes(writer->table, record, i));
        }
    }
}

static void write_csv_row(layac_table_writer *writer, const ly_row_record *record,
                          const layac_table_cell *added, size_t count) {
    size_t columns = writer->table->facts.column_count;
    if (record->row.blank) {
        write_fields(writer, record, 0, record->field_count > 1 ? columns + count : 1);
        return;
    }
    write_fields(writer, record, 0, columns);
    for (size_t i = 0; i < count; i++) {
        ly_cell_delimit(&writer->text, &writer->table->layout);
        ly_cell_write_new(&writer->text, &writer->table->layout, added[i]);
    }
    write_fields(writer, record, columns, record->row.problem ? record->field_count : 0);
}

layac_status layac_table_write_head(layac_table_writer *writer, const char *const *names, size_t count,
                                    const char **data, size_t *bytes) {
    LY_REQUIRE(writer && (names || count == 0) && data && bytes);
    const layac_table *table = writer->table;
    ly_buffer_puts(&writer->text, writer->marked ? "\xEF\xBB\xBF" : "");
    if (table->header) {
        ly_buffer_append(&writer->text, table->title.data, table->title.bytes);
        write_fields(writer, table->header, 0, table->facts.column_count);
        for (size_t i = 0; i < count; i++) {
            ly_cell_delimit(&writer->text, &table->layout);
            ly_cell_write_new(&writer->text, &table->layout, ly_cell_of(names[i]));
        }
        ly_buffer_puts(&writer->text, table->newline);
    }
    return hand_over(writer, data, bytes);
}

/* ---- JSON Lines ---- */

/* A second member of one name would hide the user's own, so ours gives way. */
static void write_new_key(ly_buffer *out, const ly_json *object, const char *name) {
    ly_buffer key = {0};
    ly_buffer_puts(&key, name);
    for (int tries = 1; !key.failed && ly_json_get(object, ly_buffer_span(&key).data); tries++) {
        ly_buffer_truncate(&key, 0);
        ly_buffer_printf(&key, "layac%.0d_%s", tries > 1 ? tries : 0, name);
    }
    ly_json_write_key(out, ly_buffer_span(&key));
    out->failed |= key.failed;
    ly_buffer_free(&key);
}

static void write_json_row(ly_buffer *out, const ly_row_record *record, const char *const *names,
                           const layac_table_cell *added, size_t count) {
    ly_span line = value_of(record, 0);
    if (record->row.blank) {
        ly_buffer_append(out, line.data, line.bytes);
        return;
    }
    ly_arena arena = {0};
    const ly_json *object = NULL;
    if (record->row.problem) {
        ly_buffer_puts(out, "{\"input\": ");
        ly_json_write_bytes(out, line);
    } else {
        out->failed |= ly_json_parse(&arena, line, &object) != LAYAC_OK;
        line = ly_field_trim(line);
        line = ly_field_trim((ly_span){line.data, line.bytes - 1}); /* Without its closing brace. */
        ly_buffer_append(out, line.data, line.bytes);
    }
    for (size_t i = 0; i < count; i++) {
        write_new_key(out, object, names[i]);
        if (added[i].bytes == 0) {
            ly_buffer_puts(out, "null");
        } else if (added[i].is_json) {
            ly_buffer_append(out, added[i].text, added[i].bytes);
        } else {
            ly_json_write_bytes(out, (ly_span){added[i].text, added[i].bytes});
        }
    }
    ly_buffer_putc(out, '}');
    ly_arena_free(&arena);
}

layac_status layac_table_write_row(layac_table_writer *writer, const layac_table_row *row,
                                   const char *const *names, const layac_table_cell *added, size_t count,
                                   const char **data, size_t *bytes) {
    LY_REQUIRE(writer && row && ((names && added) || count == 0) && data && bytes);
    if (writer->table->facts.json_lines) {
        write_json_row(&writer->text, (const ly_row_record *)row, names, added, count);
    } else {
        write_csv_row(writer, (const ly_row_record *)row, added, count);
    }
    ly_buffer_puts(&writer->text, writer->table->newline);
    return hand_over(writer, data, bytes);
}
