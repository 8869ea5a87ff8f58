/* Writing the parts of a response. */
#include "decision/response.h"

enum { DECIMALS = 4 };

void ly_response_put_gathered(ly_buffer *out, const char *key, char bracket, const ly_buffer *items) {
    ly_json_open_member(out, key, bracket);
    ly_buffer_append(out, items->data, items->bytes);
    ly_buffer_putc(out, bracket == '[' ? ']' : '}');
    out->failed |= items->failed;
}

/* ---- Answers ---- */

double ly_response_round(double number) {
    return ly_json_round(number, DECIMALS);
}

static void put_rounded(ly_buffer *out, const char *key, double number) {
    ly_json_put_double(out, key, ly_response_round(number));
}

static void put_legend(ly_buffer *out, const ly_question *question) {
    ly_json_open_member(out, "legend", '{');
    for (size_t i = 0; i < question->option_count; i++) {
        ly_json_write_key(out, question->options[i].key);
        ly_json_write(out, &question->options[i].label);
    }
    ly_buffer_putc(out, '}');
}

static void put_probabilities(ly_buffer *out, const ly_answer *answer) {
    ly_json_open_member(out, "probabilities", '{');
    for (size_t i = 0; i < answer->question->option_count; i++) {
        ly_json_write_key(out, answer->question->options[i].key);
        ly_json_write_double(out, ly_response_round(answer->probabilities[i]));
    }
    ly_buffer_putc(out, '}');
}

/* The rounded value decides abstention too, so that a reader of the response would decide the same. */
static double answer_confidence(const ly_answer *answer) {
    const double top = answer->probabilities[ly_answer_best(answer)];
    return ly_response_round(answer->vetting.is_binned ? answer->vetting.binned : top);
}

void ly_response_put_answer(ly_buffer *out, const ly_answer *answer) {
    const ly_question *question = answer->question;
    size_t best = ly_answer_best(answer);
    ly_json_put_string(out, "type", ly_question_type_name(question->type));
    if (question->type == LY_CHOICE) {
        ly_json_put_value(out, "choice", &question->options[best].label);
        put_probabilities(out, answer);
    } else if (question->type == LY_SCORE) {
        put_rounded(out, "score", ly_answer_score(answer));
        put_legend(out, question);
        put_probabilities(out, answer);
    } else {
        put_rounded(out, "noul", answer->probabilities[1]);
    }
    put_rounded(out, "confidence", ly_answer_confidence(answer));
    ly_json_put_double(out, "answer_confidence", answer_confidence(answer));
    ly_json_open_member(out, "action", '{');
    put_rounded(out, "act_probability", answer->act_probability);
    ly_buffer_putc(out, '}');
}

static double threshold_of(const ly_answer *answer, const ly_thresholds *thresholds) {
    const ly_vetting *vetting = &answer->vetting;
    return thresholds->enabled      ? thresholds->of_bucket[answer->bucket]
           : vetting->has_threshold ? vetting->threshold
                                    : 0;
}

bool ly_response_abstains(const ly_answer *answer, const ly_thresholds *thresholds) {
    return answer->vetting.unfamiliar || answer->vetting.recall ||
           (answer->vetting.unreachable && !thresholds->enabled) ||
           answer_confidence(answer) < threshold_of(answer, thresholds);
}

void ly_response_put_abstention(ly_buffer *out, const ly_answer *answer, const ly_thresholds *thresholds) {
    if (!thresholds->enabled && !answer->vetting.has_threshold && !answer->vetting.unfamiliar &&
        !answer->vetting.recall) {
        return;
    }
    bool low = ly_response_abstains(answer, thresholds);
    if (low) {
        ly_json_put_bool(out, "low_confidence", true);
    }
    ly_json_put_string(out, "abstention", low ? "abstained" : "passed");
    ly_json_put_double(out, "abstention_threshold", threshold_of(answer, thresholds));
    if (answer->vetting.unfamiliar) {
        ly_json_put_bool(out, "unfamiliar", true);
    }
    if (answer->vetting.recall) {
        ly_json_put_bool(out, "recall_guard", true);
    }
}

