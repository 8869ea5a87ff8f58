/* Reading a file or a pipe as its bytes arrive. */
#ifndef LY_BASE_STREAM_H
#define LY_BASE_STREAM_H

#include "base/buffer.h"

enum { LY_STREAM_PIECE_BYTES = 64 * 1024 };

/* For messages: the path, or "standard input" for "-". */
const char *ly_stream_name(const char *path);

/* The path "-" gives a copy of standard input. `*fd` is negative after a failure. */
layac_status ly_stream_open(const char *path, int *fd);

/* Whether a read would not wait, now or within the time. A negative time has no limit. */
bool ly_stream_is_ready(int fd, int timeout_ms);

/* Waits for up to one piece, and appends it. `*bytes` is 0 at the end. */
layac_status ly_stream_read(int fd, const char *name, ly_buffer *out, size_t *bytes);

/* Whether the path ends so, in any case. */
bool ly_stream_has_suffix(const char *path, const char *suffix);

#endif
