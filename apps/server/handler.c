/* From libmicrohttpd's callbacks to calls, and from their outcomes to replies. */
#include "server/handler.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/hash.h"
#include "server/access.h"
#include "server/fault.h"
#include "server/limits.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/routes.h"

static const char PAGE_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

typedef struct request {
    server_call call; /* First. */
    struct MHD_Connection *connection;
    server_peer *peer;
    int alarm;
    const server_route *route; /* NULL if the path is unknown. */
    double started_ms;
    size_t received_bytes;
    bool trusted;
    bool begun;
    bool replied;
} request;

static const char *header(const request *self, const char *name) {
    return MHD_lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

static bool asks_question(const request *self) {
    return self->route && self->route->action <= SERVER_ROUTE;
}

/* ---- Headers ---- */

static layac_status check_access(const server_http *http, request *self) {
    const server_settings *settings = &http->service->settings;
    const char *authorization = header(self, MHD_HTTP_HEADER_AUTHORIZATION);
    bool is_admin = self->route->guard == SERVER_ADMIN;
    const char *key = is_admin ? settings->admin_key : settings->key;
    layac_status status = LAYAC_OK;
    if (key && !server_access_has_key(authorization, key)) {
        status = server_refuse_as("unauthorized", "the key is %s; send it as \"Authorization: Bearer KEY\"",
                                  authorization ? "wrong" : "missing");
    } else if (!key && is_admin) {
        status = server_refuse_as("forbidden", "the server has no LAYAC_ADMIN_KEY; send it SIGHUP instead");
    } else if (!key) {
        status = server_access_check_site(header(self, MHD_HTTP_HEADER_HOST),
                                          header(self, MHD_HTTP_HEADER_ORIGIN), http->on_loopback);
    }
    self->trusted = status == LAYAC_OK;
    return self->route->guard == SERVER_OPEN ? LAYAC_OK : status;
}

static uint64_t stated_bytes(const request *self) {
    const char *length = header(self, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

static layac_status check_size(uint64_t bytes) {
    if (bytes > SERVER_BODY_BYTES_MOST) {
        return server_refuse_as("body_too_large", "the body is over the limit of %d MiB; split the request",
                                SERVER_BODY_BYTES_MOST >> 20);
    }
    return LAYAC_OK;
}

static layac_status check_headers(const server_http *http, request *self, const char *method) {
    if (!self->route) {
        return server_refuse_as("not_found", "there is no such route; see /openapi.json");
    }
    if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, self->route->method) != 0) {
        return server_refuse_as("method_not_allowed", "%s takes %s", self->route->path, self->route->method);
    }
    LY_TRY(check_access(http, self));
    LY_TRY(check_size(stated_bytes(self)));
    const char *type = header(self, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (type && strncasecmp(type, "multipart/", strlen("multipart/")) == 0) {
        return server_refuse_as("unsupported_media", "the models read only text; send JSON, with no files");
    }
    return server_encoding_read(header(self, MHD_HTTP_HEADER_CONTENT_ENCODING), &self->call.encoding);
}

/* libmicrohttpd wakes only a thread of its own. A full pipe has rung already. */
static void resume(server_call *call) {
    int alarm = ((request *)call)->alarm;
    MHD_resume_connection(((request *)call)->connection); /* The call may be gone after this. */
    ssize_t written = write(alarm, "", 1);
    (void)written;
}

static request *open_request(server_http *http, struct MHD_Connection *connection, const char *path) {
    const server_settings *settings = &http->service->settings;
    request *self = server_peer_of(connection) ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        return NULL;
    }
    self->connection = connection;
    self->alarm = http->alarm[1];
    self->peer = server_peer_of(connection);
    self->peer->call = &self->call;
    self->route = server_route_find(path);
    self->started_ms = ly_clock_ms();
    server_call *call = &self->call;
    call->service = http->service;
    call->finished = resume;
    snprintf(call->id, sizeof call->id, "%016" PRIx64 "%016" PRIx64,
             ly_hash_word(http->id_start + ++http->id_count), http->id_start);
    if (self->route) {
        call->action = self->route->action;
        call->exchange =
            (server_exchange){.dialect = self->route->dialect ? self->route->dialect : settings->dialect,
                              .batch = self->route->batch,
                              .strict = settings->strict,
                              .min_confidence = settings->min_confidence};
    }
    http->calls++;
    return self;
}

/* ---- The body ---- */

static layac_status keep_upload(request *self, ly_span piece) {
    server_call *call = &self->call;
    LY_TRY(check_size(self->received_bytes));
    if (!asks_question(self)) {
        return LAYAC_OK;
    }
    LY_TRY(server_service_hold(call->service, &call->held_bytes, self->received_bytes,
                               self->received_bytes <= SERVER_SMALL_BYTES));
    ly_buffer_append(&call->body, piece.data, piece.bytes);
    return ly_buffer_status(&call->body);
}

/* A reply cannot start in mid-upload, and SDKs take a reset for a reason to send it all again. So the rest of
 * a refused body is read and dropped. */
static enum MHD_Result take_upload(request *self, ly_span piece) {
    self->received_bytes += piece.bytes;
    layac_status status = self->call.status ? LAYAC_OK : keep_upload(self, piece);
    if (status != LAYAC_OK) {
        server_call_fail(&self->call, status);
    }
    return self->received_bytes <= SERVER_DISCARDED_BYTES_MOST ? MHD_YES : MHD_NO;
}

/* ---- The reply ---- */

static void add_timing(struct MHD_Response *response, double ms) {
    char text[64];
    int start = snprintf(text, sizeof text, "inference;dur=");
    uint64_t microseconds = (uint64_t)(ms * 1e3);
    snprintf(text + start, sizeof text - (size_t)start, "%" PRIu64 ".%03d", microseconds / 1000,
             (int)(microseconds % 1000));
    MHD_add_response_header(response, "Server-Timing", text);
    MHD_add_response_header(response, "X-Inference-Time-Ms", text + start);
}

static void add_headers(const request *self, struct MHD_Response *response) {
    const server_call *call = &self->call;
    bool succeeded = call->status == MHD_HTTP_OK;
    const char *method = self->route ? self->route->method : "";
    const char *type = succeeded && self->route ? self->route->content_type : NULL;
    const char *const headers[][2] = {
        {"Content-Type", type ? type : "application/json"},
        {"x-request-id", call->id},
        {"x-typesafe-request-id", call->id},
        {"X-Model-Version", call->version_id[0] ? call->version_id : NULL},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", call->action == SERVER_SHOW_FILE ? PAGE_POLICY : NULL},
        {"Allow", call->status != MHD_HTTP_METHOD_NOT_ALLOWED ? NULL
                  : method[0] == 'G'                          ? "GET, HEAD"
                                                              : method},
        {"WWW-Authenticate", call->status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Retry-After", call->status == MHD_HTTP_SERVICE_UNAVAILABLE ? "1" : NULL},
        {"Connection", call->service->draining ? "close" : NULL},
    };
    for (size_t i = 0; i < LY_COUNT(headers); i++) {
        if (headers[i][1]) {
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
        }
    }
    if (succeeded && call->action == SERVER_ANSWER) {
        add_timing(response, call->inference_ms);
    }
}

/* The body stays the call's, which outlives the response. */
static enum MHD_Result reply(server_http *http, request *self) {
    ly_span body = ly_buffer_span(&self->call.reply);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.bytes, (void *)body.data, MHD_RESPMEM_PERSISTENT);
    if (!response) {
        return MHD_NO;
    }
    add_headers(self, response);
    self->replied = true;
    server_peer_enter(&http->peers, self->peer, SERVER_REPLYING);
    enum MHD_Result result = MHD_queue_response(self->connection, self->call.status, response);
    MHD_destroy_response(response);
    return result;
}

static layac_status show(server_http *http, request *self) {
    server_service *service = http->service;
    ly_buffer *out = &self->call.reply;
    if (self->route->action == SERVER_SHOW_HEALTH) {
        server_service_write_health(service, self->trusted, out);
    } else if (self->route->action == SERVER_SHOW_METRICS) {
        server_service_write_metrics(service, http->peers.count, out);
    } else if (self->route->action == SERVER_SHOW_FILE) {
        ly_span file = ly_embedded_span(self->route->file_start, self->route->file_end);
        ly_buffer_append(out, file.data, file.bytes);
    } else if (service->draining || service->condition != SERVER_SERVING) {
        return server_refuse_as("busy", "the server is %s",
                                service->draining ? "stopping" : "loading its models");
    } else {
        ly_buffer_puts(out, "{\"status\": \"ready\"}");
    }
    self->call.status = MHD_HTTP_OK;
    return ly_buffer_status(out);
}

static enum MHD_Result act(server_http *http, request *self) {
    server_service *service = http->service;
    layac_status status = LAYAC_OK;
    if (self->route->action >= SERVER_SHOW_HEALTH) {
        status = show(http, self);
    } else if (self->peer->phase == SERVER_CLOSING) {
        return MHD_NO;
    } else if (asks_question(self) && service->queued >= service->settings.queue_most) {
        status = server_refuse_as("busy", "the queue of %zu requests is full; try again", service->queued);
    } else {
        service->queued += asks_question(self);
        self->begun = true;
        server_peer_enter(&http->peers, self->peer, SERVER_WORKING);
        MHD_suspend_connection(self->connection); /* Before any other thread could resume it. */
        server_call_begin(&self->call);
        return MHD_YES;
    }
    if (status != LAYAC_OK) {
        server_call_fail(&self->call, status);
    }
    return reply(http, self);
}

/* ---- libmicrohttpd's callbacks ---- */

enum MHD_Result server_handler_step(void *user, struct MHD_Connection *connection, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_bytes, void **context) {
    (void)version;
    server_http *http = user;
    request *self = *context;
    if (!self) {
        self = *context = open_request(http, connection, path);
        layac_status status = self ? check_headers(http, self, method) : LAYAC_OK;
        if (status == LAYAC_OK) {
            return self ? MHD_YES : MHD_NO;
        }
        server_call_fail(&self->call, status);
        bool at_once =
            header(self, MHD_HTTP_HEADER_EXPECT) || stated_bytes(self) > SERVER_DISCARDED_BYTES_MOST;
        return at_once ? reply(http, self) : MHD_YES;
    }
    if (*upload_bytes > 0) {
        ly_span piece = {upload, *upload_bytes};
        *upload_bytes = 0;
        return take_upload(self, piece);
    }
    return self->call.status ? reply(http, self) : act(http, self);
}

static void log_request(const request *self, const char *route, unsigned status, double ms) {
    const server_call *call = &self->call;
    ly_buffer line = server_log_begin(status >= 500 ? "error" : "info", "request");
    ly_json_put_string(&line, "id", call->id);
    ly_json_put_string(&line, "route", route);
    ly_json_put_integer(&line, "status", status);
    ly_json_put_double(&line, "ms", ly_json_round(ms, 3));
    if (call->code) {
        ly_json_put_string(&line, "code", call->code);
    }
    if (call->version_id[0]) {
        ly_json_put_string(&line, "model_version", call->version_id);
    }
    if (call->facts.bytes > 1 && !call->facts.failed) {
        ly_buffer_printf(&line, ", %s", call->facts.data + 1);
    }
    server_log_end(&line);
}

void server_handler_end(void *user, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode reason) {
    (void)reason;
    server_http *http = user;
    request *self = *context;
    if (server_peer_of(connection)) {
        server_peer_of(connection)->call = NULL;
        server_peer_enter(&http->peers, server_peer_of(connection), SERVER_IDLE);
    }
    if (!self) {
        return;
    }
    const char *route = self->route ? self->route->path : "other";
    unsigned status = self->call.status ? self->call.status : 499;
    double ms = ly_clock_ms() - self->started_ms;
    server_count_request(route, status);
    if (status == MHD_HTTP_OK && self->call.action == SERVER_ANSWER) {
        server_observe(SERVER_REQUEST_SECONDS, ms / 1e3);
    }
    bool is_probe = status == MHD_HTTP_OK && self->call.action >= SERVER_SHOW_HEALTH;
    if (http->service->settings.logging >= SERVER_LOG_REQUESTS && !is_probe) {
        log_request(self, route, status, ms);
    }
    http->service->queued -= self->begun && asks_question(self);
    http->calls--;
    server_call_end(&self->call);
    free(self);
    *context = NULL;
}
