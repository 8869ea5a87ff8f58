/* HTTP, on libmicrohttpd. Each connection has a thread, which reads a request, waits for the engine, and
 * writes the reply. */
#ifndef SERVER_HTTP_H
#define SERVER_HTTP_H

#include <sys/socket.h>

#include "server/service.h"

typedef struct server_http {
    server_service *service;
    bool on_loopback;
    int crowded_socket; /* A connection with this descriptor or a higher one gets 503, and is closed. */

    struct MHD_Daemon *daemon;
    uint64_t id_start; /* Random, so that replicas give different ids. */
    _Atomic uint64_t id_count;
} server_http;

/* Set the first three members and zero the rest. */
layac_status server_http_start(server_http *http);

/* Takes over a socket that was accepted. */
void server_http_add(server_http *http, int socket, const struct sockaddr *address, socklen_t address_bytes);

/* Drops the requests under way, and waits for their threads. */
void server_http_stop(server_http *http);

#endif
