/* The fallback for a caller that has its local response only as JSON. A job that skipped the model is given
 * those answers, as if a service had sent them, and is then amended as any other. */
#include "base/arguments.h"
#include "layac_fallback.h"
#include "remote/exchange.h"

static bool has_abstained(const ly_json *answer) {
    return ly_json_is_text(ly_json_get(answer, "abstention"), "abstained");
}

/* NULL past the last. */
static const ly_json *result_at(const ly_json *response, size_t state) {
    const ly_json *results = ly_json_get(response, "results");
    if (ly_json_is(results, LY_JSON_LIST)) {
        return state < results->count ? &results->items[state] : NULL;
    }
    return state == 0 ? response : NULL;
}

bool layac_fallback_is_needed(const char *local) {
    ly_arena arena = {0};
    const ly_json *response = NULL;
    bool is_needed = !local || ly_json_parse(&arena, ly_span_of(local), &response) != LAYAC_OK;
    for (size_t state = 0; !is_needed && result_at(response, state); state++) {
        const ly_json *answers = ly_json_get(result_at(response, state), "answers");
        for (size_t i = 0; ly_json_is(answers, LY_JSON_OBJECT) && i < answers->count; i++) {
            is_needed |= has_abstained(&answers->members[i].value);
        }
    }
    ly_arena_free(&arena);
    return is_needed;
}

static layac_status give_answers(layac_job *job, size_t state, const ly_json *local) {
    ly_exchange exchange = {0};
    layac_status status = ly_exchange_start(&exchange, job, state, NULL);
    if (status == LAYAC_OK && ly_jev_read(&exchange, local) != LAYAC_OK) {
        status = ly_fail(LAYAC_ERROR_ARGUMENT, "the local response does not belong to the request");
    }
    if (status == LAYAC_OK) {
        status = ly_exchange_finish(&exchange, job, state, NULL);
    }
    ly_arena_free(&exchange.arena);
    return status;
}

/* The job lacks the thresholds of a calibration, which only the local answers show. */
static layac_status hold_to_thresholds(layac_job *job, size_t state, const ly_json *local) {
    const layac_answer *answer = NULL;
    for (size_t i = 0; (answer = layac_result_answer(layac_job_result_at(job, state), i)); i++) {
        const ly_json *before = ly_json_find(ly_json_get(local, "answers"), answer->question->id, i);
        const layac_amendment same = {.size = sizeof same,
                                      .probabilities = answer->probabilities,
                                      .pick = answer->pick,
                                      .abstained = true};
        if (has_abstained(before) && !answer->fallback_error &&
            answer->confidence < ly_json_get_double(before, "abstention_threshold")) {
            LY_TRY(layac_job_amend(job, state, i, &same));
        }
    }
    return LAYAC_OK;
}

static void write_answers(const layac_result *result, const ly_json *local, const ly_json *amended,
                          ly_buffer *out) {
    ly_json_open_member(out, "answers", '{');
    for (size_t i = 0; i < amended->count; i++) {
        const ly_json *before = ly_json_find(local, amended->members[i].key, i);
        const char *error = layac_result_answer(result, i)->fallback_error;
        const bool is_replaced = has_abstained(before) && !error;
        ly_json_write_key(out, amended->members[i].key);
        ly_buffer_putc(out, '{');
        ly_json_copy_members(out, is_replaced ? &amended->members[i].value : before);
        if (is_replaced) {
            ly_json_put_value(out, "local_answer", before);
        } else {
            ly_json_put_string(out, "source", "local");
        }
        if (error) {
            ly_json_put_bool(out, "needs_review", true);
            ly_json_put_string(out, "fallback_error", error);
        }
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, '}');
}

static layac_status write_result(layac_job *job, size_t state, const ly_json *local, ly_buffer *out) {
    layac_json *amended = NULL;
    LY_TRY(hold_to_thresholds(job, state, local));
    LY_TRY(layac_result_response(layac_job_result_at(job, state), &amended));
    ly_json_write_comma(out);
    ly_buffer_putc(out, '{');
    for (const ly_json_member *each = local->members; each < local->members + local->count; each++) {
        if (ly_span_is(each->key, "answers")) {
            write_answers(layac_job_result_at(job, state), &each->value, ly_json_get(amended, "answers"),
                          out);
        } else {
            ly_json_copy_member(out, ly_span_is(each->key, "values") ? amended : local, each->key.data);
        }
    }
    ly_buffer_putc(out, '}');
    layac_json_free(amended);
    return LAYAC_OK;
}

/* `local` may be NULL. */
static layac_status revise(layac_fallback *fallback, layac_job *job, const layac_fallback_call *call,
                           const ly_json *local, ly_buffer *out) {
    for (size_t state = 0; local && layac_job_result_at(job, state); state++) {
        LY_TRY(give_answers(job, state, result_at(local, state)));
    }
    LY_TRY(layac_fallback_amend(fallback, job, call));
    if (!local) {
        const char *text = NULL;
        LY_TRY(layac_job_result(job, &text, NULL));
        ly_buffer_puts(out, text);
        return LAYAC_OK;
    }
    const bool is_batch = result_at(local, 0) != local;
    ly_buffer_puts(out, is_batch ? "{\"results\": [" : "");
    for (size_t state = 0; layac_job_result_at(job, state); state++) {
        LY_TRY(write_result(job, state, result_at(local, state), out));
    }
    if (is_batch) {
        ly_buffer_putc(out, ']');
        ly_json_copy_member(out, local, "total_usage");
        ly_buffer_putc(out, '}');
    }
    return LAYAC_OK;
}

layac_status layac_fallback_answer(layac_fallback *fallback, const char *request, size_t request_bytes,
                                   const layac_fallback_call *given, char **response) {
    LY_REQUIRE(response);
    *response = NULL;
    LY_REQUIRE(fallback && request);
    layac_fallback_call call = {.size = sizeof call};
    LY_TRY(ly_options_read(given, &call, sizeof call));
    layac_job *job = NULL;
    layac_json *local = NULL;
    ly_buffer out = {0};
    layac_status status =
        ly_exchange_prepare((ly_span){request, request_bytes}, (layac_taught *)call.taught, &job);
    if (status == LAYAC_OK && call.local) {
        status = layac_json_parse(call.local, strlen(call.local), &local);
    }
    if (status == LAYAC_OK) {
        status = revise(fallback, job, &call, local, &out);
    }
    layac_json_free(local);
    layac_job_free(job);
    return ly_buffer_finish(&out, status, response);
}
