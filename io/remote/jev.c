/* Jev's protocol: nearly our own, but labels are the keys of an object, and answers may be missing. */
#include <math.h>

#include "remote/exchange.h"

static void write_question(const ly_remote_question *question, ly_buffer *out) {
    ly_buffer_putc(out, '{');
    for (size_t i = 0; i < question->body->count; i++) {
        const ly_json_member *member = &question->body->members[i];
        ly_json_write_key(out, member->key);
        if (question->type != LY_REMOTE_CHOICE || !ly_span_is(member->key, "criteria") ||
            member->value.type != LY_JSON_LIST) {
            ly_json_write(out, &member->value);
            continue;
        }
        ly_buffer_putc(out, '{');
        for (size_t j = 0; j < question->option_count; j++) {
            ly_json_write_key(out, question->options[j].key);
            ly_buffer_puts(out, "null");
        }
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, '}');
}

void ly_jev_write(const ly_exchange *exchange, const char *model, ly_buffer *out) {
    ly_buffer_putc(out, '{');
    if (model) {
        ly_json_put_string(out, "model", model);
    }
    ly_json_write_key(out, ly_span_of("state"));
    ly_json_write(out, exchange->state);
    ly_buffer_puts(out, ", \"questions\": {");
    for (size_t i = 0; i < exchange->question_count; i++) {
        ly_json_write_key(out, exchange->questions[i].id);
        write_question(&exchange->questions[i], out);
    }
    ly_buffer_puts(out, "}}");
}

/* Sets `chosen` to the first likeliest option. One that the service leaves out has no chance. */
static bool read_probabilities(ly_remote_question *question, const ly_json *answer) {
    ly_remote_option *options = question->options;
    if (question->type == LY_REMOTE_NOUL) {
        bool valid = ly_json_to_fraction(ly_json_get(answer, "noul"), &options[1].probability);
        options[0].probability = 1 - options[1].probability;
        question->chosen = options[1].probability >= 0.5;
        return valid;
    }
    const ly_json *probabilities = ly_json_get(answer, "probabilities");
    double sum = 0;
    for (size_t i = 0; i < question->option_count; i++) {
        const ly_json *value = ly_json_find(probabilities, options[i].key, i);
        if (value && !ly_json_to_fraction(value, &options[i].probability)) {
            return false;
        }
        sum += options[i].probability;
        question->chosen =
            options[i].probability > options[question->chosen].probability ? i : question->chosen;
    }
    /* A service may round each to two decimals. */
    return fabs(sum - 1) <= fmin(0.5, 0.01 + 0.005 * (double)question->option_count);
}

layac_status ly_jev_read(ly_exchange *exchange, const ly_json *reply) {
    for (size_t i = 0; i < exchange->question_count; i++) {
        ly_remote_question *question = &exchange->questions[i];
        const ly_json *answer = ly_json_find(ly_json_get(reply, "answers"), question->id, i);
        if (!ly_json_is(answer, LY_JSON_OBJECT)) {
            return ly_fail_reply("\"%.80s\" has no answer", question->id.data);
        }
        if (!read_probabilities(question, answer)) {
            return ly_fail_reply("the answer to \"%.80s\" has no probabilities of its options that sum to 1",
                                 question->id.data);
        }
        if (question->type == LY_REMOTE_CHOICE) {
            LY_TRY(ly_exchange_choose_value(question, ly_json_get(answer, "choice")));
        }
    }
    exchange->model = ly_json_get(reply, "model");
    exchange->input_tokens = ly_json_get(ly_json_get(reply, "usage"), "input_tokens");
    exchange->output_tokens = ly_json_get(ly_json_get(reply, "usage"), "output_tokens");
    return LAYAC_OK;
}
