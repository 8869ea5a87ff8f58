/* Running a tool. */
#include "server/mcp/tools.h"

#include <stdlib.h>

#include "base/clock.h"
#include "server/fault.h"

enum { REQUESTS_MAX = 1024, USUAL_K = 20 };

/* One request of a call. */
typedef struct item {
    server_exchange exchange;
    layac_job *job;
    const ly_json *result; /* The response in the Laya dialect, or the route. */
} item;

static bool is_batch(const server_tool_call *call) {
    return call->tool->kind == SERVER_TOOL_PREDICT_BATCH || call->tool->kind == SERVER_TOOL_ROUTE_BATCH;
}

static bool only_routes(const server_tool_call *call) {
    return call->tool->kind == SERVER_TOOL_ROUTE || call->tool->kind == SERVER_TOOL_ROUTE_BATCH;
}

/* Takes over `text`. */
static layac_status keep(item *each, ly_buffer *text, const ly_json **tree) {
    layac_status status =
        text->failed ? ly_fail_memory() : ly_json_parse(&each->exchange.arena, ly_buffer_span(text), tree);
    ly_buffer_free(text);
    return status;
}

/* ---- From arguments to a request ---- */

static void put_method(ly_buffer *out, server_tool_kind kind, const ly_json *arguments) {
    if (kind == SERVER_TOOL_LONG) {
        ly_buffer_puts(out, ", \"long_input\": {\"method\": \"scan\"");
        ly_json_copy_member(out, arguments, "window");
        ly_json_copy_member(out, arguments, "stride");
    } else if (kind == SERVER_TOOL_TOURNAMENT) {
        ly_buffer_puts(out, ", \"many_options\": {\"method\": \"tournament\"");
        ly_json_copy_member(out, arguments, "group_size");
    } else if (kind == SERVER_TOOL_SHORTLIST) {
        ly_buffer_puts(out, ", \"many_options\": {\"method\": \"shortlist\"");
        ly_json_put_integer(out, "k", USUAL_K);
        if (!ly_json_is_unset(ly_json_get(arguments, "k"))) {
            ly_json_copy_member(out, arguments, "k"); /* The last value of a key counts. */
        }
    } else {
        return;
    }
    ly_buffer_putc(out, '}');
}

static void write_body(ly_buffer *out, const server_tool_call *call, const ly_json *arguments) {
    static const char *const passed[] = {"questions", "schema",     "preset",  "model",       "task",
                                         "lang",      "lang_guess", "max_len", "head_max_len"};
    const ly_json *state = ly_json_get(arguments, "state");
    /* laya's clients wrap a text in an object. The library puts a text under the preset's own key. */
    bool wraps_text = call->tool->kind == SERVER_TOOL_PRESET && state->type == LY_JSON_OBJECT &&
                      state->count == 1 && state->members->value.type == LY_JSON_STRING;
    ly_buffer_puts(out, "{\"state\": ");
    ly_json_write(out, wraps_text ? &state->members->value : state);
    for (size_t i = 0; i < LY_COUNT(passed); i++) {
        ly_json_copy_member(out, arguments, passed[i]);
    }
    ly_json_copy_member(out, call->arguments, "min_confidence");
    put_method(out, call->tool->kind, arguments);
    ly_buffer_putc(out, '}');
}

/* Stricter than HTTP, as laya is: an agent can correct itself. */
static layac_status check_request(const server_exchange *exchange) {
    static const char *const routers[] = {"task", "lang_guess"};
    const ly_json *questions = ly_json_get(exchange->body, "questions");
    if (exchange->notice) {
        return server_refuse("model: is not loaded; give one of: %s", exchange->version->names);
    }
    for (size_t i = 0; exchange->model && i < LY_COUNT(routers); i++) {
        if (!ly_json_is_unset(ly_json_get(exchange->body, routers[i]))) {
            return server_refuse("%s: picks a model, and \"model\" already names one; give only one of them",
                                 routers[i]);
        }
    }
    if (ly_json_is(questions, LY_JSON_OBJECT) && questions->count == 0) {
        return server_refuse("questions: is empty; give at least one");
    }
    return LAYAC_OK;
}

