/* OpenAI's Decisions, as requests of Jev's shape. A question's id there is its position. */
#include "server/exchange.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/distinct.h"
#include "server/limits.h"

typedef struct place {
    char text[96];
} place;

static place place_in(const char *parent, size_t index, const char *member) {
    place path;
    snprintf(path.text, sizeof path.text, "%.48s[%zu]%s", parent, index, member);
    return path;
}

/* ---- Text ---- */

static layac_status append_part(ly_buffer *text, const ly_json *part, const char *path) {
    const ly_json *type = ly_json_get(part, "type");
    if (ly_json_is_text(type, "input_image") || ly_json_is_text(type, "input_file") ||
        ly_json_is_text(type, "input_audio")) {
        return server_refuse_as("unsupported", "%s: the models read only text; describe it instead", path);
    }
    bool is_json = ly_json_is_text(type, "input_json");
    const char *key = is_json                                ? "data"
                      : ly_json_is_text(type, "refusal")     ? "refusal"
                      : ly_json_is_text(type, "input_text")  ? "text"
                      : ly_json_is_text(type, "output_text") ? "text"
                                                             : NULL;
    if (!key) {
        return server_refuse("%s.type: give input_text, output_text, input_json or refusal", path);
    }
    const ly_json *value = ly_json_get(part, key);
    if (ly_json_is(value, LY_JSON_STRING)) {
        ly_buffer_append(text, value->text.data, value->text.bytes);
    } else if (value && is_json) {
        ly_json_write(text, value);
    } else {
        return server_refuse("%s.%s: is %s; give the text there", path, key, ly_json_type_name(value));
    }
    return LAYAC_OK;
}

/* A string, or parts, as one JSON string. */
static layac_status write_text(ly_buffer *out, const ly_json *value, const char *path) {
    if (ly_json_is(value, LY_JSON_STRING)) {
        ly_json_write(out, value);
        return LAYAC_OK;
    }
    if (!ly_json_is(value, LY_JSON_LIST)) {
        return server_refuse("%s: is %s; give a string or a list of parts", path, ly_json_type_name(value));
    }
    ly_buffer text = {0};
    layac_status status = LAYAC_OK;
    for (size_t i = 0; status == LAYAC_OK && i < value->count; i++) {
        ly_buffer_puts(&text, i > 0 ? "\n" : "");
        status = append_part(&text, &value->items[i], place_in(path, i, "").text);
    }
    ly_json_write_string(out, ly_buffer_span(&text));
    out->failed |= text.failed;
    ly_buffer_free(&text);
    return status;
}

/* ---- Input ---- */

static bool is_message(const ly_json *item) {
    const ly_json *type = ly_json_get(item, "type");
    return (ly_json_is_unset(type) || ly_json_is_text(type, "message")) &&
           ly_json_is(ly_json_get(item, "role"), LY_JSON_STRING);
}

static layac_status write_item(ly_buffer *out, const ly_json *item, size_t index) {
    const ly_json *type = ly_json_get(item, "type");
    if (ly_json_is_text(type, "function_call") || ly_json_is_text(type, "custom_tool_call")) {
        ly_json_write(out, item);
        return LAYAC_OK;
    }
    ly_buffer_putc(out, '{');
    if (is_message(item)) {
        ly_json_copy_member(out, item, "role");
        ly_json_write_key(out, ly_span_of("content"));
        LY_TRY(write_text(out, ly_json_get(item, "content"), place_in("input", index, ".content").text));
    } else if (ly_json_is_text(type, "function_call_output") ||
               ly_json_is_text(type, "custom_tool_call_output")) {
        for (const ly_json_member *each = item->members; each < item->members + item->count; each++) {
            ly_json_write_key(out, each->key);
            if (ly_span_is(each->key, "output")) {
                LY_TRY(write_text(out, &each->value, place_in("input", index, ".output").text));
            } else {
                ly_json_write(out, &each->value);
            }
        }
    } else {
        return server_refuse("input[%zu]: give a message with a role, a tool call, or a tool's output",
                             index);
    }
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}

