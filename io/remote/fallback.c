/* The public functions of layac_fallback.h: which questions are sent, and how two responses become one. */
#include "layac_fallback.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arguments.h"
#include "base/clock.h"
#include "layac_request.h"
#include "remote/breaker.h"
#include "json/json.h"

enum { USUAL_TIMEOUT_MS = 5000, USUAL_FAILURES = 5, USUAL_PAUSE_MS = 10000 };

struct layac_fallback {
    layac_remote *remote;
    double timeout_ms;
    pthread_mutex_t lock; /* For the rest. */
    ly_breaker breaker;
    int64_t answered;
    int64_t failed;
    int64_t skipped;
};

layac_status layac_fallback_open(const char *url, const layac_fallback_options *given,
                                 layac_fallback **fallback) {
    LY_REQUIRE(fallback);
    *fallback = NULL;
    layac_fallback_options options = LAYAC_FALLBACK_OPTIONS_INIT;
    LY_TRY(ly_options_read(given, &options, sizeof options));
    if (!(options.timeout_ms >= 0) || !(options.pause_ms >= 0) || options.failures < 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "a fallback's timeout, failures and pause may not be negative");
    }
    layac_remote *remote = NULL;
    LY_TRY(layac_remote_open(url, options.remote, &remote));
    *fallback = malloc(sizeof **fallback);
    if (!*fallback) {
        layac_remote_free(remote);
        return ly_fail_memory();
    }
    **fallback =
        (layac_fallback){.remote = remote,
                         .timeout_ms = options.timeout_ms > 0 ? options.timeout_ms : USUAL_TIMEOUT_MS,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .breaker = {options.failures > 0 ? options.failures : USUAL_FAILURES,
                                     options.pause_ms > 0 ? options.pause_ms : USUAL_PAUSE_MS}};
    return LAYAC_OK;
}

void layac_fallback_free(layac_fallback *fallback) {
    if (fallback) {
        layac_remote_free(fallback->remote);
        pthread_mutex_destroy(&fallback->lock);
        free(fallback);
    }
}

layac_status layac_fallback_info(layac_fallback *fallback, char **json) {
    static const char *const states[] = {
        [LY_BREAKER_CLOSED] = "closed", [LY_BREAKER_OPEN] = "open", [LY_BREAKER_HALF_OPEN] = "half-open"};
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(fallback);
    ly_buffer out = {0};
    ly_buffer_putc(&out, '{');
    pthread_mutex_lock(&fallback->lock);
    ly_json_put_string(&out, "breaker", states[ly_breaker_state_at(&fallback->breaker, ly_clock_ms())]);
    ly_json_put_integer(&out, "answered", fallback->answered);
    ly_json_put_integer(&out, "failed", fallback->failed);
    ly_json_put_integer(&out, "skipped", fallback->skipped);
    ly_json_put_integer(&out, "opened", (int64_t)fallback->breaker.openings);
    pthread_mutex_unlock(&fallback->lock);
    ly_buffer_putc(&out, '}');
    return ly_buffer_take(&out, json);
}

/* Inside a string, the quotes would be escaped. */
bool layac_fallback_is_needed(const char *local) {
    return !local || strstr(local, "\"low_confidence\": true");
}

/* ---- Asking ---- */

typedef struct revision {
    layac_fallback *fallback;
    layac_fallback_call call;
    double deadline_ms;
    ly_arena arena;
    const ly_json *questions;
    const ly_json *expansion; /* What layac_expand_taught gave, or NULL if the request is plain. */
    ly_buffer out;
    int64_t tokens[2]; /* The service's, in and out. */
} revision;

static bool has_abstained(const ly_json *answer) {
    return ly_json_is_text(ly_json_get(answer, "abstention"), "abstained");
}

