/* The members of a result. "window", "tournament" and "shortlist" have upstream's shapes. */
#include "strategy/report.h"

/* ---- An answer ---- */

static void put_window(ly_buffer *out, const ly_inquiry *inquiry) {
    const ly_ask *ask = inquiry->best;
    ly_json_open_member(out, "window", '{');
    ly_json_put_integer(out, "index", (int64_t)ask->window);
    ly_json_put_integer(out, "token_start", (int64_t)ask->range.start);
    ly_json_put_integer(out, "token_end", (int64_t)ask->range.end);
    ly_json_put_integer(out, "count", (int64_t)inquiry->windows);
    ly_buffer_putc(out, '}');
    ly_json_open_member(out, "passage", '{');
    ly_document_put_passage(out, inquiry->document, ly_document_text_of(inquiry->document, ask->range));
    ly_buffer_putc(out, '}');
}

static void put_stability(ly_buffer *out, const ly_ask *ask) {
    ly_json_open_member(out, "stability", '{');
    ly_json_put_integer(out, "orders", (int64_t)ask->orders);
    ly_json_put_integer(out, "agreeing", (int64_t)ask->agreeing);
    ly_json_write_key(out, ly_span_of("held"));
    ly_buffer_puts(out, ask->orders == 1 ? "null" : ask->agreeing == ask->orders ? "true" : "false");
    ly_buffer_putc(out, '}');
}

static void put_answer(const ly_report *report, const ly_inquiry *inquiry, ly_buffer *out) {
    ly_json_write_key(out, inquiry->item->question->id);
    ly_buffer_putc(out, '{');
    ly_response_put_answer(out, &inquiry->best->answer);
    if (inquiry->scans) {
        put_window(out, inquiry);
    }
    if (report->methods->stability.enabled && inquiry->item->way != &ly_way_taught) {
        put_stability(out, inquiry->best);
    }
    ly_response_put_abstention(out, &inquiry->best->answer, &report->request->thresholds);
    ly_buffer_putc(out, '}');
}

/* ---- Narrowing ---- */

static void put_labels(ly_buffer *out, const ly_question *shown) {
    ly_json_open_member(out, "labels", '[');
    for (size_t i = 0; i < shown->option_count; i++) {
        ly_json_write_comma(out);
        ly_json_write(out, &shown->options[i].label);
    }
    ly_buffer_putc(out, ']');
}

static void put_tournament(ly_buffer *out, const ly_ask *ask) {
    ly_json_put_integer(out, "n", (int64_t)ask->item->question->option_count);
    ly_json_put_integer(out, "rounds", (int64_t)ask->rounds);
}

static void put_shortlist(ly_buffer *out, const ly_ask *ask) {
    enum { DECIMALS = 6 };
    ly_json_write_key(out, ly_span_of("scores"));
    ly_buffer_puts(out, ask->cosines ? "[" : "null");
    for (size_t i = 0; ask->cosines && i < ask->label_count; i++) {
        ly_json_write_comma(out);
        ly_json_write_double(out, ly_json_round(ask->cosines[i], DECIMALS));
    }
    ly_buffer_puts(out, ask->cosines ? "]" : "");
    ly_json_put_integer(out, "k", (int64_t)ask->item->panel->methods->many_options.k);
    ly_json_put_integer(out, "n", (int64_t)ask->item->question->option_count);
    ly_json_put_bool(out, "passthrough", !ask->cosines);
}

/* A method that was asked for by name reports every choice; "auto" reports those that it narrowed. */
static void put_narrowing(const ly_report *report, const ly_inquiry *inquiries, const ly_way *way,
                          ly_buffer *out) {
    const bool is_tournament = way == &ly_way_tournament;
    const bool is_named =
        report->methods->many_options.method == (is_tournament ? LY_TOURNAMENT : LY_SHORTLIST);
    const size_t before = out->bytes;
    bool has_any = false;
    ly_json_open_member(out, is_tournament ? "tournament" : "shortlist", '{');
    for (size_t i = 0; i < report->request->question_count; i++) {
        const ly_ask *ask = inquiries[i].best;
        if (ask->item->way == way || (is_named && ask->item->question->type == LY_CHOICE)) {
            has_any = true;
            ly_json_write_key(out, ask->item->question->id);
            ly_buffer_putc(out, '{');
            put_labels(out, ask->prefix->question);
            (is_tournament ? put_tournament : put_shortlist)(out, ask);
            ly_buffer_putc(out, '}');
        }
    }
    ly_buffer_putc(out, '}');
    if (!is_named && !has_any) {
        ly_buffer_truncate(out, before);
    }
}

