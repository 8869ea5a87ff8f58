/* From libmicrohttpd's callbacks to calls, and from their outcomes to replies. */
#include "server/http.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/module.h"
#include "base/system.h"
#include "server/access.h"
#include "server/call.h"
#include "server/limits.h"

/* ---- libmicrohttpd ---- */

/* It is loaded when a server starts: see base/module.h. */
// clang-format off
#define FUNCTIONS(apply)                                                                                     \
    apply(start_daemon) apply(stop_daemon) apply(add_connection) apply(get_connection_info)                  \
    apply(lookup_connection_value) apply(create_response_from_buffer) apply(add_response_header)             \
    apply(queue_response) apply(destroy_response)
// clang-format on
#define DECLARE(name) __typeof__(MHD_##name) *(name);
#define IMPORT(name) mhd.name = LY_IMPORT(&library, MHD_##name);

static struct { FUNCTIONS(DECLARE) } mhd;

static layac_status load_library(void) {
    ly_module library = LY_IMPORT_OPEN("libmicrohttpd.so.12");
    FUNCTIONS(IMPORT)
    return library.problem[0] ? ly_fail(LAYAC_ERROR_IO, "the server needs libmicrohttpd: %s", library.problem)
                              : LAYAC_OK;
}

/* ---- Headers ---- */

static const char PAGE_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

typedef struct request {
    server_call call;
    server_http *http;
    struct MHD_Connection *connection;
    size_t received_bytes;
    bool is_replied;
} request;

