/* Answering a call: the engine, the fallback, the review file, the counts, and the reply. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "server/call.h"
#include "server/limits.h"
#include "server/log.h"
#include "server/metrics.h"

enum { WATCH_MS = 100, REVIEW_ROW_BYTES = 64 };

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
    if (call->reviewed_bytes >= SERVER_REVIEW_BYTES_MAX) {
        server_count(SERVER_REVIEW_ROWS_DROPPED, 1);
        return;
    }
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
    call->reviewed_bytes += text.bytes + strlen(item.question_id) + item.answer.bytes + REVIEW_ROW_BYTES;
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
    ly_buffer_printf(&call->facts, ", \"answers\": %zu", answer_count);
    ly_json_copy_member(&call->facts, ly_json_get(response, results ? "total_usage" : "usage"),
                        "input_tokens");
    ly_json_copy_member(&call->facts, ly_json_get(response, "routing"), "model");
}

/* ---- Asking ---- */

typedef struct asking {
    server_call *call;
    server_work work;
    char failure[32]; /* The code with which the fallback failed while the call was overdue. */
} asking;

static bool has_left(void *user) {
    return server_peer_has_left(((asking *)user)->call->peer);
}

static bool has_lost_race(void *user) {
    asking *self = user;
    return has_left(self) || server_engine_wait(&self->call->service->engine, &self->work, 0);
}

static layac_status ask_fallback(asking *self, const char *local, bool (*cancelled)(void *user),
                                 char **response) {
    const layac_fallback_call options = {.size = sizeof options,
                                         .local = local,
                                         .failure = self->failure[0] ? self->failure : NULL,
                                         .cancelled = cancelled,
                                         .user = self,
                                         .taught = self->call->version->options.taught};
    const ly_buffer *request = &self->call->exchange.request;
    return layac_fallback_answer(self->call->service->settings.fallback, request->data, request->bytes,
                                 &options, response);
}

/* Waits for the job. Once that is overdue the fallback is asked too, and the first to answer stops the other.
 */
static void await(asking *self, char **remote) {
    server_service *service = self->call->service;
    double overdue_ms = service->settings.overdue_ms > 0 ? service->settings.overdue_ms : INFINITY;
    double due_ms = ly_clock_ms() + overdue_ms;
    while (!server_engine_wait(&service->engine, &self->work, fmin(WATCH_MS, overdue_ms))) {
        if (ly_clock_ms() >= due_ms) {
            due_ms = INFINITY;
            if (ask_fallback(self, NULL, has_lost_race, remote) == LAYAC_ERROR_NETWORK) {
                snprintf(self->failure, sizeof self->failure, "%s", layac_error_code());
            }
        }
        self->work.unwanted = *remote || has_left(self);
    }
}

/* Only the server's own failure is worth a second opinion. If that fails too, the first one is reported. */
static layac_status ask_again(asking *self, const char **local, char **remote) {
    layac_status status = layac_job_result(self->work.job, local, NULL);
    if (!self->call->service->settings.fallback) {
        return status;
    }
    if (status == LAYAC_OK) {
        return ask_fallback(self, *local, has_left, remote);
    }
    const char *code = server_fault_code(status);
    if ((strcmp(code, "internal") == 0 || strcmp(code, "busy") == 0) &&
        ask_fallback(self, NULL, has_left, remote) == LAYAC_OK) {
        server_log_say("warning", "local_failure", "a request failed here, and the fallback answered it");
        return LAYAC_OK;
    }
    return layac_job_result(self->work.job, local, NULL);
}

static layac_status write_reply(asking *self, const char *response) {
    const ly_json *tree = NULL;
    LY_TRY(server_exchange_parse(&self->call->exchange, response, &tree));
    note_response(self->call, tree);
    server_exchange_write(&self->call->exchange, tree, self->work.job, &self->call->reply);
    return LAYAC_OK;
}

layac_status server_call_answer(server_call *call) {
    asking self = {.call = call, .work.ended = PTHREAD_COND_INITIALIZER};
    const char *local = NULL;
    char *remote = NULL;
    LY_TRY(server_exchange_create_job(&call->exchange, &self.work, &self.work.job));
    server_engine_submit(&call->service->engine, &self.work);
    await(&self, &remote);
    call->inference_ms = ly_clock_ms() - self.work.submitted_ms;
    server_observe(SERVER_INFERENCE_SECONDS, call->inference_ms / 1e3);
    layac_status status = remote ? LAYAC_OK : ask_again(&self, &local, &remote);
    if (status == LAYAC_OK) {
        status = write_reply(&self, remote ? remote : local);
    }
    layac_free(remote);
    layac_job_free(self.work.job);
    return status;
}