static layac_status admit(layac_fallback *fallback, double left_ms, uint64_t *ticket) {
    pthread_mutex_lock(&fallback->lock);
    bool admitted = left_ms > 0 && ly_breaker_admit(&fallback->breaker, ly_clock_ms(), ticket);
    fallback->skipped += !admitted;
    pthread_mutex_unlock(&fallback->lock);
    if (left_ms <= 0) {
        return ly_fail_as(LAYAC_ERROR_NETWORK, "timeout", "no time was left to ask the fallback");
    }
    return admitted
               ? LAYAC_OK
               : ly_fail_as(LAYAC_ERROR_NETWORK, "breaker_open", "the fallback is paused after failures");
}

static layac_status send_guarded(revision *self, ly_span request, char **reply) {
    layac_fallback *fallback = self->fallback;
    const layac_remote_call call = {sizeof call, self->deadline_ms - ly_clock_ms(), self->call.cancelled,
                                    self->call.user};
    uint64_t ticket = 0;
    LY_TRY(admit(fallback, call.timeout_ms, &ticket));
    layac_status status = layac_remote_predict(fallback->remote, request.data, request.bytes, &call, reply);
    /* A service that was given little of its time is not to blame for running out of it. */
    bool blameless =
        status != LAYAC_ERROR_NETWORK || strcmp(layac_error_code(), "remote_refused") == 0 ||
        (strcmp(layac_error_code(), "timeout") == 0 && call.timeout_ms < fallback->timeout_ms / 2);
    ly_call_outcome outcome = status == LAYAC_OK ? LY_CALL_ANSWERED
                              : blameless        ? LY_CALL_UNTELLING
                                                 : LY_CALL_FAILED;
    pthread_mutex_lock(&fallback->lock);
    ly_breaker_report(&fallback->breaker, ticket, outcome, ly_clock_ms());
    fallback->answered += status == LAYAC_OK;
    fallback->failed += status == LAYAC_ERROR_NETWORK;
    pthread_mutex_unlock(&fallback->lock);
    return status;
}

/* Asks the questions that abstained in `local`, or all if it is NULL. `*reply` stays NULL if there are none.
 */
static layac_status ask(revision *self, const ly_json *state, const ly_json *local, const ly_json **reply) {
    const ly_json *questions = self->questions;
    size_t count = 0;
    ly_buffer request = {0};
    ly_buffer_puts(&request, "{\"questions\": {");
    for (size_t i = 0; i < questions->count; i++) {
        const ly_json_member *question = &questions->members[i];
        if (!local || has_abstained(ly_json_find(local, question->key, i))) {
            ly_json_write_key(&request, question->key);
            ly_json_write(&request, &question->value);
            count++;
        }
    }
    char *text = NULL;
    layac_status status = LAYAC_OK;
    if (count > 0 || !local) {
        ly_buffer_puts(&request, "}, \"state\": ");
        ly_json_write(&request, state);
        ly_buffer_putc(&request, '}');
        status = request.failed ? ly_fail_memory() : send_guarded(self, ly_buffer_span(&request), &text);
        status = ly_json_parse_result(&self->arena, status, &text, reply);
    }
    ly_buffer_free(&request);
    return status;
}

/* ---- Merging ---- */

/* The service's answer is held to the threshold that the local one missed, or else to the request's. NULL if
 * there is none. */
static const ly_json *threshold_of(const revision *self, const ly_json *local, ly_span id, size_t index) {
    return local ? ly_json_get(local, "abstention_threshold")
                 : ly_json_find(ly_json_get(self->expansion, "thresholds"), id, index);
}

static bool falls_short(const ly_json *remote, const ly_json *threshold) {
    return ly_json_get_double(remote, "answer_confidence") < ly_json_as_double(threshold);
}

/* `local` and `threshold` may be NULL. */
static void put_remote_answer(ly_buffer *out, const ly_json *remote, const ly_json *local,
                              const ly_json *threshold) {
    const bool is_low = falls_short(remote, threshold);
    ly_json_copy_members(out, remote);
    if (threshold) {
        ly_json_put_string(out, "abstention", is_low ? "abstained" : "passed");
        ly_json_put_double(out, "abstention_threshold", ly_json_as_double(threshold));
    }
    if (is_low) {
        ly_json_put_bool(out, "low_confidence", true);
        ly_json_put_bool(out, "needs_review", true);
    }
    ly_json_put_string(out, "source", "fallback");
    ly_json_put_value(out, "local_answer", local);
}