static layac_status begin(const server_tool_call *call, const ly_json *arguments, item *each) {
    LY_TRY(is_batch(call) ? server_tool_check(&server_tool_batch_item, arguments) : LAYAC_OK);
    ly_buffer text = {0};
    write_body(&text, call, arguments);
    each->exchange = (server_exchange){.dialect = SERVER_LAYA, .version = call->version};
    LY_TRY(keep(each, &text, &each->exchange.sent));
    LY_TRY(server_exchange_read(&each->exchange));
    LY_TRY(check_request(&each->exchange));
    if (only_routes(call)) {
        layac_status status = server_exchange_route(&each->exchange, &text);
        status = status == LAYAC_OK ? keep(each, &text, &each->result) : status;
        ly_buffer_free(&text);
        return status;
    }
    LY_TRY(server_exchange_create_job(&each->exchange, NULL, &each->job));
    return layac_context_submit(call->context, each->job);
}

static layac_status collect(item *each) {
    const char *response = NULL;
    const ly_json *tree = NULL;
    ly_buffer text = {0};
    LY_TRY(layac_job_result(each->job, &response, NULL));
    LY_TRY(server_exchange_parse(&each->exchange, response, &tree));
    server_exchange_write(&each->exchange, tree, each->job, &text);
    return keep(each, &text, &each->result);
}

static layac_status locate(const server_tool_call *call, layac_status status, size_t index) {
    if (status == LAYAC_OK || !is_batch(call)) {
        return status;
    }
    return ly_fail(status, "requests[%zu]%s%s", index,
                   server_fault_path_bytes(layac_error_message()) ? "." : ": ", layac_error_message());
}

static layac_status answer(const server_tool_call *call, const ly_json *requests, item *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        LY_TRY(locate(call, begin(call, &requests[i], &items[i]), i));
    }
    while (!only_routes(call) && layac_context_step(call->context)) {
        if (*call->cancelled) {
            return ly_fail(LAYAC_ERROR_CANCELLED, "the call was cancelled");
        }
    }
    for (size_t i = 0; i < count && items[i].job; i++) {
        LY_TRY(locate(call, collect(&items[i]), i));
    }
    return LAYAC_OK;
}

/* ---- Results ---- */

static const char *model_of(const item *each) {
    const ly_json *routing = ly_json_get(each->result, "routing");
    const ly_json *name = ly_json_get(routing ? routing : each->result, "model");
    return ly_json_is(name, LY_JSON_STRING) ? name->text.data : "";
}

/* Each answer's confidence and probabilities, by property. */
static void put_certainty(ly_buffer *out, const ly_json *answers) {
    ly_json_open_member(out, "confidence", '{');
    for (size_t i = 0; i < answers->count; i++) {
        ly_json_write_key(out, answers->members[i].key);
        ly_json_write(out, ly_json_get(&answers->members[i].value, "confidence"));
    }
    ly_buffer_puts(out, "}, \"probabilities\": {");
    for (size_t i = 0; i < answers->count; i++) {
        double yes = 0;
        ly_json_write_key(out, answers->members[i].key);
        if (ly_json_to_double(ly_json_get(&answers->members[i].value, "noul"), &yes)) {
            ly_buffer_putc(out, '{');
            ly_json_put_double(out, "false", ly_json_round(1 - yes, 4));
            ly_json_put_double(out, "true", yes);
            ly_buffer_putc(out, '}');
        } else {
            ly_json_write(out, ly_json_get(&answers->members[i].value, "probabilities"));
        }
    }
    ly_buffer_putc(out, '}');
}

