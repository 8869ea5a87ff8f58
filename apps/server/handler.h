/* One HTTP request, from its headers to its line in the log. libmicrohttpd calls both functions on the
 * network thread, with the server_http as `user`. */
#ifndef SERVER_HANDLER_H
#define SERVER_HANDLER_H

#include <microhttpd.h>

#include "server/http.h"

/* Called for the headers, for each piece of the body, at its end, and once more after a resumption. */
enum MHD_Result server_handler_step(void *user, struct MHD_Connection *connection, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_bytes, void **context);

void server_handler_end(void *user, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode reason);

/* NULL if memory ran out when the connection was opened. */
static inline server_peer *server_peer_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

#endif