static layac_status write_state(ly_buffer *out, const ly_json *input) {
    if (ly_json_is(input, LY_JSON_STRING)) {
        ly_json_write(out, input);
        return LAYAC_OK;
    }
    if (!ly_json_is(input, LY_JSON_LIST) || input->count == 0) {
        return server_refuse_as(ly_json_is_unset(input) ? "missing_field" : "invalid_request",
                                "input: give a string, or a list of one or more messages");
    }
    if (input->count == 1 && is_message(input->items) &&
        ly_json_is_text(ly_json_get(input->items, "role"), "user")) {
        return write_text(out, ly_json_get(input->items, "content"), "input[0].content");
    }
    ly_buffer_putc(out, '[');
    for (size_t i = 0; i < input->count; i++) {
        ly_json_write_comma(out);
        LY_TRY(write_item(out, &input->items[i], i));
    }
    ly_buffer_putc(out, ']');
    return LAYAC_OK;
}

/* ---- Questions ---- */

static layac_status check_options(const ly_json *list, const char *path, size_t least, size_t most) {
    if (!ly_json_is(list, LY_JSON_LIST) || list->count < least || list->count > most) {
        return server_refuse_as(ly_json_is(list, LY_JSON_LIST) && list->count > most ? "too_many"
                                                                                     : "invalid_request",
                                "%s: give a list of %zu to %zu", path, least, most);
    }
    for (size_t i = 0; i < list->count; i++) {
        const ly_json *description = ly_json_get(&list->items[i], "description");
        if (!ly_json_is_unset(description) && description->type != LY_JSON_STRING) {
            return server_refuse("%s[%zu].description: give a string, or leave it out", path, i);
        }
    }
    return LAYAC_OK;
}

/* true and "true" are different values. Where both occur, the model sees the string in quotes. */
static ly_span label_of(const ly_json *value, const bool has_boolean[2]) {
    static const char *const words[2][2] = {{"false", "\"false\""}, {"true", "\"true\""}};
    for (int truth = 0; truth < 2; truth++) {
        if (value->type == LY_JSON_BOOL ? value->boolean == truth
                                        : ly_span_is(value->text, words[truth][0])) {
            return ly_span_of(words[truth][value->type != LY_JSON_BOOL && has_boolean[truth]]);
        }
    }
    return value->text;
}

static layac_status write_choices(ly_buffer *out, const ly_json *choices, const char *path) {
    LY_TRY(check_options(choices, path, 2, SERVER_OPTIONS_MAX));
    bool has_boolean[2] = {false, false};
    for (size_t i = 0; i < choices->count; i++) {
        const ly_json *value = ly_json_get(&choices->items[i], "value");
        if (ly_json_is(value, LY_JSON_BOOL)) {
            has_boolean[value->boolean] = true;
        } else if (!ly_json_is(value, LY_JSON_STRING)) {
            return server_refuse("%s[%zu].value: is %s; give a string or a boolean", path, i,
                                 ly_json_type_name(value));
        }
    }
    ly_span labels[SERVER_OPTIONS_MAX];
    size_t first[SERVER_OPTIONS_MAX];
    for (size_t i = 0; i < choices->count; i++) {
        labels[i] = label_of(ly_json_get(&choices->items[i], "value"), has_boolean);
    }
    LY_TRY(ly_distinct_find(labels, sizeof *labels, choices->count, first));
    ly_json_open_member(out, "criteria", '{');
    for (size_t i = 0; i < choices->count; i++) {
        if (first[i] != i) {
            return server_refuse("%s[%zu].value: repeats that of choices[%zu]; remove one", path, i,
                                 first[i]);
        }
        const ly_json *description = ly_json_get(&choices->items[i], "description");
        ly_json_write_key(out, labels[i]);
        ly_json_write(out, description);
    }
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}

