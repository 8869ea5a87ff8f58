/* The calling thread's latest failure as an HTTP response: one body that all clients can read. */
#ifndef SERVER_ERRORS_H
#define SERVER_ERRORS_H

#include "base/buffer.h"
#include "base/error.h"
#include "server/server.h"

#define server_refuse_as(code, ...) ly_fail_as(LAYAC_ERROR_REQUEST, code, __VA_ARGS__)
#define server_refuse(...) server_refuse_as("invalid_request", __VA_ARGS__)
#define server_refuse_at(key, ...) ly_refuse_at(key, "invalid_request", __VA_ARGS__)

enum { SERVER_CLIENT_LEFT = 499 };

/* The code that a client is given. It lasts as long as the process. */
const char *server_error_code(layac_status status);

/* The message without its path, which may hold a question's id: the user's text. */
const char *server_error_reason(void);

/* Writes the body, and returns the HTTP status. The message of "internal" is withheld. */
unsigned server_error_write(layac_status failure, server_dialect dialect, ly_buffer *out);

#endif