/* ---- Rows ---- */

static void write_words(ly_buffer *out, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ly_json_write_comma(out);
        ly_json_write_integer(out, words[i]);
    }
}

void ly_response_put_row(ly_buffer *out, const ly_question *question, const ly_row *row,
                         const float *logits) {
    ly_json_put_bytes(out, "question", question->id);
    ly_json_open_member(out, "ids", '[');
    for (size_t i = 0; i < LY_ROW_PIECES; i++) {
        write_words(out, row->pieces[i].ids, row->pieces[i].count);
    }
    ly_buffer_putc(out, ']');
    ly_json_open_member(out, "markers", '[');
    write_words(out, row->wanted + 1, question->option_count);
    ly_buffer_putc(out, ']');
    ly_json_open_member(out, "logits", '[');
    for (size_t slot = 0; slot < question->option_count; slot++) {
        ly_json_write_comma(out);
        ly_json_write_double(out, logits[slot]);
    }
    ly_buffer_putc(out, ']');
}

/* ---- Usage ---- */

static void gather_collapsed_options(ly_buffer *out, const ly_prefix *prefix) {
    ly_json_write_key(out, prefix->question->id);
    ly_buffer_putc(out, '{');
    ly_json_put_integer(out, "total", (int64_t)prefix->question->option_count);
    ly_json_put_integer(out, "distinct", (int64_t)prefix->distinct_options);
    ly_json_write_key(out, ly_span_of("tokens_per_option"));
    if (prefix->option_cap > 0) {
        ly_json_write_integer(out, (int64_t)prefix->option_cap);
    } else {
        ly_buffer_puts(out, "null");
    }
    ly_buffer_putc(out, '}');
}

void ly_usage_add(ly_usage *usage, const ly_prefix *prefix, size_t dropped) {
    usage->state_tokens_dropped = ly_max(usage->state_tokens_dropped, dropped);
    if (dropped > 0) {
        ly_json_write_comma(&usage->truncated);
        ly_json_write_string(&usage->truncated, prefix->question->id);
    }
    if (prefix->distinct_options < prefix->question->option_count) {
        gather_collapsed_options(&usage->options, prefix);
    }
}

void ly_usage_clear(ly_usage *usage) {
    *usage = (ly_usage){.truncated = usage->truncated, .options = usage->options};
    ly_buffer_truncate(&usage->truncated, 0);
    ly_buffer_truncate(&usage->options, 0);
}

void ly_usage_free(ly_usage *usage) {
    ly_buffer_free(&usage->truncated);
    ly_buffer_free(&usage->options);
}

void ly_response_put_token_counts(ly_buffer *out, size_t input_tokens) {
    ly_json_put_integer(out, "input_tokens", (int64_t)input_tokens);
    ly_json_put_integer(out, "output_tokens", 0);
}

void ly_response_put_usage(ly_buffer *out, const ly_usage *usage) {
    ly_response_put_token_counts(out, usage->input_tokens);
    if (usage->input_tokens == 0 && usage->embedder_tokens == 0) {
        return;
    }
    ly_json_put_integer(out, "state_tokens", (int64_t)usage->state_tokens);
    ly_json_put_integer(out, "state_tokens_dropped", (int64_t)usage->state_tokens_dropped);
    ly_json_put_bool(out, "truncated", usage->state_tokens_dropped > 0);
    ly_response_put_gathered(out, "truncated_questions", '[', &usage->truncated);
    if (usage->options.bytes > 0 || usage->options.failed) {
        ly_response_put_gathered(out, "options", '{', &usage->options);
    }
    if (usage->windows > 0) {
        ly_json_put_integer(out, "windows", (int64_t)usage->windows);
    }
    if (usage->embedder_tokens > 0) {
        ly_json_put_integer(out, "embedder_tokens", (int64_t)usage->embedder_tokens);
    }
}