/* `answers` are the local ones if there are any, else those of `replied`. `failure` may be "". */
static void write_answers(revision *self, const ly_json *answers, const ly_json *replied,
                          const char *failure) {
    ly_buffer *out = &self->out;
    ly_buffer_putc(out, '{');
    for (size_t i = 0; i < answers->count; i++) {
        const ly_json_member *answer = &answers->members[i];
        const ly_json *remote = replied ? ly_json_find(replied, answer->key, i) : NULL;
        ly_json_write_key(out, answer->key);
        ly_buffer_putc(out, '{');
        if (remote) {
            const ly_json *local = answers == replied ? NULL : &answer->value;
            put_remote_answer(out, remote, local, threshold_of(self, local, answer->key, i));
        } else {
            ly_json_copy_members(out, &answer->value);
            ly_json_put_string(out, "source", "local");
        }
        if (!remote && (self->call.failure || has_abstained(&answer->value))) {
            ly_json_put_bool(out, "needs_review", true);
            ly_json_put_string(out, "fallback_error", failure[0] ? failure : "not_sent");
        }
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, '}');
}

/* The service's answer has a probability for every option, in order. */
static size_t option_of(const ly_json *remote) {
    const ly_json *probabilities = ly_json_get(remote, "probabilities");
    const ly_json *choice = ly_json_get(remote, "choice");
    if (!probabilities) {
        return ly_json_get_double(remote, "noul") >= 0.5;
    }
    for (size_t i = 0; choice && i < probabilities->count; i++) {
        if (ly_span_equal(probabilities->members[i].key, choice->text)) {
            return i;
        }
    }
    return ly_json_find_largest(probabilities);
}

/* A schema's values follow the answers. `local` is a result, and it or `replied` may be NULL. */
static void put_values(revision *self, const ly_json *local, const ly_json *replied) {
    const ly_json *properties = ly_json_get(self->expansion, "values");
    if (!properties || properties->count == 0) {
        return;
    }
    ly_json_open_member(&self->out, "values", '{');
    for (size_t i = 0; i < properties->count; i++) {
        const ly_span id = properties->members[i].key;
        const ly_json *remote = ly_json_find(replied, id, i);
        const ly_json *value = ly_json_find(ly_json_get(local, "values"), id, i);
        if (remote) {
            const ly_json *replaced = ly_json_find(ly_json_get(local, "answers"), id, i);
            value = falls_short(remote, threshold_of(self, replaced, id, i))
                        ? NULL
                        : &properties->members[i].value.items[option_of(remote)];
        }
        ly_json_write_key(&self->out, id);
        ly_json_write(&self->out, value);
    }
    ly_buffer_putc(&self->out, '}');
}

static void count_tokens(revision *self, const ly_json *reply) {
    static const char *const keys[] = {"input_tokens", "output_tokens"};
    for (size_t i = 0; i < LY_COUNT(keys); i++) {
        const int64_t count = ly_json_get_integer(ly_json_get(reply, "usage"), keys[i]);
        self->tokens[i] += count < INT32_MAX ? count : INT32_MAX;
    }
}

/* `local` is the local result for this state, or NULL. */
static layac_status revise_result(revision *self, const ly_json *state, const ly_json *local) {
    if (!state || (local && !ly_json_is(ly_json_get(local, "answers"), LY_JSON_OBJECT))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the local response does not belong to the request");
    }
    const ly_json *reply = NULL;
    layac_status status =
        local && self->call.failure ? LAYAC_OK : ask(self, state, ly_json_get(local, "answers"), &reply);
    if (status != LAYAC_OK && (!local || status == LAYAC_ERROR_CANCELLED)) {
        return status;
    }
    const ly_json *result = local ? local : reply;
    char failure[64];
    snprintf(failure, sizeof failure, "%s",
             status != LAYAC_OK   ? layac_error_code()
             : self->call.failure ? self->call.failure
                                  : "");
    count_tokens(self, reply);
    ly_json_write_comma(&self->out);
    ly_buffer_putc(&self->out, '{');
    for (size_t i = 0; result && i < result->count; i++) {
        const ly_json_member *member = &result->members[i];
        if (ly_span_is(member->key, "answers")) {
            ly_json_write_key(&self->out, member->key);
            write_answers(self, &member->value, ly_json_get(reply, "answers"), failure);
        } else if (!ly_span_is(member->key, "values")) {
            ly_json_write_key(&self->out, member->key);
            ly_json_write(&self->out, &member->value);
        }
    }
    put_values(self, local, ly_json_get(reply, "answers"));
    ly_buffer_putc(&self->out, '}');
    return LAYAC_OK;
}

