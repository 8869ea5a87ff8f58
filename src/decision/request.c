/* Checking a request. */
#include "decision/request.h"

#include "base/error.h"
#include "decision/limits.h"

#define refuse_as(code, ...) ly_fail_as(LAYAC_ERROR_REQUEST, code, __VA_ARGS__)
#define refuse(...) ly_fail(LAYAC_ERROR_REQUEST, __VA_ARGS__)

static layac_status read_states(ly_request *request) {
    const ly_json *state = ly_json_get(request->root, "state");
    const ly_json *states = ly_json_get(request->root, "states");
    if (ly_json_is_unset(states)) {
        request->states = state;
        request->state_count = 1;
        return ly_json_is_unset(state)
                   ? refuse_as("missing_field", "state: is %s; give the text or JSON value to ask about",
                               ly_json_type_name(state))
                   : LAYAC_OK;
    }
    if (!ly_json_is_unset(state)) {
        return refuse("states: the request also has \"state\"; give only one of them");
    }
    if (states->type != LY_JSON_LIST) {
        return refuse("states: is %s; give a list, or put a single one in \"state\"",
                      ly_json_type_name(states));
    }
    if (states->count > LY_STATES_MOST) {
        return refuse_as("too_many", "states: has %zu, and the limit is %d; send several requests",
                         states->count, LY_STATES_MOST);
    }
    for (size_t i = 0; i < states->count; i++) {
        if (states->items[i].type == LY_JSON_NULL) {
            return refuse_as("missing_field", "states[%zu]: is null; remove it, or give \"\"", i);
        }
    }
    request->states = states->items;
    request->state_count = states->count;
    request->is_batch = true;
    return LAYAC_OK;
}

static layac_status read_questions(ly_arena *arena, ly_warnings *warnings, ly_request *request) {
    const ly_json *object = ly_json_get(request->root, "questions");
    if (!ly_json_is(object, LY_JSON_OBJECT)) {
        return refuse_as(ly_json_is_unset(object) ? "missing_field" : NULL,
                         "questions: is %s; give an object of id to question", ly_json_type_name(object));
    }
    if (object->count > LY_QUESTIONS_MOST) {
        return refuse_as("too_many", "questions: has %zu, and the limit is %d; send several requests",
                         object->count, LY_QUESTIONS_MOST);
    }
    ly_question *questions = ly_arena_alloc(arena, object->count, sizeof *questions);
    if (!questions) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < object->count; i++) {
        LY_TRY(ly_question_read(arena, &object->members[i], warnings, &questions[i]));
    }
    request->questions = questions;
    request->question_count = object->count;
    return LAYAC_OK;
}

static layac_status read_token_count(const ly_json *root, const char *key, size_t *count) {
    const ly_json *value = ly_json_get(root, key);
    if (ly_json_is_unset(value)) {
        return LAYAC_OK;
    }
    if (value->type != LY_JSON_INTEGER) {
        return refuse("%s: is %s; give a number of tokens as an integer", key, ly_json_type_name(value));
    }
    double number = 0;
    ly_json_to_double(value, &number);
    if (number < 1) {
        return refuse("%s: is below 1; give a number of tokens, or leave it out", key);
    }
    *count = number < INT32_MAX ? (size_t)number : INT32_MAX; /* Any larger budget acts the same. */
    return LAYAC_OK;
}

static layac_status check_threshold_member(const ly_json_member *member) {
    if (ly_bucket_named(member->key) == LY_BUCKETS && !ly_span_is(member->key, "default")) {
        return refuse(
            "min_confidence: has the key %s; give \"default\", or a type and one of the sizes 2, 3-5, "
            "6-10 and 11+, as in \"choice:3-5\"",
            ly_quote(member->key).text);
    }
    double threshold = 0;
    if (!ly_json_to_fraction(&member->value, &threshold)) {
        return refuse("min_confidence[%s]: give a number from 0 to 1", ly_quote(member->key).text);
    }
    return LAYAC_OK;
}

