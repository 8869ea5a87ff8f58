/* The daemon: its connections, their deadlines, and the wait for its sockets. */
#include "server/http.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/select.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "server/call.h"
#include "server/handler.h"
#include "server/limits.h"

enum { BUSY_SWEEP_MS = 20, IDLE_SWEEP_MS = 250, SELECTABLE_MOST = 900 };

/* ---- Connections ---- */

static void *on_first_line(void *user, const char *uri, struct MHD_Connection *connection) {
    (void)uri;
    if (server_peer_of(connection)) {
        server_peer_enter(&((server_http *)user)->peers, server_peer_of(connection), SERVER_UPLOADING);
    }
    return NULL;
}

static void on_connection(void *user, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event) {
    server_peers *peers = &((server_http *)user)->peers;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *peer = server_peer_open(
            peers, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    } else {
        server_peer_close(peers, *peer);
        *peer = NULL;
    }
}

/* ---- Deadlines ---- */

/* libmicrohttpd would not send a reply now, so this one goes around it. */
static void on_late(server_peer *peer) {
    server_call *call = peer->call;
    if (!call) {
        return;
    }
    server_call_fail(call, server_refuse_as("timeout", "the request did not arrive within %d seconds",
                                            SERVER_UPLOAD_MS / 1000));
    ly_buffer text = {0};
    ly_buffer_printf(&text,
                     "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: application/json\r\n"
                     "x-request-id: %s\r\nx-typesafe-request-id: %s\r\nContent-Length: %zu\r\n\r\n%s",
                     call->id, call->id, call->reply.bytes, ly_buffer_span(&call->reply).data);
    send(peer->socket, ly_buffer_span(&text).data, text.bytes, MSG_DONTWAIT);
    ly_buffer_free(&text);
}

static void on_waiting(server_peer *peer) {
    server_call_watch(peer->call, ly_clock_ms() - peer->since_ms);
}

static void on_gone(server_peer *peer) {
    server_call_abandon(peer->call);
}

static const server_watchers watchers = {on_late, on_waiting, on_gone};

/* ---- The daemon ---- */

layac_status server_http_start(server_http *http, server_service *service, int listener, bool on_loopback) {
    *http = (server_http){.service = service, .on_loopback = on_loopback};
    if (pipe(http->alarm) != 0 || fcntl(http->alarm[0], F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(http->alarm[1], F_SETFL, O_NONBLOCK) != 0) {
        return ly_fail(LAYAC_ERROR_IO, "cannot create a pipe: %s", strerror(errno));
    }
    if (getentropy(&http->id_start, sizeof http->id_start) != 0) {
        http->id_start = ly_hash_word((uint64_t)time(NULL)) + (uint64_t)getpid();
    }
    bool has_epoll = MHD_is_feature_supported(MHD_FEATURE_EPOLL) == MHD_YES;
    server_peers_init(&http->peers, has_epoll ? SERVER_CONNECTIONS_MOST : SELECTABLE_MOST);
    http->daemon = MHD_start_daemon(
        (has_epoll ? MHD_USE_EPOLL : 0) | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, server_handler_step, http,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)http->peers.most,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_URI_LOG_CALLBACK, on_first_line, http,
        MHD_OPTION_NOTIFY_COMPLETED, server_handler_end, http, MHD_OPTION_END);
    return http->daemon ? LAYAC_OK : ly_fail(LAYAC_ERROR_IO, "cannot start libmicrohttpd; is it installed?");
}

/* With epoll, the sets hold only its descriptor and the alarm. */
static void run_when_ready(server_http *http, int most_ms) {
    fd_set sets[3];
    int highest = http->alarm[0];
    MHD_UNSIGNED_LONG_LONG due_ms = 0;
    for (size_t i = 0; i < LY_COUNT(sets); i++) {
        FD_ZERO(&sets[i]);
    }
    FD_SET(http->alarm[0], &sets[0]);
    MHD_get_fdset2(http->daemon, &sets[0], &sets[1], &sets[2], &highest, FD_SETSIZE);
    bool is_due = MHD_get_timeout(http->daemon, &due_ms) == MHD_YES && due_ms == 0;
    struct timeval wait = {.tv_usec = is_due ? 0 : most_ms * 1000};
    if (select(highest + 1, &sets[0], &sets[1], &sets[2], &wait) > 0 && FD_ISSET(http->alarm[0], &sets[0])) {
        char rings[256];
        ssize_t bytes = read(http->alarm[0], rings, sizeof rings);
        (void)bytes;
    }
    MHD_run(http->daemon);
}

void server_http_turn(server_http *http) {
    int sweep_ms = http->calls > 0 || http->service->draining ? BUSY_SWEEP_MS : IDLE_SWEEP_MS;
    run_when_ready(http, sweep_ms);
    if (ly_clock_ms() - http->swept_ms >= sweep_ms) {
        server_peers_sweep(&http->peers, &watchers);
        http->swept_ms = ly_clock_ms();
    }
}

void server_http_stop_listening(server_http *http) {
    /* Those whom the system has let in already would be reset. */
    for (size_t before = SIZE_MAX; before != http->peers.count;) {
        before = http->peers.count;
        MHD_run(http->daemon);
    }
    int listener = MHD_quiesce_daemon(http->daemon);
    if (listener >= 0) {
        close(listener);
    }
}

void server_http_dismiss(server_http *http) {
    while (http->calls > 0) {
        server_peers_dismiss(&http->peers, &watchers);
        run_when_ready(http, BUSY_SWEEP_MS);
    }
}

void server_http_stop(server_http *http) {
    if (http->daemon) {
        MHD_stop_daemon(http->daemon);
        close(http->alarm[0]);
        close(http->alarm[1]);
    }
}