static layac_status write_levels(ly_buffer *out, const ly_json *levels, const char *path) {
    LY_TRY(check_options(levels, path, 1, SERVER_LEVELS_MAX));
    ly_json_open_member(out, "criteria", '[');
    for (size_t i = 0; i < levels->count; i++) {
        const ly_json *label = ly_json_get(&levels->items[i], "label");
        const ly_json *description = ly_json_get(&levels->items[i], "description");
        if (!ly_json_is(label, LY_JSON_STRING)) {
            return server_refuse("%s[%zu].label: is %s; give a string", path, i, ly_json_type_name(label));
        }
        ly_buffer text = {0};
        ly_buffer_append(&text, label->text.data, label->text.bytes);
        if (!ly_json_is_unset(description) && description->text.bytes > 0) {
            ly_buffer_puts(&text, ": ");
            ly_buffer_append(&text, description->text.data, description->text.bytes);
        }
        ly_json_write_comma(out);
        ly_json_write_string(out, ly_buffer_span(&text));
        out->failed |= text.failed;
        ly_buffer_free(&text);
    }
    ly_buffer_putc(out, ']');
    return LAYAC_OK;
}

static layac_status put_question(ly_buffer *out, const ly_json *question, size_t index) {
    const ly_json *type = ly_json_get(question, "type");
    const ly_json *name = ly_json_get(question, "name");
    const ly_json *instructions = ly_json_get(question, "instructions");
    bool is_predicate = ly_json_is_text(type, "predicate");
    bool is_choice = ly_json_is_text(type, "choice");
    if (!is_predicate && !is_choice && !ly_json_is_text(type, "score")) {
        return server_refuse_as(type ? "unknown_type" : "invalid_request",
                                "questions[%zu].type: give \"predicate\", \"choice\" or \"score\"", index);
    }
    if (!ly_json_is_unset(name) && name->type != LY_JSON_STRING) {
        return server_refuse("questions[%zu].name: give a string, or leave it out", index);
    }
    ly_buffer_printf(out, "%s\"%zu\": {", index > 0 ? ", " : "", index);
    ly_json_put_string(out, "type", is_predicate ? "noul" : is_choice ? "choice" : "score");
    if (is_predicate || !ly_json_is_unset(instructions)) {
        ly_json_write_key(out, ly_span_of("instructions"));
        LY_TRY(write_text(out, instructions, place_in("questions", index, ".instructions").text));
    }
    if (is_choice) {
        LY_TRY(write_choices(out, ly_json_get(question, "choices"),
                             place_in("questions", index, ".choices").text));
    } else if (!is_predicate) {
        LY_TRY(
            write_levels(out, ly_json_get(question, "levels"), place_in("questions", index, ".levels").text));
    }
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}

/* Whoever sends one of these expects it to change the answer. */
static layac_status refuse_settings(const ly_json *sent) {
    static const char *const settings[] = {"long_input", "max_len", "head_max_len",
                                           "clean_mail", "schema",  "preset"};
    for (size_t i = 0; i < LY_COUNT(settings); i++) {
        if (!ly_json_is_unset(ly_json_get(sent, settings[i]))) {
            return server_refuse_as("unsupported", "%s: is not offered here; remove it, or use /v1/systemone",
                                    settings[i]);
        }
    }
    return LAYAC_OK;
}

static layac_status write_body(ly_buffer *out, const ly_json *sent) {
    static const char *const controls[] = {"model", "min_confidence", "lang", "many_options", "stability"};
    const ly_json *questions = ly_json_get(sent, "questions");
    LY_TRY(refuse_settings(sent));
    ly_buffer_puts(out, "{\"state\": ");
    LY_TRY(write_state(out, ly_json_get(sent, "input")));
    if (ly_json_is_unset(questions)) {
        return server_refuse_as("missing_field", "questions: is missing; give a list of questions");
    }
    LY_TRY(check_options(questions, "questions", 1, SERVER_DECISIONS_MAX));
    ly_json_open_member(out, "questions", '{');
    for (size_t i = 0; i < questions->count; i++) {
        LY_TRY(put_question(out, &questions->items[i], i));
    }
    ly_buffer_putc(out, '}');
    for (size_t i = 0; i < LY_COUNT(controls); i++) {
        ly_json_copy_member(out, sent, controls[i]);
    }
    ly_buffer_putc(out, '}');
    return ly_buffer_status(out);
}

layac_status server_decisions_read(server_exchange *exchange) {
    ly_buffer text = {0};
    layac_status status = write_body(&text, exchange->sent);
    if (status == LAYAC_OK) {
        status = ly_json_parse(&exchange->arena, ly_buffer_span(&text), &exchange->body);
    }
    ly_buffer_free(&text);
    return status;
}