static layac_status read_thresholds(const ly_json *value, ly_thresholds *thresholds) {
    if (ly_json_is_unset(value)) {
        return LAYAC_OK;
    }
    double usual = 0;
    if (value->type == LY_JSON_OBJECT && value->count > 0) {
        for (size_t i = 0; i < value->count; i++) {
            LY_TRY(check_threshold_member(&value->members[i]));
        }
        ly_json_to_double(ly_json_get(value, "default"), &usual);
    } else if (!ly_json_to_fraction(value, &usual)) {
        return refuse("min_confidence: give a number from 0 to 1, or an object of such numbers, as in "
                      "{\"default\": 0.6, \"noul:2\": 0.8}");
    }
    thresholds->enabled = true;
    for (size_t bucket = 0; bucket < LY_BUCKETS; bucket++) {
        thresholds->of_bucket[bucket] = usual;
        ly_json_to_double(ly_json_get(value, ly_bucket_name(bucket)), &thresholds->of_bucket[bucket]);
    }
    return LAYAC_OK;
}

/* Counts what a response repeats for each state: its frame, the ids, the labels and the levels. */
static layac_status check_response_size(const ly_request *request) {
    enum { STATE_BYTES = 200, ANSWER_BYTES = 130, OPTION_BYTES = 12 };
    uint64_t bytes = STATE_BYTES;
    for (size_t i = 0; i < request->question_count; i++) {
        const ly_question *question = &request->questions[i];
        bytes += ANSWER_BYTES + question->id.bytes;
        for (size_t j = 0; j < question->option_count; j++) {
            const ly_option *option = &question->options[j];
            bytes += OPTION_BYTES + (question->type == LY_SCORE ? option->text.bytes : option->key.bytes);
        }
    }
    if (bytes * request->state_count > LY_RESPONSE_BYTES_MOST) {
        return refuse_as(
            "too_many",
            "states: the response would pass the limit of %d MiB; with these questions, send at most "
            "%zu states in a request",
            LY_RESPONSE_BYTES_MOST >> 20, (size_t)(LY_RESPONSE_BYTES_MOST / bytes));
    }
    return LAYAC_OK;
}

/* Other members may be meant for a server or for the caller, so only near misses earn a warning. */
static void warn_of_misspelt_settings(const ly_json *root, ly_warnings *warnings) {
    static const char *const settings[] = {"max_len",      "head_max_len", "min_confidence", "long_input",
                                           "many_options", "stability",    "clean_mail",     NULL};
    for (size_t i = 0; i < ly_min(root->count, LY_WARNINGS_MOST); i++) {
        ly_span key = root->members[i].key;
        const char *likely =
            key.bytes > 0 && strchr("mMhHlLsScC", key.data[0]) ? ly_likely_word(key, settings) : NULL;
        if (likely && !ly_span_is(key, likely)) {
            ly_warn(warnings, "the key %s is unknown and was ignored; did you mean \"%s\"?",
                    ly_quote(key).text, likely);
        }
    }
}

layac_status ly_request_parse(ly_arena *arena, ly_span text, const ly_json **root) {
    if (text.bytes > LY_REQUEST_BYTES_MOST) {
        return refuse_as("body_too_large", "the request has %zu bytes, and the limit is %d MiB; split it",
                         text.bytes, LY_REQUEST_BYTES_MOST >> 20);
    }
    LY_TRY(ly_json_parse(arena, text, root));
    if ((*root)->type != LY_JSON_OBJECT) {
        return refuse("the request is %s; give an object with \"state\" and \"questions\"",
                      ly_json_type_name(*root));
    }
    return LAYAC_OK;
}

layac_status ly_request_check(ly_arena *arena, const ly_json *root, ly_warnings *warnings,
                              ly_request *request) {
    *request = (ly_request){root};
    LY_TRY(read_states(request));
    LY_TRY(read_questions(arena, warnings, request));
    LY_TRY(read_token_count(root, "max_len", &request->budget.max_len));
    LY_TRY(read_token_count(root, "head_max_len", &request->budget.head_max_len));
    LY_TRY(read_thresholds(ly_json_get(root, "min_confidence"), &request->thresholds));
    warn_of_misspelt_settings(root, warnings);
    return check_response_size(request);
}
