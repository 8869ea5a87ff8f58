/* The one place where users' text and numbers enter a page. */
#include "report/html.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/utf8.h"

static void write_escaped(ly_buffer *out, ly_span text, bool breakable) {
    for (size_t at = 0; at < text.bytes;) {
        uint32_t point = 0;
        size_t bytes = ly_utf8_decode(text.data + at, text.bytes - at, &point);
        bool reorders = (point >= 0x202A && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
        if (bytes == 0 || reorders || (point < ' ' && point != '\n' && point != '\t' && point != '\r')) {
            ly_buffer_puts(out, "&#xFFFD;");
        } else if (point == '<' || point == '>' || point == '&' || point == '"' || point == '\'') {
            ly_buffer_printf(out, "&#%u;", (unsigned)point);
        } else {
            ly_buffer_append(out, text.data + at, bytes);
            ly_buffer_puts(out, breakable && point == '_' ? "<wbr>" : "");
        }
        at += ly_max(bytes, 1);
    }
}

static void write_value(ly_buffer *out, const ly_json *value, bool breakable) {
    if (ly_json_is(value, LY_JSON_STRING)) {
        write_escaped(out, value->text, breakable);
        return;
    }
    ly_buffer text = {0};
    if (!ly_json_is_unset(value)) {
        ly_json_write(&text, value);
    }
    write_escaped(out, ly_buffer_span(&text), breakable);
    out->failed |= text.failed;
    ly_buffer_free(&text);
}

/* printf would write the locale's decimal mark. */
static void write_number(ly_buffer *out, double number, int decimals, bool grouped, const char *unit) {
    if (!(fabs(number) < 1e14)) {
        ly_buffer_puts(out, "&ndash;");
        return;
    }
    int64_t scale = llround(pow(10, decimals));
    int64_t scaled = llround(ly_json_round(fabs(number), decimals) * (double)scale);
    int64_t whole = scaled / scale;
    int64_t group = 1;
    while (grouped && whole / group >= 1000) {
        group *= 1000;
    }
    ly_buffer_printf(out, "%s%" PRId64, number < 0 && scaled > 0 ? "-" : "", whole / group);
    for (group /= 1000; group > 0; group /= 1000) {
        ly_buffer_printf(out, ",%03" PRId64, whole / group % 1000);
    }
    if (decimals > 0) {
        ly_buffer_printf(out, ".%0*" PRId64, decimals, scaled % scale);
    }
    ly_buffer_puts(out, unit);
}

void ly_html(ly_buffer *out, const char *markup, ...) {
    va_list arguments;
    va_start(arguments, markup);
    for (const char *mark = NULL; (mark = strchr(markup, '$')); markup = mark + 2) {
        ly_buffer_append(out, markup, (size_t)(mark - markup));
        char kind = mark[1];
        if (kind == 's') {
            ly_buffer_puts(out, va_arg(arguments, const char *));
        } else if (kind == 't' || kind == 'w') {
            write_value(out, va_arg(arguments, const ly_json *), kind == 'w');
        } else if (kind == 'k') {
            write_escaped(out, va_arg(arguments, ly_span), false);
        } else if (kind == 'p') {
            write_number(out, 100 * va_arg(arguments, double), 1, false, "%");
        } else {
            write_number(out, va_arg(arguments, double), kind == 'n' ? 0 : kind - '0', kind == 'n', "");
        }
    }
    va_end(arguments);
    ly_buffer_puts(out, markup);
}
