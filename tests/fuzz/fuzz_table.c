/* Whatever is read as a table has cells of valid UTF-8, on lines that only grow. Written back with one more
 * column, it reads as the same rows. */
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/utf8.h"
#include "fuzz.h"
#include "table/table.h"

static const char *const added_name = "added";
static const layac_table_cell added = {"=a,\"b\"\t;", 8};

static layac_table *open_bytes(ly_span contents, const layac_table_options *options) {
    FILE *file = tmpfile();
    require(file && pwrite(fileno(file), contents.data, contents.bytes, 0) == (ssize_t)contents.bytes);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    layac_table *table = NULL;
    layac_status status = layac_table_open(path, options, &table);
    require(status == LAYAC_OK || status == LAYAC_ERROR_REQUEST);
    fclose(file);
    return table;
}

static void note_row(const layac_table_row *row, size_t columns, ly_buffer *notes) {
    for (size_t i = 0; i < columns; i++) {
        const layac_table_cell *cell = &row->cells[i];
        require(cell->text[cell->bytes] == '\0' &&
                ly_utf8_valid_prefix(cell->text, cell->bytes) == cell->bytes);
        ly_buffer_append(notes, cell->text, cell->bytes + 1);
    }
}

/* Returns whether every row was good. */
static bool copy(layac_table *table, ly_buffer *written, ly_buffer *notes) {
    layac_table_writer *writer = NULL;
    ly_span text;
    require(layac_table_writer_create(table, false, &writer) == LAYAC_OK &&
            layac_table_write_head(writer, &added_name, 1, &text.data, &text.bytes) == LAYAC_OK);
    ly_buffer_append(written, text.data, text.bytes);
    bool good = true;
    uint64_t line = 0;
    for (layac_table_row *row = NULL; layac_table_next(table, &row) == LAYAC_OK && row; layac_free(row)) {
        require(row->line > line || (row->line == line && table->facts.json_lines));
        line = row->line;
        good &= !row->problem && !row->heading;
        note_row(row, row->blank ? 0 : layac_table_describe(table)->column_count, notes);
        require(layac_table_write_row(writer, row, &added_name, &added, 1, &text.data, &text.bytes) ==
                LAYAC_OK);
        ly_buffer_append(written, text.data, text.bytes);
    }
    layac_table_writer_free(writer);
    return good;
}

static void check_copy(const layac_table_facts *facts, const char *quotes, ly_span written, ly_span notes) {
    const char delimiter[] = {(char)(facts->delimiter ? facts->delimiter : ','), '\0'};
    layac_table_options options = {sizeof options,          "csv",           facts->encoding, delimiter,
                                   (int)facts->header_line, .quotes = quotes};
    layac_table *table = open_bytes(written, &options);
    require(table && layac_table_describe(table)->column_count == facts->column_count + 1);
    ly_buffer again = {0};
    for (layac_table_row *row = NULL; layac_table_next(table, &row) == LAYAC_OK && row; layac_free(row)) {
        require(row->blank || strcmp(row->cells[facts->column_count].text, added.text) == 0);
        note_row(row, row->blank ? 0 : facts->column_count, &again);
    }
    require(ly_span_equal(ly_buffer_span(&again), notes));
    ly_buffer_free(&again);
    layac_table_close(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static const char *const quotes[] = {"double", "backslash", "single"};
    const char *column = "body";
    layac_table_options options = {sizeof options, .columns = &column, .column_count = 1};
    layac_table *table = open_bytes((ly_span){(const char *)data, bytes}, &options);
    if (!table) {
        return 0;
    }
    size_t found = 0;
    layac_table_find(table, column, &found);
    ly_buffer written = {0};
    ly_buffer notes = {0};
    const layac_table_facts *facts = layac_table_describe(table);
    /* A title is copied as it stands, so it may split otherwise with other quotes, or once a single column
     * has gained commas. */
    bool is_comparable =
        !facts->json_lines && ((facts->delimiter != 0 && table->layout.dialect.quotes == LY_QUOTES_DOUBLE) ||
                               facts->header_line == 1);
    if (copy(table, &written, &notes) && is_comparable) {
        check_copy(facts, quotes[table->layout.dialect.quotes], ly_buffer_span(&written),
                   ly_buffer_span(&notes));
    }
    ly_buffer_free(&written);
    ly_buffer_free(&notes);
    layac_table_close(table);
    return 0;
}
