/* The calling thread's latest failure. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/quote.h"
#include "base/utf8.h"

enum { MESSAGE_BYTES = 2048, CODE_BYTES = 48, PATH_BYTES = 512, KEY_BYTES = 128, STEPS_MAX = 8 };

typedef struct step {
    bool is_index;
    size_t size; /* The index, or the bytes of the key. */
    char key[KEY_BYTES];
} step;

struct ly_error {
    char message[MESSAGE_BYTES]; /* If there is a path: that, ": ", and the reason. */
    char code[CODE_BYTES];
    char path[PATH_BYTES];
    step steps[STEPS_MAX]; /* The innermost first. */
    size_t step_count;
};

static _Thread_local ly_error latest;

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
    memcpy(latest.message, message, strlen(message) + 1);
    memcpy(latest.code, word, strlen(word) + 1);
    latest.path[0] = '\0';
    latest.step_count = 0;
    return status;
}

layac_status layac_error_raise(layac_status status, const char *code, const char *message) {
    return layac_error_set(status, code, "%s", message ? message : "");
}

/* What does not fit is dropped. */
static void append(char *text, size_t capacity, const char *more) {
    const size_t used = strlen(text);
    const size_t bytes = ly_utf8_valid_prefix(more, ly_min(strlen(more), capacity - used - 1));
    memcpy(text + used, more, bytes);
    text[used + bytes] = '\0';
}

void ly_error_append(const char *sentence) {
    append(latest.message, sizeof latest.message, sentence);
}

static void write_path(void) {
    latest.path[0] = '\0';
    for (size_t i = latest.step_count; i-- > 0;) {
        const step *each = &latest.steps[i];
        ly_phrase part;
        if (each->is_index) {
            snprintf(part.text, sizeof part.text, "[%zu]", each->size);
        } else {
            part = ly_path_step((ly_span){each->key, each->size});
        }
        append(latest.path, sizeof latest.path, part.text + (part.text[0] == '.' && !latest.path[0]));
    }
}

void layac_error_locate(const char *key, size_t key_bytes, size_t index) {
    if (latest.step_count == STEPS_MAX) {
        return;
    }
    char reason[MESSAGE_BYTES] = "";
    append(reason, sizeof reason,
           latest.message + (latest.step_count ? strlen(latest.path) + strlen(": ") : 0));
    step *added = &latest.steps[latest.step_count++];
    *added = (step){.is_index = !key, .size = index};
    if (key) {
        added->size = ly_utf8_valid_prefix(key, ly_min(key_bytes, KEY_BYTES - 1));
        memcpy(added->key, key, added->size);
    }
    write_path();
    snprintf(latest.message, sizeof latest.message, "%s: ", latest.path);
    ly_error_append(reason);
}

const char *layac_error_message(void) {
    return latest.message;
}

const char *layac_error_code(void) {
    return latest.code;
}

const char *layac_error_path(void) {
    return latest.path;
}

bool layac_error_step(size_t depth, layac_text *key, size_t *index) {
    if (depth >= latest.step_count || !key || !index) {
        return false;
    }
    const step *found = &latest.steps[latest.step_count - 1 - depth];
    *key = found->is_index ? (layac_text){0} : (layac_text){found->key, found->size};
    *index = found->is_index ? found->size : 0;
    return true;
}

ly_error *ly_error_save(void) {
    ly_error *saved = malloc(sizeof *saved);
    if (saved) {
        *saved = latest;
    }
    return saved;
}

layac_status ly_error_repeat(const ly_error *saved, layac_status status) {
    if (!saved) {
        return ly_fail_memory();
    }
    latest = *saved;
    return status;
}
