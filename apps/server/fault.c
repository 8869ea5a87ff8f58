/* Statuses and bodies of errors, in each dialect. */
#include "server/fault.h"

/* The form of "detail" in the Jev dialect. */
typedef enum form { TEXT, LIST, OBJECT } form;

typedef struct kind {
    const char *code;
    unsigned status;
    unsigned jev_status; /* 0 for a fault of transport, which is the same in all dialects. */
    form jev_form;
} kind;

static const kind kinds[] = {
    {"internal", 500},
    {"invalid_request", 422, 422, LIST},
    {"missing_field", 400, 422, LIST},
    {"unknown_type", 422, 400, OBJECT},
    {"unknown_model", 422, 400, OBJECT},
    {"unsupported", 422, 400, OBJECT},
    {"too_many", 413, 400, TEXT},
    {"max_tokens_exceeded", 413, 400, OBJECT},
    {"invalid_json", 400},
    {"unauthorized", 401},
    {"forbidden", 403},
    {"not_found", 404},
    {"method_not_allowed", 405},
    {"timeout", 408},
    {"reload_failed", 409},
    {"body_too_large", 413},
    {"unsupported_media", 415},
    {"abandoned", SERVER_CLIENT_LEFT},
    {"busy", 503},
};

static const kind *kind_of(const char *code) {
    for (size_t i = 0; i < LY_COUNT(kinds); i++) {
        if (strcmp(kinds[i].code, code) == 0) {
            return &kinds[i];
        }
    }
    return NULL;
}

const char *server_fault_code(layac_status status) {
    const kind *found = kind_of(layac_error_code());
    if (status == LAYAC_ERROR_REQUEST || (found && strcmp(found->code, "unknown_model") == 0)) {
        return found ? found->code : "invalid_request";
    }
    return status == LAYAC_ERROR_CANCELLED ? "abandoned" : status == LAYAC_ERROR_MEMORY ? "busy" : "internal";
}

/* ---- Paths ---- */

/* The length of one step of a path: a word, [7] or ["a key"]. */
static size_t step_bytes(const char *at) {
    if (*at != '[') {
        return strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-$");
    }
    size_t bytes = 1 + strspn(at + 1, "0123456789");
    if (at[1] == '"') {
        for (bytes = 2; at[bytes] && at[bytes] != '"'; bytes++) {
            bytes += at[bytes] == '\\' && at[bytes + 1];
        }
        bytes += at[bytes] == '"';
    }
    return bytes > 1 && at[bytes] == ']' ? bytes + 1 : 0;
}

size_t server_fault_path_bytes(const char *message) {
    const char *at = message;
    while (step_bytes(at) > 0) {
        at += step_bytes(at);
        at += *at == '.';
    }
    return *at == ':' ? (size_t)(at - message) : 0;
}

/* FastAPI's "loc". */
static void put_location(ly_buffer *out, ly_span path) {
    ly_arena arena = {0};
    ly_buffer_puts(out, "\"loc\": [\"body\"");
    for (const char *at = path.data; at < path.data + path.bytes; at += *at == '.') {
        ly_span step = {at, step_bytes(at)};
        const ly_json *inside = NULL;
        if (*at != '[') {
            ly_json_write_comma(out);
            ly_json_write_string(out, step);
        } else if (ly_json_parse(&arena, (ly_span){at + 1, step.bytes - 2}, &inside) == LAYAC_OK) {
            ly_json_write_comma(out);
            ly_json_write(out, inside);
        }
        at += step.bytes;
    }
    ly_buffer_putc(out, ']');
    ly_arena_free(&arena);
}

/* ---- Bodies ---- */

static void put_detail(ly_buffer *out, const char *code, form shape, ly_span message, ly_span path) {
    if (shape == LIST) {
        ly_buffer_puts(out, ", \"detail\": [{");
        put_location(out, path);
        ly_json_put_bytes(out, "msg", message);
        ly_json_put_string(out, "type", strcmp(code, "missing_field") == 0 ? "missing" : "value_error");
        ly_buffer_puts(out, "}]");
    } else if (shape == OBJECT) {
        ly_json_open_member(out, "detail", '{');
        ly_json_put_string(out, "error_type",
                           strcmp(code, "max_tokens_exceeded") == 0 ? code : "api_usage_error");
        ly_json_put_bytes(out, "message", message);
        ly_buffer_putc(out, '}');
    } else {
        ly_json_put_bytes(out, "detail", message);
    }
}

unsigned server_fault_write(layac_status failure, server_dialect dialect, ly_buffer *out) {
    const kind *fault = kind_of(server_fault_code(failure));
    const char *message = layac_error_message();
    unsigned status = fault->jev_status == 0     ? fault->status
                      : dialect == SERVER_JEV    ? fault->jev_status
                      : dialect == SERVER_OPENAI ? 400
                                                 : fault->status;
    ly_buffer kept = {0}; /* `message` may be the thread's error record, which a parser can overwrite. */
    ly_buffer_puts(&kept, fault == kinds ? "the server failed; its log has the cause, under the request's id"
                                         : message);
    ly_span text = ly_buffer_span(&kept);
    ly_span path = {text.data, fault->jev_status ? server_fault_path_bytes(text.data) : 0};

    ly_buffer_puts(out, "{\"error\": {");
    ly_json_put_bytes(out, "message", text);
    ly_json_put_string(out, "type", status >= 500 ? "server_error" : "invalid_request_error");
    if (path.bytes > 0) {
        ly_json_put_bytes(out, "param", path);
    } else {
        ly_buffer_puts(out, ", \"param\": null");
    }
    ly_json_put_string(out, "code", fault->code);
    ly_buffer_putc(out, '}');
    put_detail(out, fault->code, dialect == SERVER_JEV ? fault->jev_form : TEXT, text, path);
    ly_buffer_putc(out, '}');
    ly_buffer_free(&kept);
    return status;
}
