/* Opening and reading, whether or not the descriptor blocks. */
#include "base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"

const char *ly_stream_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

layac_status ly_stream_open(const char *path, int *fd) {
    *fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? ly_file_fail("open", ly_stream_name(path)) : LAYAC_OK;
}

bool ly_stream_is_ready(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

layac_status ly_stream_read(int fd, const char *name, ly_buffer *out, size_t *bytes) {
    char piece[LY_STREAM_PIECE_BYTES];
    ssize_t count = 0;
    while ((count = read(fd, piece, sizeof piece)) < 0) {
        if (errno != EINTR && errno != EAGAIN) {
            return ly_file_fail("read", name);
        }
        ly_stream_is_ready(fd, -1);
    }
    *bytes = (size_t)count;
    ly_buffer_append(out, piece, *bytes);
    return ly_buffer_status(out);
}

bool ly_stream_has_suffix(const char *path, const char *suffix) {
    return strlen(path) >= strlen(suffix) && strcasecmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}