/* NULL if memory ran out when the connection was opened. */
static server_peer *peer_of(struct MHD_Connection *connection) {
    return mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static const char *header(const request *self, const char *name) {
    return mhd.lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

static bool is_crowded_out(const request *self) {
    return self->call.peer->socket >= self->http->crowded_socket;
}

static layac_status check_access(request *self) {
    const server_settings *settings = &self->call.service->settings;
    const char *authorization = header(self, MHD_HTTP_HEADER_AUTHORIZATION);
    bool is_admin = self->call.route->guard == SERVER_ADMIN;
    const char *key = is_admin ? settings->admin_key : settings->key;
    layac_status status = LAYAC_OK;
    if (key && !server_access_has_key(authorization, key)) {
        status = server_refuse_as("unauthorized", "the key is %s; send it as \"Authorization: Bearer KEY\"",
                                  authorization ? "wrong" : "missing");
    } else if (!key && is_admin) {
        status = server_refuse_as("forbidden", "the server has no LAYAC_ADMIN_KEY; send it SIGHUP instead");
    } else if (!key) {
        status = server_access_check_site(header(self, MHD_HTTP_HEADER_HOST),
                                          header(self, MHD_HTTP_HEADER_ORIGIN), self->http->on_loopback);
    }
    self->call.is_trusted = status == LAYAC_OK;
    return self->call.route->guard == SERVER_OPEN ? LAYAC_OK : status;
}

static uint64_t stated_bytes(const request *self) {
    const char *length = header(self, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

static layac_status check_size(uint64_t bytes) {
    if (bytes > SERVER_BODY_BYTES_MAX) {
        return server_refuse_as("body_too_large", "the body is over the limit of %d MiB; split the request",
                                SERVER_BODY_BYTES_MAX >> 20);
    }
    return LAYAC_OK;
}

static layac_status check_headers(request *self, const char *method) {
    const server_route *route = self->call.route;
    if (!route) {
        return server_refuse_as("not_found", "there is no such route; see /openapi.json");
    }
    if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, route->method) != 0) {
        return server_refuse_as("method_not_allowed", "%s takes %s", route->path, route->method);
    }
    LY_TRY(check_access(self));
    if (route->has_body && is_crowded_out(self)) {
        return server_refuse_as("busy", "the server is at its limit of open files; try again");
    }
    LY_TRY(check_size(stated_bytes(self)));
    const char *type = header(self, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (type && strncasecmp(type, "multipart/", strlen("multipart/")) == 0) {
        return server_refuse_as("unsupported_media", "the models read only text; send JSON, with no files");
    }
    return server_encoding_read(header(self, MHD_HTTP_HEADER_CONTENT_ENCODING), &self->call.encoding);
}

static request *open_request(server_http *http, struct MHD_Connection *connection, const char *path) {
    request *self = peer_of(connection) ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        return NULL;
    }
    self->http = http;
    self->connection = connection;
    server_call *call = &self->call;
    call->service = http->service;
    call->peer = peer_of(connection);
    call->route = server_route_find(path, http->service->settings.root_path);
    call->started_ms = ly_clock_ms();
    snprintf(call->id, sizeof call->id, "%016" PRIx64 "%016" PRIx64,
             ly_hash_word(http->id_start + ++http->id_count), http->id_start);
    server_peer_enter(&http->service->peers, call->peer, SERVER_UPLOADING, call->id);
    return self;
}

/* ---- The body ---- */

static layac_status keep_upload(request *self, ly_span piece) {
    LY_TRY(check_size(self->received_bytes));
    if (!self->call.route->has_body) {
        return LAYAC_OK;
    }
    LY_TRY(server_call_hold(&self->call, self->received_bytes, self->received_bytes <= SERVER_SMALL_BYTES));
    ly_buffer_append(&self->call.body, piece.data, piece.bytes);
    return ly_buffer_status(&self->call.body);
}

/* A reply cannot start in mid-upload, and SDKs take a reset for a reason to send it all again. So the rest of
 * a refused body is read and dropped. */
static enum MHD_Result take_upload(request *self, ly_span piece) {
    self->received_bytes += piece.bytes;
    layac_status status = self->call.status ? LAYAC_OK : keep_upload(self, piece);
    if (status != LAYAC_OK) {
        server_call_settle(&self->call, status);
    }
    return self->received_bytes <= SERVER_DISCARDED_BYTES_MAX ? MHD_YES : MHD_NO;
}

/* ---- The reply ---- */

static void add_timing(struct MHD_Response *response, double ms) {
    char text[64];
    int start = snprintf(text, sizeof text, "inference;dur=");
    uint64_t microseconds = (uint64_t)(ms * 1e3);
    snprintf(text + start, sizeof text - (size_t)start, "%" PRIu64 ".%03d", microseconds / 1000,
             (int)(microseconds % 1000));
    mhd.add_response_header(response, "Server-Timing", text);
    mhd.add_response_header(response, "X-Inference-Time-Ms", text + start);
}

static void add_headers(const request *self, struct MHD_Response *response) {
    const server_call *call = &self->call;
    const server_route *served = call->status == MHD_HTTP_OK ? call->route : NULL;
    const char *method = call->route ? call->route->method : "";
    const char *allowed = strcmp(method, "GET") == 0 ? "GET, HEAD" : method;
    const char *const headers[][2] = {
        {"Content-Type", served && served->content_type ? served->content_type : "application/json"},
        {"x-request-id", call->id},
        {"x-typesafe-request-id", call->id},
        {"X-Model-Version", call->version_id[0] ? call->version_id : NULL},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", served && served->file_start ? PAGE_POLICY : NULL},
        {"Allow", call->status == MHD_HTTP_METHOD_NOT_ALLOWED ? allowed : NULL},
        {"WWW-Authenticate", call->status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Retry-After", call->status == MHD_HTTP_SERVICE_UNAVAILABLE ? "1" : NULL},
        {"Connection", call->service->is_draining || is_crowded_out(self) ? "close" : NULL},
    };
    for (size_t i = 0; i < LY_COUNT(headers); i++) {
        if (headers[i][1]) {
            mhd.add_response_header(response, headers[i][0], headers[i][1]);
        }
    }
    if (served && call->inference_ms > 0) {
        add_timing(response, call->inference_ms);
    }
}

/* The body stays the call's, which outlives the response. */
static enum MHD_Result reply(request *self) {
    ly_span body = ly_buffer_span(&self->call.reply);
    struct MHD_Response *response =
        mhd.create_response_from_buffer(body.bytes, (void *)body.data, MHD_RESPMEM_PERSISTENT);
    if (!response) {
        return MHD_NO;
    }
    add_headers(self, response);
    self->is_replied = true;
    server_call_report(&self->call); /* First, so that whoever has the reply finds it counted. */
    server_peer_enter(&self->call.service->peers, self->call.peer, SERVER_REPLYING, NULL);
    enum MHD_Result result = mhd.queue_response(self->connection, self->call.status, response);
    mhd.destroy_response(response);
    return result;
}

/* ---- libmicrohttpd's callbacks ---- */

static void on_connection(void *user, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event) {
    server_peers *peers = &((server_http *)user)->service->peers;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket = mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *peer = server_peer_open(peers, socket);
    } else {
        server_peer_close(peers, *peer);
        *peer = NULL;
    }
}

static void *on_first_line(void *user, const char *uri, struct MHD_Connection *connection) {
    (void)uri;
    if (peer_of(connection)) {
        server_peer_enter(&((server_http *)user)->service->peers, peer_of(connection), SERVER_UPLOADING,
                          NULL);
    }
    return NULL;
}

/* Called for the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_bytes, void **context) {
    (void)version;
    request *self = *context;
    if (!self) {
        self = *context = open_request(user, connection, path);
        layac_status status = self ? check_headers(self, method) : LAYAC_OK;
        if (status == LAYAC_OK) {
            return self ? MHD_YES : MHD_NO;
        }
        server_call_settle(&self->call, status);
        bool at_once =
            header(self, MHD_HTTP_HEADER_EXPECT) || stated_bytes(self) > SERVER_DISCARDED_BYTES_MAX;
        return at_once ? reply(self) : MHD_YES;
    }
    if (*upload_bytes > 0) {
        ly_span piece = {upload, *upload_bytes};
        *upload_bytes = 0;
        return take_upload(self, piece);
    }
    if (!self->call.status) {
        server_peer_enter(&self->call.service->peers, self->call.peer, SERVER_WORKING, NULL);
        server_call_settle(&self->call, server_call_run(&self->call));
    }
    return self->call.status == SERVER_CLIENT_LEFT ? MHD_NO : reply(self);
}

static void on_end(void *user, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode reason) {
    (void)reason;
    request *self = *context;
    if (peer_of(connection)) {
        server_peer_enter(&((server_http *)user)->service->peers, peer_of(connection), SERVER_IDLE, NULL);
    }
    if (!self) {
        return;
    }
    server_call *call = &self->call;
    if (!self->is_replied) {
        if (!call->status) {
            server_call_settle(call,
                               server_refuse_as(call->peer->is_late ? "timeout" : "abandoned", "ended"));
        }
        server_call_report(call);
    }
    server_call_free(call);
    free(self);
    *context = NULL;
}

/* ---- The daemon ---- */

layac_status server_http_start(server_http *http) {
    enum { STACK_BYTES = 4 << 20 }; /* It holds the deepest JSON. */
    LY_TRY(load_library());
    if (!ly_system_random(&http->id_start, sizeof http->id_start)) {
        http->id_start = ly_hash_word((uint64_t)time(NULL)) + (uint64_t)getpid();
    }
    const struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, INT32_MAX}, /* The listener keeps to its own. */
        {MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, http},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_first_line, http},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_end, http},
        {MHD_OPTION_END},
    };
    http->daemon = mhd.start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC,
        0, NULL, NULL, on_request, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return http->daemon ? LAYAC_OK : ly_fail(LAYAC_ERROR_IO, "cannot start libmicrohttpd");
}

void server_http_add(server_http *http, int socket, const struct sockaddr *address, socklen_t address_bytes) {
    mhd.add_connection(http->daemon, socket, address, address_bytes);
}

void server_http_stop(server_http *http) {
    if (http->daemon) {
        mhd.stop_daemon(http->daemon);
    }
}
