/* Each note is a dim word and a sentence. */
#include "cli/predict/notes.h"

enum { PASSAGE_COLUMNS = 300, REASON_COLUMNS = 200, CUTS_SHOWN = 6 };

static void begin_note(ly_buffer *out, const char *indent, const char *colour, const char *word,
                       const cli_style *style) {
    ly_buffer_printf(out, "%s%s%s:%s ", indent, colour, word, style->plain);
}

/* ---- An answer ---- */

static void write_narrowing(const ly_json *response, ly_span id, const cli_style *style, ly_buffer *out) {
    static const char *const ways[] = {"shortlist", "tournament"};
    for (size_t i = 0; i < LY_COUNT(ways); i++) {
        const ly_json *record = ly_json_get(ly_json_get(response, ways[i]), id.data);
        const ly_json *labels = ly_json_get(record, "labels");
        if (labels && (int64_t)labels->count < ly_json_get_integer(record, "n")) {
            begin_note(out, "    ", style->dim, "Narrowed", style);
            ly_buffer_printf(out, "from %lld options to %zu, by %s\n",
                             (long long)ly_json_get_integer(record, "n"), labels->count, ways[i]);
        }
    }
}

/* On one line, with each run of white space as a space. */
static void append_passage(ly_buffer *out, ly_span text) {
    ly_buffer line = {0};
    for (size_t i = 0; i < text.bytes; i++) {
        if (text.data[i] == '\0' || !strchr(" \t\r\n", text.data[i])) {
            ly_buffer_putc(&line, text.data[i]);
        } else if (line.bytes > 0 && line.data[line.bytes - 1] != ' ') {
            ly_buffer_putc(&line, ' ');
        }
    }
    cli_append_text(out, ly_buffer_span(&line), PASSAGE_COLUMNS);
    out->failed |= line.failed;
    ly_buffer_free(&line);
}

static void write_scan(const ly_json *answer, const cli_style *style, ly_buffer *out) {
    const ly_json *passage = ly_json_get(answer, "passage");
    const long long windows = ly_json_get_integer(ly_json_get(answer, "window"), "count");
    if (!passage || windows < 2) {
        return;
    }
    /* Under a state key, the one part gives the place in the text itself. */
    const ly_json *parts = ly_json_get(passage, "parts");
    const ly_json *place = parts && parts->count == 1 ? &parts->items[0] : passage;
    begin_note(out, "    ", style->dim, "Scanned", style);
    ly_buffer_printf(out, "%lld windows; characters %lld to %lld decided\n", windows,
                     (long long)ly_json_get_integer(place, "start"),
                     (long long)ly_json_get_integer(place, "end"));
    begin_note(out, "    ", style->dim, "Passage", style);
    append_passage(out, ly_json_get_text(passage, "text"));
    ly_buffer_putc(out, '\n');
}

static void write_stability(const ly_json *stability, const cli_style *style, ly_buffer *out) {
    const long long orders = ly_json_get_integer(stability, "orders");
    const long long agreeing = ly_json_get_integer(stability, "agreeing");
    if (orders == 1) {
        begin_note(out, "    ", style->dim, "Stability", style);
        ly_buffer_puts(out, "not a close call, so it was asked once\n");
    } else if (orders > 1 && agreeing == orders) {
        begin_note(out, "    ", style->dim, "Stability", style);
        ly_buffer_printf(out, "the answer held in all %lld orders of the options\n", orders);
    } else if (orders > 1) {
        begin_note(out, "    ", style->warning, "Unstable", style);
        ly_buffer_printf(out,
                         "the answer changed in %lld of %lld orders of the options; this is their average\n",
                         orders - agreeing, orders);
    }
}

void cli_notes_write_answer(const ly_json *response, const ly_json_member *answer, const cli_style *style,
                            ly_buffer *out) {
    write_narrowing(response, answer->key, style, out);
    write_scan(&answer->value, style, out);
    write_stability(ly_json_get(&answer->value, "stability"), style, out);
    if (ly_json_get(&answer->value, "unfamiliar")) {
        begin_note(out, "    ", style->warning, "Abstained", style);
        ly_buffer_puts(out, "the text is unlike every example that was taught\n");
    } else if (ly_json_get(&answer->value, "low_confidence")) {
        begin_note(out, "    ", style->warning, "Abstained", style);
        ly_buffer_puts(out, "no option reaches the threshold of ");
        ly_json_write(out, ly_json_get(&answer->value, "abstention_threshold"));
        ly_buffer_putc(out, '\n');
    }
}

/* ---- The response ---- */

static void write_values(const ly_json *values, const cli_style *style, ly_buffer *out) {
    ly_buffer json = {0};
    ly_json_write(&json, values);
    begin_note(out, "", style->dim, "Values", style);
    cli_append_text(out, ly_buffer_span(&json), SIZE_MAX);
    ly_buffer_putc(out, '\n');
    out->failed |= json.failed;
    ly_buffer_free(&json);
}

static void write_cleaning(const ly_json *cuts, const cli_style *style, ly_buffer *out) {
    begin_note(out, "", style->dim, "Removed", style);
    for (size_t i = 0; i < ly_min(cuts->count, CUTS_SHOWN); i++) {
        const ly_json *cut = &cuts->items[i];
        ly_buffer_printf(out, "%s%s (%s%lld to %lld)", i > 0 ? ", " : "", ly_json_get_text(cut, "kind").data,
                         i == 0 ? "characters " : "", (long long)ly_json_get_integer(cut, "start"),
                         (long long)ly_json_get_integer(cut, "end"));
    }
    if (cuts->count > CUTS_SHOWN) {
        ly_buffer_printf(out, " and %zu more", cuts->count - CUTS_SHOWN);
    }
    ly_buffer_puts(out, cuts->count > 0 ? "\n" : "nothing\n");
}

void cli_notes_write_response(const ly_json *response, const cli_style *style, ly_buffer *out) {
    const ly_json *values = ly_json_get(response, "values");
    const ly_json *cuts = ly_json_get(ly_json_get(response, "cleaning"), "removed");
    const ly_json *routing = ly_json_get(response, "routing");
    ly_buffer_puts(out, values || cuts || routing ? "\n" : "");
    if (values) {
        write_values(values, style, out);
    }
    if (cuts) {
        write_cleaning(cuts, style, out);
    }
    if (routing) {
        begin_note(out, "", style->dim, "Model", style);
        cli_append_text(out, ly_json_get_text(routing, "model"), REASON_COLUMNS);
        ly_buffer_puts(out, " (");
        cli_append_text(out, ly_json_get_text(routing, "reason"), REASON_COLUMNS);
        ly_buffer_puts(out, ")\n");
    }
}
