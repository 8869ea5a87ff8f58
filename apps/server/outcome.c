/* A call's way out: the fallback, the review file, the counts, and the reply. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "server/call.h"
#include "server/fault.h"
#include "server/limits.h"
#include "server/log.h"
#include "server/metrics.h"

/* ---- Answers for a person ---- */

/* `text` holds the cell's bytes unless it is a string. */
static layac_table_cell cell_of(const ly_json *value, ly_buffer *text) {
    if (value->type == LY_JSON_STRING) {
        return (layac_table_cell){value->text.data, value->text.bytes};
    }
    ly_json_write(text, value);
    return (layac_table_cell){ly_buffer_span(text).data, text->bytes, true};
}

static bool has_number_as_level(const ly_json *legend) {
    for (size_t i = 0; i < legend->count; i++) {
        if (!isnan(ly_json_number_in(legend->members[i].value.text))) {
            return true;
        }
    }
    return false;
}

/* The likeliest outcome, as a gold answer: a label, true or false, or a level's index. Among levels that are
 * numbers, an index would be read as another level, so there it is the level itself. */
static layac_table_cell verdict_of(const ly_json *answer, ly_buffer *text) {
    const ly_json *probabilities = ly_json_get(answer, "probabilities");
    if (ly_json_get(answer, "choice")) {
        return cell_of(ly_json_get(answer, "choice"), text);
    }
    if (!probabilities) {
        return cell_of(&(ly_json){LY_JSON_BOOL, .boolean = ly_json_get_double(answer, "noul") >= 0.5}, text);
    }
    const ly_json *legend = ly_json_get(answer, "legend");
    const ly_json_member *level = &legend->members[ly_json_find_largest(probabilities)];
    return has_number_as_level(legend) ? cell_of(&level->value, text)
                                       : (layac_table_cell){level->key.data, level->key.bytes, true};
}

static void keep_for_review(server_call *call, const ly_json *state, ly_span id, const ly_json *answer) {
    server_service *service = call->service;
    const ly_json *error = ly_json_get(answer, "fallback_error");
    ly_buffer texts[2] = {{0}, {0}};
    char reason[64];
    snprintf(reason, sizeof reason, "%s%s%s",
             ly_json_get_bool(answer, "low_confidence") ? "abstained" : "overdue",
             error ? "; fallback: " : "", error ? error->text.data : "");
    const layac_table_cell text = cell_of(state, &texts[0]);
    const layac_review_item item = {.size = sizeof item,
                                    .texts = &text,
                                    .question_id = server_exchange_question_name(&call->exchange, id),
                                    .answer = verdict_of(answer, &texts[1]),
                                    .confidence = ly_json_get_double(answer, "answer_confidence"),
                                    .reason = reason,
                                    .source = call->id};
    pthread_mutex_lock(&service->review_lock);
    if (layac_review_add(service->settings.review, &item) != LAYAC_OK) {
        server_log_say("error", "review_failed", layac_error_message());
    }
    pthread_mutex_unlock(&service->review_lock);
    ly_buffer_free(&texts[0]);
    ly_buffer_free(&texts[1]);
}

/* ---- Counting ---- */

static void note_answer(server_call *call, const ly_json *state, ly_span id, const ly_json *answer) {
    bool is_remote = ly_json_is_text(ly_json_get(answer, "source"), "fallback");
    const ly_json *local = is_remote ? ly_json_get(answer, "local_answer") : answer;
    server_count(is_remote ? SERVER_ANSWERS_FALLBACK : SERVER_ANSWERS_LOCAL, 1);
    if (local) {
        server_observe(SERVER_CONFIDENCE, ly_json_get_double(local, "answer_confidence"));
        server_count(SERVER_ABSTENTIONS, ly_json_get_bool(local, "low_confidence"));
    }
    if (ly_json_get_bool(answer, "needs_review") || ly_json_get_bool(answer, "low_confidence")) {
        server_count(SERVER_FOR_REVIEW, 1);
        if (call->service->settings.review) {
            keep_for_review(call, state, id, answer);
        }
    }
}

static void note_response(server_call *call, const ly_json *response) {
    const ly_json *results = ly_json_get(response, "results");
    size_t answer_count = 0;
    for (size_t i = 0; i < call->exchange.state_count; i++) {
        const ly_json *result = results ? &results->items[i] : response;
        const ly_json *answers = ly_json_get(result, "answers");
        const ly_json *usage = ly_json_get(result, "usage");
        for (size_t j = 0; answers && j < answers->count; j++, answer_count++) {
            note_answer(call, &call->exchange.states[i], answers->members[j].key, &answers->members[j].value);
        }
        server_count(SERVER_STATES_CUT, ly_json_get_bool(usage, "truncated"));
        server_count(SERVER_TOKENS_CUT, (uint64_t)ly_json_get_double(usage, "state_tokens_dropped"));
    }
    ly_buffer_puts(&call->facts, call->facts.bytes > 0 ? "" : "{");
    ly_json_put_integer(&call->facts, "answers", (int64_t)answer_count);
    ly_json_copy_member(&call->facts, ly_json_get(response, results ? "total_usage" : "usage"),
                        "input_tokens");
    ly_json_copy_member(&call->facts, ly_json_get(response, "routing"), "model");
}

