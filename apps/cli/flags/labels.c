/* Splitting lists of labels. */
#include "cli/flags/labels.h"

#include "base/error.h"
#include "cli/common/input.h"
#include "cli/common/terminal.h"

/* The bytes of the space, tab or no-break space that `text` starts with, or 0. */
static size_t space_bytes(const char *text, size_t bytes) {
    if (bytes >= 2 && memcmp(text, "\xC2\xA0", 2) == 0) {
        return 2;
    }
    return bytes >= 1 && (text[0] == ' ' || text[0] == '\t' || text[0] == '\r' || text[0] == '\n');
}

ly_span cli_label_trim(ly_span text) {
    for (size_t bytes = 0; (bytes = space_bytes(text.data, text.bytes)) > 0;) {
        text = (ly_span){text.data + bytes, text.bytes - bytes};
    }
    while (text.bytes > 0 && (space_bytes(text.data + text.bytes - 1, 1) ||
                              space_bytes(text.data + text.bytes - ly_min(text.bytes, 2), 2) == 2)) {
        text.bytes -= space_bytes(text.data + text.bytes - 1, 1) ? 1 : 2;
    }
    return text;
}

static void write_label(ly_buffer *out, ly_span label, size_t *count) {
    ly_json_write_comma(out);
    ly_json_write_string(out, label);
    ++*count;
}

static layac_status write_file_labels(const char *path, ly_buffer *out, size_t *count) {
    ly_buffer text = {0};
    layac_status status = cli_input_read_all(path, &text);
    for (ly_span rest = ly_buffer_span(&text), line; status == LAYAC_OK && ly_span_next_line(&rest, &line);) {
        ly_span label = cli_label_trim(line);
        if (label.bytes > 0) {
            write_label(out, label, count);
        }
    }
    ly_buffer_free(&text);
    return status == LAYAC_OK && *count == 0 ? ly_fail(LAYAC_ERROR_REQUEST, "%s holds no labels", path)
                                             : status;
}

static layac_status write_listed_labels(const char *list, ly_buffer *out, size_t *count) {
    ly_buffer label = {0};
    layac_status status = LAYAC_OK;
    for (const char *at = list; status == LAYAC_OK; at++) {
        if (*at != ',' && *at != '\0') {
            at += at[0] == '\\' && (at[1] == ',' || at[1] == '@');
            ly_buffer_putc(&label, *at);
            continue;
        }
        status = ly_buffer_status(&label);
        ly_span trimmed = cli_label_trim(ly_buffer_span(&label));
        if (status == LAYAC_OK && trimmed.bytes == 0) {
            status = ly_fail(LAYAC_ERROR_ARGUMENT,
                             "\"%s\" holds an empty label; write a,b,c with no spaces, or in quotes", list);
        }
        write_label(out, trimmed, count);
        ly_buffer_truncate(&label, 0);
        if (*at == '\0') {
            break;
        }
    }
    ly_buffer_free(&label);
    return status;
}

layac_status cli_labels_write(const char *labels, ly_buffer *out) {
    size_t count = 0;
    const bool in_file = labels[0] == '@';
    ly_buffer_putc(out, '[');
    LY_TRY(in_file ? write_file_labels(labels + 1, out, &count) : write_listed_labels(labels, out, &count));
    ly_buffer_putc(out, ']');
    if (count == 1) {
        cli_say("warning: %s is a single option, so it is always the answer; put %s", labels,
                in_file ? "each option on a line" : "commas between options");
    }
    return LAYAC_OK;
}
