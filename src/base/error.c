/* The calling thread's latest failure. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

enum { MESSAGE_BYTES = 2048, CODE_BYTES = 48 };

static _Thread_local char last_message[MESSAGE_BYTES];
static _Thread_local char last_code[CODE_BYTES];

static const char *default_code(layac_status status) {
    static const char *const codes[] = {
        [LAYAC_OK] = "ok",
        [LAYAC_ERROR_REQUEST] = "invalid_request",
        [LAYAC_ERROR_ARGUMENT] = "invalid_argument",
        [LAYAC_ERROR_MODEL] = "invalid_model",
        [LAYAC_ERROR_NOT_FOUND] = "not_found",
        [LAYAC_ERROR_IO] = "io",
        [LAYAC_ERROR_MEMORY] = "out_of_memory",
        [LAYAC_ERROR_DEVICE] = "device",
        [LAYAC_ERROR_NUMERIC] = "not_finite",
        [LAYAC_ERROR_NETWORK] = "network",
        [LAYAC_ERROR_CANCELLED] = "cancelled",
    };
    return (size_t)status < sizeof codes / sizeof *codes ? codes[status] : "internal";
}

/* Messages quote users' text and file names. They end up in JSON and on terminals, so they are kept
 * valid UTF-8, on one line, with nothing that steers a display. */
static void make_printable(char *text) {
    size_t left = strlen(text);
    while (left > 0) {
        uint32_t point = 0;
        size_t bytes = ly_utf8_decode(text, left, &point);
        if (bytes == 0 || ly_point_steers_display(point)) {
            bytes = bytes ? bytes : 1;
            memset(text, point == '\n' || point == '\t' ? ' ' : '?', bytes);
        }
        text += bytes;
        left -= bytes;
    }
}

layac_status layac_error_set(layac_status status, const char *code, const char *format, ...) {
    /* Written aside first, because the arguments may point at the record. */
    char message[MESSAGE_BYTES];
    char word[CODE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(word, sizeof word, "%s", code ? code : default_code(status));
    make_printable(message);
    memcpy(last_message, message, strlen(message) + 1);
    memcpy(last_code, word, strlen(word) + 1);
    return status;
}

const char *layac_error_message(void) {
    return last_message;
}

const char *layac_error_code(void) {
    return last_code;
}