/* ---- The fallback ---- */

static bool is_abandoned(void *user) {
    return ((server_call *)user)->abandoned;
}

static bool has_lost_race(void *user) {
    server_call *call = user;
    return call->abandoned || call->computed;
}

static layac_status ask_fallback(server_call *call, const char *local, bool (*cancelled)(void *user),
                                 char **response) {
    const layac_fallback_call options = {.size = sizeof options,
                                         .local = local,
                                         .failure = call->raced_failure[0] ? call->raced_failure : NULL,
                                         .waited_ms = ly_clock_ms() - call->posted_ms,
                                         .cancelled = cancelled,
                                         .user = call,
                                         .taught = call->version->options.taught};
    const ly_buffer *request = &call->exchange.request;
    return layac_fallback_answer(call->service->settings.fallback, request->data, request->bytes, &options,
                                 response);
}

/* Only the server's own failure is worth a second opinion. If that fails too, the first one is reported. */
static layac_status replace_failure(server_call *call, layac_status status, char **response) {
    const char *code = server_fault_code(status);
    if (strcmp(code, "internal") != 0 && strcmp(code, "busy") != 0) {
        return status;
    }
    if (ask_fallback(call, NULL, is_abandoned, response) == LAYAC_OK) {
        server_log_say("warning", "local_failure", "a request failed here, and the fallback answered it");
        return LAYAC_OK;
    }
    const char *none = NULL;
    return layac_job_result(call->work.job, &none, NULL);
}

/* ---- The reply ---- */

static layac_status write_reply(server_call *call, const char *response) {
    const ly_json *tree = NULL;
    LY_TRY(server_exchange_parse(&call->exchange, response, &tree));
    note_response(call, tree);
    server_exchange_write(&call->exchange, tree, call->work.job, &call->reply);
    return LAYAC_OK;
}

static void settle(server_task *task) {
    server_call *call = (server_call *)task;
    const char *local = NULL;
    char *revised = NULL;
    layac_status status = call->raced_response ? LAYAC_OK : layac_job_result(call->work.job, &local, NULL);
    if (!call->raced_response && call->service->settings.fallback) {
        status = status == LAYAC_OK ? ask_fallback(call, local, is_abandoned, &revised)
                                    : replace_failure(call, status, &revised);
    }
    if (status == LAYAC_OK) {
        status = write_reply(call, call->raced_response ? call->raced_response : revised ? revised : local);
    }
    layac_free(revised);
    server_call_finish(call, status);
}

/* The last to leave settles the call: there and then, unless that might wait or take long. */
static void leave_race(server_call *call) {
    if (--call->racers > 0) {
        return;
    }
    server_service *service = call->service;
    const char *local = NULL;
    size_t bytes = 0;
    layac_job_result(call->work.job, &local, &bytes);
    call->posted_ms = ly_clock_ms();
    if ((service->settings.fallback || service->settings.review) &&
        (call->raced_failure[0] || layac_fallback_is_needed(local))) {
        server_lane_post(&service->callers, &call->task, settle);
    } else if (bytes + call->exchange.request.bytes > SERVER_SMALL_BYTES) {
        server_lane_post(&service->reader, &call->task, settle);
    } else {
        settle(&call->task);
    }
}

void server_call_computed(server_work *work) {
    server_call *call = (server_call *)((char *)work - offsetof(server_call, work));
    call->inference_ms = ly_clock_ms() - work->submitted_ms;
    server_observe(SERVER_INFERENCE_SECONDS, call->inference_ms / 1e3);
    call->computed = true;
    leave_race(call);
}

/* The local job goes on meanwhile. Whichever answers first stops the other. */
static void race(server_task *task) {
    server_call *call = (server_call *)task;
    layac_status status = ask_fallback(call, NULL, has_lost_race, &call->raced_response);
    if (status == LAYAC_OK) {
        call->work.unwanted = true;
    } else if (status == LAYAC_ERROR_NETWORK) {
        snprintf(call->raced_failure, sizeof call->raced_failure, "%s", layac_error_code());
    }
    leave_race(call);
}

void server_call_watch(server_call *call, double waited_ms) {
    double overdue_ms = call->service->settings.overdue_ms;
    int alone = 1;
    if (overdue_ms > 0 && waited_ms >= overdue_ms && !call->raced &&
        atomic_compare_exchange_strong(&call->racers, &alone, 2)) {
        call->raced = true;
        call->posted_ms = ly_clock_ms();
        server_lane_post(&call->service->callers, &call->task, race);
    }
}