/* ---- A result ---- */

static void count(ly_report *report, size_t state, const ly_inquiry *inquiry) {
    const ly_ask *ask = inquiry->best;
    ly_usage *usage = &report->usage;
    usage->input_tokens += inquiry->input_tokens;
    usage->embedder_tokens += inquiry->embedder_tokens;
    usage->state_tokens = inquiry->document->body.tokens.count;
    if (report->methods->long_input.method == LY_SCAN) {
        usage->windows = ly_max(usage->windows, inquiry->windows);
    }
    ly_usage_add(usage, inquiry->item->prefix.first_twin ? &inquiry->item->prefix : ask->prefix,
                 ask->dropped);
    ly_losses_add(&report->losses, state, &inquiry->document->body, inquiry->item->question, ask->dropped);
}

static void put_rows(const ly_report *report, const ly_inquiry *inquiries, ly_buffer *out) {
    ly_json_open_member(out, "rows", '[');
    for (size_t i = 0; i < report->request->question_count; i++) {
        if (inquiries[i].best->rows.bytes > 0) {
            ly_json_write_comma(out);
            ly_buffer_append(out, inquiries[i].best->rows.data, inquiries[i].best->rows.bytes);
        }
    }
    ly_buffer_putc(out, ']');
}

void ly_report_put_state(ly_report *report, size_t state, const ly_inquiry *inquiries, ly_buffer *out) {
    ly_json_put_string(out, "model", LY_RESPONSE_MODEL);
    ly_json_open_member(out, "answers", '{');
    for (size_t i = 0; i < report->request->question_count; i++) {
        put_answer(report, &inquiries[i], out);
        count(report, state, &inquiries[i]);
    }
    ly_buffer_putc(out, '}');
    ly_json_open_member(out, "usage", '{');
    ly_response_put_usage(out, &report->usage);
    ly_buffer_putc(out, '}');
    put_narrowing(report, inquiries, &ly_way_tournament, out);
    put_narrowing(report, inquiries, &ly_way_shortlist, out);
    if (report->with_rows) {
        put_rows(report, inquiries, out);
    }
    if (report->usage.windows > 1 && report->scanned++ == 0) {
        report->first_scanned = state;
        report->first_tokens = report->usage.state_tokens;
        report->first_windows = report->usage.windows;
    }
    report->input_tokens += report->usage.input_tokens;
    report->embedder_tokens += report->usage.embedder_tokens;
    ly_usage_clear(&report->usage);
}

void ly_report_put_total(const ly_report *report, ly_buffer *out) {
    ly_json_open_member(out, "total_usage", '{');
    ly_response_put_token_counts(out, report->input_tokens);
    if (report->embedder_tokens > 0) {
        ly_json_put_integer(out, "embedder_tokens", (int64_t)report->embedder_tokens);
    }
    ly_buffer_putc(out, '}');
}

void ly_report_warn(const ly_report *report, ly_warnings *warnings) {
    ly_losses_warn(&report->losses, report->request, warnings);
    if (report->scanned > 0 && report->request->is_batch) {
        ly_warn(warnings, "%zu of the %zu states %s scanned in windows, starting with states[%zu]",
                report->scanned, report->request->state_count, report->scanned == 1 ? "was" : "were",
                report->first_scanned);
    } else if (report->scanned > 0) {
        ly_warn(warnings, "the state has %zu tokens, so it was scanned in %zu windows", report->first_tokens,
                report->first_windows);
    }
}

void ly_report_free(ly_report *report) {
    ly_usage_free(&report->usage);
}