/* ---- The response ---- */

const char *server_exchange_question_name(const server_exchange *exchange, ly_span id) {
    if (exchange->dialect != SERVER_OPENAI) {
        return id.data;
    }
    const ly_json *question = &ly_json_get(exchange->sent, "questions")->items[strtoul(id.data, NULL, 10)];
    const ly_json *name = ly_json_get(question, "name");
    return ly_json_is_unset(name) ? id.data : name->text.data;
}

static void put_probabilities(ly_buffer *out, const ly_json *probabilities, const ly_json *options,
                              bool is_choice) {
    ly_json_open_member(out, "probabilities", '[');
    for (size_t i = 0; i < options->count; i++) {
        ly_json_write_comma(out);
        ly_buffer_putc(out, '{');
        if (!is_choice) {
            ly_json_put_integer(out, "value", (int64_t)i);
        }
        ly_json_copy_member(out, &options->items[i], is_choice ? "value" : "label");
        ly_json_put_value(out, "probability", &probabilities->members[i].value);
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, ']');
}

/* Answers and probabilities come in the order of the questions and options. */
static void put_answer(ly_buffer *out, const ly_json *answer, const ly_json *question) {
    const ly_json *name = ly_json_get(question, "name");
    const ly_json *probabilities = ly_json_get(answer, "probabilities");
    const ly_json *choice = ly_json_get(answer, "choice");
    ly_json_copy_member(out, question, "type");
    ly_json_write_key(out, ly_span_of("name"));
    ly_json_write(out, name);
    if (ly_json_get(answer, "noul")) {
        ly_json_put_value(out, "probability", ly_json_get(answer, "noul"));
        return;
    }
    const ly_json *options = ly_json_get(question, choice ? "choices" : "levels");
    for (size_t i = 0; choice && i < options->count; i++) {
        if (ly_span_equal(probabilities->members[i].key, choice->text)) {
            ly_json_put_value(out, "choice", ly_json_get(&options->items[i], "value"));
        }
    }
    ly_json_copy_member(out, answer, "score");
    ly_json_put_double(out, "confidence", server_jev_confidence(answer));
    put_probabilities(out, probabilities, options, choice != NULL);
}

static void put_usage(ly_buffer *out, const ly_json *usage) {
    const int64_t input = ly_json_get_integer(usage, "input_tokens");
    const int64_t output = ly_json_get_integer(usage, "output_tokens");
    ly_json_open_member(out, "usage", '{');
    ly_json_put_integer(out, "input_tokens", input);
    ly_buffer_puts(out, ", \"input_tokens_details\": {\"cached_tokens\": 0, \"cache_write_tokens\": 0}");
    ly_json_put_integer(out, "output_tokens", output);
    ly_buffer_puts(out, ", \"output_tokens_details\": {\"reasoning_tokens\": 0}");
    ly_json_put_integer(out, "total_tokens", (int64_t)((uint64_t)input + (uint64_t)output));
    ly_buffer_putc(out, '}');
}

void server_decisions_write(const server_exchange *exchange, const ly_json *response, const layac_job *job,
                            ly_buffer *out) {
    static const char *const extras[] = {"abstention", "source", "needs_review", "fallback_error"};
    const ly_json *questions = ly_json_get(exchange->sent, "questions");
    const ly_json *answers = ly_json_get(response, "answers");
    ly_buffer_putc(out, '{');
    ly_json_copy_member(out, response, "model");
    ly_json_open_member(out, "answers", '[');
    for (size_t i = 0; i < questions->count; i++) {
        ly_json_write_comma(out);
        ly_buffer_putc(out, '{');
        put_answer(out, &answers->members[i].value, &questions->items[i]);
        for (size_t j = 0; j < LY_COUNT(extras); j++) {
            ly_json_copy_member(out, &answers->members[i].value, extras[j]);
        }
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, ']');
    put_usage(out, ly_json_get(response, "usage"));
    if (!exchange->strict) {
        server_put_remarks(exchange, job, out);
    }
    ly_buffer_putc(out, '}');
}
