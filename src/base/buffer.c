/* Growable bytes. */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"

void *ly_buffer_extend(ly_buffer *buffer, size_t bytes) {
    if (buffer->failed || bytes > SIZE_MAX / 4 - buffer->bytes) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->bytes + bytes + 1;
    if (needed > buffer->capacity) {
        size_t capacity = ly_max(needed, ly_max(2 * buffer->capacity, 64));
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    char *start = buffer->data + buffer->bytes;
    buffer->bytes += bytes;
    buffer->data[buffer->bytes] = '\0';
    return start;
}

void ly_buffer_append(ly_buffer *buffer, const void *data, size_t bytes) {
    void *start = ly_buffer_extend(buffer, bytes);
    if (start && bytes > 0) {
        memcpy(start, data, bytes);
    }
}

void ly_buffer_puts(ly_buffer *buffer, const char *text) {
    ly_buffer_append(buffer, text, strlen(text));
}

void ly_buffer_putc(ly_buffer *buffer, char byte) {
    ly_buffer_append(buffer, &byte, 1);
}

void ly_buffer_append_utf8(ly_buffer *buffer, ly_span bytes) {
    for (size_t at = 0; at < bytes.bytes; at++) {
        size_t good = ly_utf8_valid_prefix(bytes.data + at, bytes.bytes - at);
        ly_buffer_append(buffer, bytes.data + at, good);
        at += good;
        ly_buffer_puts(buffer, at < bytes.bytes ? "\xEF\xBF\xBD" : "");
    }
}

void ly_buffer_printf(ly_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int bytes = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *start = ly_buffer_extend(buffer, bytes < 0 ? SIZE_MAX : (size_t)bytes);
    if (start) {
        va_start(arguments, format);
        vsnprintf(start, (size_t)bytes + 1, format, arguments);
        va_end(arguments);
    }
}

void ly_buffer_truncate(ly_buffer *buffer, size_t bytes) {
    if (bytes < buffer->bytes) {
        buffer->bytes = bytes;
        buffer->data[bytes] = '\0';
    }
}

void ly_buffer_reset(ly_buffer *buffer) {
    ly_buffer_truncate(buffer, 0);
    buffer->failed = false;
}

void ly_buffer_drop_front(ly_buffer *buffer, size_t bytes) {
    if (bytes > 0) {
        memmove(buffer->data, buffer->data + bytes, buffer->bytes - bytes);
        ly_buffer_truncate(buffer, buffer->bytes - bytes);
    }
}

ly_span ly_buffer_span(const ly_buffer *buffer) {
    return (ly_span){buffer->data ? buffer->data : "", buffer->bytes};
}

layac_status ly_buffer_status(const ly_buffer *buffer) {
    return buffer->failed ? ly_fail_memory() : LAYAC_OK;
}

layac_status ly_buffer_take(ly_buffer *buffer, char **text) {
    *text = NULL;
    if (!ly_buffer_extend(buffer, 0)) {
        ly_buffer_free(buffer);
        return ly_fail_memory();
    }
    *text = buffer->data;
    *buffer = (ly_buffer){0};
    return LAYAC_OK;
}

layac_status ly_buffer_finish(ly_buffer *buffer, layac_status status, char **text) {
    status = status == LAYAC_OK && text ? ly_buffer_take(buffer, text) : status;
    ly_buffer_free(buffer);
    return status;
}

void ly_buffer_free(ly_buffer *buffer) {
    free(buffer->data);
    *buffer = (ly_buffer){0};
}
