/* The open connections and their deadlines. Any thread may use them.
 *
 * libmicrohttpd times only silence, so it would let a trickled request pass. */
#ifndef SERVER_PEERS_H
#define SERVER_PEERS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/list.h"

typedef enum server_phase { SERVER_IDLE, SERVER_UPLOADING, SERVER_WORKING, SERVER_REPLYING } server_phase;

typedef struct server_peer {
    ly_link link; /* First. */
    int socket;
    server_phase phase;
    double since_ms;
    uint64_t idle_bytes; /* What it had sent when it fell idle. */
    const char *id;      /* Of the request that it is uploading, once the headers are in; or NULL. */
    atomic_bool is_late; /* It has been told that its upload took too long, and shut. */
} server_peer;

typedef struct server_peers {
    pthread_mutex_t lock;
    ly_link all;
    atomic_size_t count;
    atomic_size_t opened; /* Since the start. */
} server_peers;

/* NULL if memory ran out. */
server_peer *server_peer_open(server_peers *peers, int socket);
void server_peer_close(server_peers *peers, server_peer *peer);

/* `id` may be NULL, and must last until the next call. */
void server_peer_enter(server_peers *peers, server_peer *peer, server_phase phase, const char *id);

/* Whether the client has closed the connection, or the server has shut it. */
bool server_peer_has_left(const server_peer *peer);

/* Shuts those whose upload has taken `upload_ms`, or that have been idle or slow to read for `idle_ms`.
 * Returns whether any has a request under way. */
bool server_peers_sweep(server_peers *peers, double upload_ms, double idle_ms);

#endif
