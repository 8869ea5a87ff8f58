/* From a translated request to a job: the dialects' defaults, and the limits on work. */
#include "base/utf8.h"
#include "layac_request.h"
#include "server/exchange.h"
#include "server/limits.h"

enum { PIECE_BYTES = 256 << 10 };

/* It stops soon after the limit. */
static layac_status count_tokens(const layac_model *model, ly_span text, size_t *total) {
    *total = 0;
    for (size_t at = 0; at < text.bytes && *total <= SERVER_SCANNED_TOKENS_MAX;) {
        size_t bytes = ly_utf8_valid_prefix(text.data + at, ly_min(text.bytes - at, PIECE_BYTES));
        uint32_t *ids = NULL;
        size_t count = 0;
        LY_TRY(layac_tokenize(model, text.data + at, bytes, &ids, &count));
        layac_free(ids);
        *total += count;
        at += bytes;
    }
    return LAYAC_OK;
}

/* Unless a model is pinned, a text passes if it is short enough for any of them. */
static layac_status is_too_long(const server_exchange *exchange, ly_span text, bool *too_long) {
    const server_version *version = exchange->version;
    *too_long = text.bytes > SERVER_SCANNED_TOKENS_MAX && version->model_count > 0;
    for (size_t i = 0; *too_long && i < version->model_count; i++) {
        size_t tokens = 0;
        if (!exchange->model || exchange->model == version->models[i].name) {
            LY_TRY(count_tokens(version->models[i].model, text, &tokens));
            *too_long = tokens > SERVER_SCANNED_TOKENS_MAX;
        }
    }
    return LAYAC_OK;
}

static layac_status check_scanned_state(const server_exchange *exchange, size_t index) {
    const ly_json *state = &exchange->states[index];
    ly_buffer text = {0};
    bool too_long = false;
    if (state->type != LY_JSON_STRING) {
        ly_json_write(&text, state);
    }
    layac_status status =
        is_too_long(exchange, state->type == LY_JSON_STRING ? state->text : ly_buffer_span(&text), &too_long);
    ly_buffer_free(&text);
    if (status != LAYAC_OK || !too_long) {
        return status;
    }
    if (exchange->batch) {
        return server_refuse_as("max_tokens_exceeded", "states[%zu]: has over %d tokens; split it", index,
                                SERVER_SCANNED_TOKENS_MAX);
    }
    return server_refuse_as("max_tokens_exceeded", "%s: has over %d tokens; split it",
                            exchange->dialect == SERVER_OPENAI ? "input" : "state",
                            SERVER_SCANNED_TOKENS_MAX);
}

static bool scans(const ly_json *body, const char *usual) {
    const ly_json *asked = ly_json_get(body, "long_input");
    const ly_json *method = ly_json_is(asked, LY_JSON_OBJECT) ? ly_json_get(asked, "method") : asked;
    if (ly_json_is_unset(asked)) {
        return usual && strcmp(usual, "scan") == 0;
    }
    return ly_json_is_unset(method) || ly_json_is_text(method, "scan");
}

/* What the server was not started with is the request's fault, not the server's. */
static layac_status explain(const server_version *version, layac_status status) {
    if (status == LAYAC_ERROR_NOT_FOUND && version->model_count == 0) {
        return server_refuse(
            "questions: this server answers only the taught ones; leave them out, or start it with --model");
    }
    if (status == LAYAC_ERROR_NOT_FOUND && !version->has_embedders) {
        return server_refuse("many_options: a shortlist needs a server that was started with --embedder");
    }
    if (status == LAYAC_ERROR_MODEL && strcmp(layac_error_code(), "taught_mismatch") == 0) {
        return server_refuse("model: %s", layac_error_message());
    }
    return status;
}

layac_status server_exchange_create_job(const server_exchange *exchange, void *user, layac_job **job) {
    layac_job_options options = exchange->version->options;
    options.user = user;
    options.most_rows = SERVER_ROWS_MAX;
    options.many_options = options.many_options ? options.many_options : "auto";
    if (!options.long_input && exchange->dialect != SERVER_LAYA) {
        options.long_input = "scan";
    }
    for (size_t i = 0; i < exchange->state_count && scans(exchange->body, options.long_input); i++) {
        LY_TRY(check_scanned_state(exchange, i));
    }
    const ly_buffer *request = &exchange->request;
    return explain(exchange->version, layac_job_create(NULL, request->data, request->bytes, &options, job));
}

layac_status server_exchange_route(server_exchange *exchange, ly_buffer *out) {
    static const char *const members[] = {"model", "repo", "reason"};
    char *json = NULL;
    const ly_json *route = NULL;
    layac_status status =
        layac_route(exchange->request.data, exchange->request.bytes, &exchange->version->options, &json);
    LY_TRY(ly_json_parse_result(&exchange->arena, explain(exchange->version, status), &json, &route));
    ly_buffer_putc(out, '{');
    for (size_t i = 0; i < LY_COUNT(members); i++) {
        ly_json_copy_member(out, route, members[i]);
    }
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}