static void put_result(ly_buffer *out, const server_tool_call *call, const item *each) {
    static const char *const answered[] = {"routing", "usage", "shortlist", "tournament", "x_warnings"};
    if (only_routes(call)) {
        ly_json_copy_members(out, each->result);
        return;
    }
    if (call->tool->kind == SERVER_TOOL_DECIDE) {
        ly_json_copy_member(out, each->result, "values");
        put_certainty(out, ly_json_get(each->result, "answers"));
    } else {
        ly_json_copy_member(out, each->result, "answers");
    }
    for (size_t i = 0; i < LY_COUNT(answered); i++) {
        ly_json_copy_member(out, each->result, answered[i]);
    }
    if (call->tool->kind == SERVER_TOOL_LONG) {
        ly_json_copy_member(out, ly_json_get(each->result, "usage"), "windows");
    }
    ly_json_put_string(out, "device", server_version_device(call->version, model_of(each)));
}

static void put_batch(ly_buffer *out, const server_tool_call *call, const item *items, size_t count) {
    ly_json_open_member(out, only_routes(call) ? "decisions" : "requests", '[');
    for (size_t i = 0; i < count; i++) {
        ly_json_write_comma(out);
        ly_buffer_putc(out, '{');
        put_result(out, call, &items[i]);
        ly_buffer_putc(out, '}');
    }
    ly_buffer_puts(out, "], \"model_counts\": {");
    for (size_t m = 0; m < call->version->model_count; m++) {
        int64_t uses = 0;
        for (size_t i = 0; i < count; i++) {
            uses += strcmp(model_of(&items[i]), call->version->models[m].name) == 0;
        }
        if (uses > 0) {
            ly_json_put_integer(out, call->version->models[m].name, uses);
        }
    }
    ly_buffer_putc(out, '}');
}

static void write_results(ly_buffer *out, const server_tool_call *call, const item *items, size_t count,
                          double ms) {
    ly_buffer_putc(out, '{');
    if (is_batch(call)) {
        put_batch(out, call, items, count);
    } else {
        put_result(out, call, items);
    }
    if (!only_routes(call)) {
        ly_json_put_double(out, is_batch(call) ? "total_latency_ms" : "latency_ms", ly_json_round(ms, 3));
    }
    if (call->tool->kind == SERVER_TOOL_PREDICT_BATCH) {
        ly_json_put_double(out, "per_request_latency_ms", ly_json_round(ms / (double)count, 3));
    }
    ly_buffer_putc(out, '}');
}

static void write_status(ly_buffer *out, const server_version *version) {
    ly_buffer_putc(out, '{');
    server_version_describe(version, out);
    ly_json_put_bool(out, "router_ready", version != NULL);
    ly_json_open_member(out, "package_versions", '{');
    ly_json_put_string(out, "layac", layac_version());
    ly_buffer_puts(out, "}}");
}

layac_status server_tool_run(const server_tool_call *call, ly_buffer *out) {
    LY_TRY(server_tool_check(call->tool, call->arguments));
    if (call->tool->kind == SERVER_TOOL_STATUS) {
        write_status(out, call->version);
        return ly_buffer_status(out);
    }
    const ly_json *list = ly_json_get(call->arguments, "requests");
    if (is_batch(call) && (list->type != LY_JSON_LIST || list->count == 0 || list->count > REQUESTS_MAX)) {
        return server_refuse("requests: give a list of 1 to %d requests", REQUESTS_MAX);
    }
    size_t count = is_batch(call) ? list->count : 1;
    item *items = calloc(count, sizeof *items);
    if (!items) {
        return ly_fail_memory();
    }
    double started_ms = ly_clock_ms();
    layac_status status = answer(call, is_batch(call) ? list->items : call->arguments, items, count);
    if (status == LAYAC_OK) {
        write_results(out, call, items, count, ly_clock_ms() - started_ms);
        status = ly_buffer_status(out);
    }
    for (size_t i = 0; i < count; i++) {
        layac_job_free(items[i].job);
        server_exchange_free(&items[i].exchange);
    }
    free(items);
    return status;
}
