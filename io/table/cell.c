/* Quotes, formula guards and decimal commas. */
#include "table/cell.h"

static char delimiter_of(const ly_layout *layout) {
    return (char)(layout->dialect.delimiter ? layout->dialect.delimiter : ',');
}

static bool holds_any(ly_span value, const char *bytes) {
    for (; *bytes; bytes++) {
        if (memchr(value.data, *bytes, value.bytes)) {
            return true;
        }
    }
    return false;
}

static void write_quoted(ly_buffer *out, const char *guard, ly_span value) {
    ly_buffer_printf(out, "\"%s", guard);
    for (const char *quote = NULL; (quote = memchr(value.data, '"', value.bytes));) {
        size_t bytes = (size_t)(quote - value.data) + 1;
        ly_buffer_append(out, value.data, bytes);
        ly_buffer_putc(out, '"');
        value = (ly_span){quote + 1, value.bytes - bytes};
    }
    ly_buffer_append(out, value.data, value.bytes);
    ly_buffer_putc(out, '"');
}

void ly_cell_delimit(ly_buffer *out, const ly_layout *layout) {
    ly_buffer_putc(out, delimiter_of(layout));
}

void ly_cell_write_field(ly_buffer *out, const ly_layout *layout, ly_span value, bool quoted) {
    if (quoted || holds_any(value, (char[]){delimiter_of(layout), '\r', '\n', '\0'})) {
        write_quoted(out, "", value);
    } else {
        ly_buffer_append(out, value.data, value.bytes);
    }
}

/* Such as -1 or 0.25, which start no formula. */
static bool is_number(ly_span value) {
    size_t at = value.bytes > 1 && value.data[0] == '-';
    size_t points = 0;
    for (; at < value.bytes && (value.data[at] == '.' || (value.data[at] >= '0' && value.data[at] <= '9'));
         at++) {
        points += value.data[at] == '.';
    }
    return at == value.bytes && points <= 1;
}

void ly_cell_write_new(ly_buffer *out, const ly_layout *layout, layac_table_cell cell) {
    ly_span value = {cell.bytes > 0 ? cell.text : "", cell.bytes};
    if (!is_number(value) && ly_field_is_formula(value)) {
        write_quoted(out, "'", value);
    } else if (is_number(value) && cell.is_json && layout->decimal_comma) {
        for (size_t at = 0; at < value.bytes; at++) {
            ly_buffer_putc(out, (char)(value.data[at] == '.' ? ',' : value.data[at]));
        }
    } else { /* A spreadsheet may be set to split at any of these, and a new cell could start a formula. */
        bool looks_padded = value.bytes > 0 && value.data[0] == ' ';
        ly_cell_write_field(out, layout, value, looks_padded || holds_any(value, "\",;\t"));
    }
}
