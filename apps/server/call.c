/* A call's way in: decoding, weighing and reading it, up to the engine. */
#include "server/call.h"

#include "server/fault.h"
#include "server/limits.h"
#include "server/log.h"

enum { LOGGED_BYTES_MOST = 16 << 10, SMALL_HELD_BYTES_MOST = 1 << 20 };

/* ---- Ending ---- */

static bool logs_text(const server_call *call) {
    return call->service->settings.logging == SERVER_LOG_TEXT;
}

static void log_text(server_call *call, const char *key, const ly_buffer *text) {
    if (logs_text(call) && text->bytes > 0) {
        ly_buffer_puts(&call->facts, call->facts.bytes > 0 ? "" : "{");
        ly_json_put_bytes(&call->facts, key, (ly_span){text->data, ly_min(text->bytes, LOGGED_BYTES_MOST)});
    }
}

void server_call_fail(server_call *call, layac_status status) {
    call->code = server_fault_code(status);
    if (strcmp(call->code, "internal") == 0) {
        /* A message may start with a question's id, which is the user's text. */
        const char *message = layac_error_message();
        size_t path_bytes = logs_text(call) ? 0 : server_fault_path_bytes(message);
        ly_buffer line = server_log_begin("error", "failure");
        ly_json_put_string(&line, "id", call->id);
        ly_json_put_bytes(&line, "message",
                          ly_span_of(message + (path_bytes ? path_bytes + strlen(":") : 0)));
        server_log_end(&line);
    }
    ly_buffer_free(&call->reply);
    call->status =
        server_fault_write(call->code, layac_error_message(), call->exchange.dialect, &call->reply);
    ly_buffer_free(&call->body);
    server_service_hold(call->service, &call->held_bytes, 0, true);
}

/* Large things are freed here, so that the network thread need not. */
void server_call_finish(server_call *call, layac_status status) {
    call->status = 200;
    status = status == LAYAC_OK ? ly_buffer_status(&call->reply) : status;
    if (status != LAYAC_OK) {
        server_call_fail(call, status);
    }
    log_text(call, "response", &call->reply);
    layac_job_free(call->work.job);
    layac_free(call->raced_response);
    server_exchange_free(&call->exchange);
    server_version_release(call->version);
    ly_buffer_free(&call->body);
    server_service_hold(call->service, &call->held_bytes, ly_min(call->held_bytes, call->reply.bytes), true);
    call->finished(call);
}

void server_call_end(server_call *call) {
    ly_buffer_free(&call->body);
    ly_buffer_free(&call->reply);
    ly_buffer_free(&call->facts);
    server_service_hold(call->service, &call->held_bytes, 0, true);
}

void server_call_abandon(server_call *call) {
    call->abandoned = true;
    call->work.unwanted = true;
}

static layac_status check_wanted(const server_call *call) {
    return call->abandoned ? ly_fail(LAYAC_ERROR_CANCELLED, "the client has left") : LAYAC_OK;
}

/* ---- Weighing ---- */

/* At least the number of values in JSON text, and at most twice that. */
static size_t count_values(ly_span text) {
    size_t count = 1;
    bool in_string = false;
    for (size_t i = 0; i < text.bytes; i++) {
        char byte = text.data[i];
        count += !in_string && (byte == ',' || byte == '[' || byte == '{');
        in_string ^= byte == '"';
        i += byte == '\\';
    }
    return count;
}

/* Text is held as the body, as its translation, in two trees, and as tokens. A value is a node of each tree.
 */
static size_t weigh(size_t bytes, size_t values) {
    enum { COPIES = 8, VALUE_BYTES = 120 };
    return COPIES * bytes + VALUE_BYTES * values;
}

/* A response repeats the questions' labels for each state. */
static size_t weigh_response(const server_exchange *exchange) {
    enum { RESULT_BYTES = 300, RESULT_VALUES = 12 };
    const ly_json *questions = exchange->questions;
    const ly_json *asked = questions ? questions : ly_json_get(exchange->body, "schema");
    ly_buffer text = {0};
    if (asked) {
        ly_json_write(&text, asked);
    }
    size_t answers = 1 + (questions && questions->type == LY_JSON_OBJECT ? questions->count : 0);
    size_t bytes = weigh(text.bytes + answers * RESULT_BYTES,
                         count_values(ly_buffer_span(&text)) + answers * RESULT_VALUES);
    ly_buffer_free(&text);
    return exchange->state_count * bytes / 2; /* It is held in one tree, not two. */
}

