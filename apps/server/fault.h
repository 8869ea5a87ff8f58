/* Failures as HTTP responses: one body that all clients can read. */
#ifndef SERVER_FAULT_H
#define SERVER_FAULT_H

#include "server/exchange.h"

enum { SERVER_CLIENT_LEFT = 499 };

/* The code that a client is given for the calling thread's latest failure. It lasts as long as the process.
 */
const char *server_fault_code(layac_status status);

/* Writes the body for that failure, and returns the HTTP status. The message of "internal" is withheld. */
unsigned server_fault_write(layac_status failure, server_dialect dialect, ly_buffer *out);

/* The length of the JSON path that starts a message, as in "questions.team.type: is 7"; or 0. */
size_t server_fault_path_bytes(const char *message);

#endif