static layac_status revise_batch(revision *self, const ly_json *states, const ly_json *local) {
    const ly_json *results = ly_json_get(local, "results");
    if (local && (!ly_json_is(results, LY_JSON_LIST) || results->count != states->count)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the local response does not belong to the request");
    }
    ly_buffer_puts(&self->out, "{\"results\": [");
    for (size_t i = 0; i < states->count; i++) {
        LY_TRY(revise_result(self, &states->items[i], local ? &results->items[i] : NULL));
    }
    ly_buffer_puts(&self->out, "], \"total_usage\": {");
    ly_json_copy_members(&self->out, ly_json_get(local, "total_usage"));
    if (!local) {
        ly_json_put_integer(&self->out, "input_tokens", self->tokens[0]);
        ly_json_put_integer(&self->out, "output_tokens", self->tokens[1]);
    }
    ly_buffer_puts(&self->out, "}}");
    return LAYAC_OK;
}

/* Only the library knows what these members and a taught file make of the states, the questions and the
 * thresholds. */
static layac_status expand(revision *self, ly_span text, const ly_json *request) {
    static const char *const members[] = {"schema", "preset", "clean_mail"};
    self->questions = ly_json_get(request, "questions");
    bool is_plain = !self->call.taught && ly_json_is(self->questions, LY_JSON_OBJECT) &&
                    (self->call.local || ly_json_is_unset(ly_json_get(request, "min_confidence")));
    for (size_t i = 0; i < LY_COUNT(members); i++) {
        is_plain &= ly_json_is_unset(ly_json_get(request, members[i]));
    }
    if (is_plain) {
        return LAYAC_OK;
    }
    char *json = NULL;
    layac_status status = layac_expand_taught(self->call.taught, text.data, text.bytes, &json);
    status = ly_json_parse_result(&self->arena, status, &json, &self->expansion);
    self->questions = ly_json_get(self->expansion, "questions");
    return status;
}

static layac_status revise(revision *self, ly_span text) {
    const ly_json *request = NULL;
    const ly_json *local = NULL;
    LY_TRY(ly_json_parse(&self->arena, text, &request));
    LY_TRY(self->call.local ? ly_json_parse(&self->arena, ly_span_of(self->call.local), &local) : LAYAC_OK);
    LY_TRY(expand(self, text, request));
    const ly_json *states = ly_json_get(self->expansion ? self->expansion : request, "states");
    if (ly_json_is(ly_json_get(request, "states"), LY_JSON_LIST)) {
        return revise_batch(self, states, local);
    }
    return revise_result(self, self->expansion ? states->items : ly_json_get(request, "state"), local);
}

layac_status layac_fallback_answer(layac_fallback *fallback, const char *request, size_t request_bytes,
                                   const layac_fallback_call *call, char **response) {
    LY_REQUIRE(response);
    *response = NULL;
    LY_REQUIRE(fallback && request);
    revision self = {fallback, LAYAC_FALLBACK_CALL_INIT};
    LY_TRY(ly_options_read(call, &self.call, sizeof self.call));
    self.deadline_ms = ly_clock_ms() + fallback->timeout_ms - self.call.waited_ms;
    layac_status status = revise(&self, (ly_span){request, request_bytes});
    status = ly_buffer_finish(&self.out, status, response);
    ly_arena_free(&self.arena);
    return status;
}
