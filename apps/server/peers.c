/* Keeping time for connections. A connection is ended by shutting its socket, which its thread notices. */
#include "server/peers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/system.h"
#include "server/errors.h"

server_peer *server_peer_open(server_peers *peers, int socket) {
    server_peer *peer = malloc(sizeof *peer);
    if (peer) {
        *peer = (server_peer){.socket = socket, .phase = SERVER_IDLE, .since_ms = ly_clock_ms()};
        ly_list_init(&peer->link);
        pthread_mutex_lock(&peers->lock);
        ly_list_append(&peers->all, &peer->link);
        peers->count++;
        pthread_mutex_unlock(&peers->lock);
    }
    peers->opened++;
    return peer;
}

void server_peer_close(server_peers *peers, server_peer *peer) {
    if (peer) {
        pthread_mutex_lock(&peers->lock);
        ly_list_remove(&peer->link);
        peers->count--;
        pthread_mutex_unlock(&peers->lock);
        free(peer);
    }
}

void server_peer_enter(server_peers *peers, server_peer *peer, server_phase phase, const char *id) {
    uint64_t idle_bytes = phase == SERVER_IDLE ? ly_system_bytes_received(peer->socket) : 0;
    pthread_mutex_lock(&peers->lock);
    peer->since_ms = peer->phase == phase ? peer->since_ms : ly_clock_ms();
    peer->phase = phase;
    peer->idle_bytes = idle_bytes;
    peer->id = id;
    pthread_mutex_unlock(&peers->lock);
}

bool server_peer_has_left(const server_peer *peer) {
    char byte = 0;
    ssize_t bytes = recv(peer->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return bytes == 0 || (bytes < 0 && errno != EAGAIN && errno != EINTR);
}

/* libmicrohttpd would not send a reply in mid-upload, so this one goes around it. */
static void say_late(server_peer *peer) {
    ly_buffer body = {0};
    ly_buffer text = {0};
    layac_status status = server_refuse_as("timeout", "the request did not arrive in time");
    server_error_write(status, SERVER_LAYA, &body);
    ly_buffer_printf(&text,
                     "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: application/json\r\n"
                     "x-request-id: %s\r\nx-typesafe-request-id: %s\r\nContent-Length: %zu\r\n\r\n%s",
                     peer->id, peer->id, body.bytes, ly_buffer_span(&body).data);
    send(peer->socket, ly_buffer_span(&text).data, text.bytes, MSG_DONTWAIT);
    peer->is_late = true;
    ly_buffer_free(&text);
    ly_buffer_free(&body);
}

bool server_peers_sweep(server_peers *peers, double upload_ms, double idle_ms) {
    bool is_busy = false;
    pthread_mutex_lock(&peers->lock);
    double now_ms = ly_clock_ms();
    for (ly_link *link = peers->all.next; link != &peers->all; link = link->next) {
        server_peer *peer = (server_peer *)link;
        /* libmicrohttpd says nothing of a request until its first line is whole. */
        if (peer->phase == SERVER_IDLE && ly_system_bytes_received(peer->socket) > peer->idle_bytes) {
            peer->phase = SERVER_UPLOADING;
            peer->since_ms = now_ms;
        }
        double patience_ms = peer->phase == SERVER_UPLOADING ? upload_ms : idle_ms;
        if (peer->phase != SERVER_WORKING && now_ms - peer->since_ms >= patience_ms) {
            if (peer->id && !peer->is_late) {
                say_late(peer);
            }
            shutdown(peer->socket, SHUT_RDWR);
        }
        is_busy |= peer->phase != SERVER_IDLE;
    }
    pthread_mutex_unlock(&peers->lock);
    return is_busy;
}