static layac_status hold(server_call *call, size_t bytes) {
    return server_service_hold(call->service, &call->held_bytes, bytes, bytes <= SMALL_HELD_BYTES_MOST);
}

/* ---- Reading ---- */

static layac_status decode(server_call *call, size_t most_bytes) {
    if (call->encoding == SERVER_PLAIN) {
        return LAYAC_OK;
    }
    ly_buffer plain = {0};
    LY_TRY(hold(call, call->body.bytes + most_bytes));
    layac_status status = server_decode(call->encoding, ly_buffer_span(&call->body), most_bytes, &plain);
    ly_buffer_free(status == LAYAC_OK ? &call->body : &plain);
    if (status == LAYAC_OK) {
        call->body = plain;
        call->encoding = SERVER_PLAIN;
    }
    return status;
}

static layac_status read_body(server_call *call) {
    server_exchange *exchange = &call->exchange;
    LY_TRY(check_wanted(call));
    LY_TRY(decode(call, SERVER_BODY_BYTES_MOST));
    log_text(call, "request", &call->body);
    size_t values = count_values(ly_buffer_span(&call->body));
    if (values > SERVER_VALUES_MOST) {
        return server_refuse_as("body_too_large", "the body has over %d JSON values; split the request",
                                SERVER_VALUES_MOST);
    }
    LY_TRY(hold(call, weigh(call->body.bytes, values)));
    LY_TRY(ly_json_parse(&exchange->arena, ly_buffer_span(&call->body), &exchange->sent));
    ly_buffer_free(&call->body);
    LY_TRY(server_exchange_read(exchange));
    return hold(call, call->held_bytes + weigh_response(exchange));
}

static void take_request(server_task *task) {
    server_call *call = (server_call *)task;
    layac_status status = read_body(call);
    if (status == LAYAC_OK && call->action == SERVER_ROUTE) {
        server_call_finish(call, server_exchange_route(&call->exchange, &call->reply));
        return;
    }
    status = status == LAYAC_OK ? server_exchange_create_job(&call->exchange, &call->work, &call->work.job)
                                : status;
    if (status != LAYAC_OK) {
        server_call_finish(call, status);
        return;
    }
    call->work.done = server_call_computed;
    call->racers = 1;
    server_engine_submit(&call->service->engine, &call->work);
}

static void take_version(server_call *call) {
    call->version = server_models_take(&call->service->models);
    call->exchange.version = call->version;
    if (call->version) {
        memcpy(call->version_id, call->version->id, sizeof call->version_id);
    }
}

static void reload(server_task *task) {
    server_call *call = (server_call *)task;
    layac_status status = check_wanted(call);
    if (status == LAYAC_OK && server_service_reload(call->service) != LAYAC_OK) {
        status = server_refuse_as("reload_failed", "the old models stay in service, because %s",
                                  layac_error_message());
    }
    take_version(call);
    ly_buffer_puts(&call->reply, "{\"status\": \"reloaded\"");
    server_version_describe(call->version, &call->reply);
    ly_buffer_putc(&call->reply, '}');
    server_call_finish(call, status);
}

static void begin_loaded(server_task *task) {
    server_call *call = (server_call *)task;
    take_version(call);
    if (!call->version) {
        server_call_finish(call, server_refuse_as("busy", "the models could not be loaded"));
    } else if (call->action == SERVER_LIST_MODELS) {
        server_listing_write(call->version, &call->reply);
        server_call_finish(call, LAYAC_OK);
    } else if (call->body.bytes <= SERVER_SMALL_BYTES && decode(call, SERVER_SMALL_BYTES) == LAYAC_OK) {
        take_request(task);
    } else {
        server_lane_post(&call->service->reader, task, take_request);
    }
}

void server_call_begin(server_call *call) {
    if (call->action == SERVER_RELOAD) {
        server_lane_post(&call->service->loader, &call->task, reload);
    } else if (call->service->condition == SERVER_LOADING) {
        server_lane_post(&call->service->loader, &call->task, begin_loaded);
    } else {
        begin_loaded(&call->task);
    }
}
