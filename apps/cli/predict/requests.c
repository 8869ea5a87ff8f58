/* A window of lines is in flight. Lines that have already arrived join it between batches, so that they share
 * batches; the command waits for input only when it owes no answer. */
#include "cli/predict/requests.h"

#include <stdlib.h>

#include "base/error.h"
#include "cli/common/terminal.h"
#include "json/json.h"

enum { WINDOW_LINES = 512, WINDOW_BYTES = 4 << 20 };

typedef struct slot {
    size_t line;
    size_t request_bytes;
    layac_job *job;  /* NULL if the line was refused at once. */
    ly_buffer error; /* Its output line, if it is not answered. */
    bool finished;
} slot;

typedef struct stream {
    cli_input *input;
    layac_model *model;
    layac_context *context;
    layac_job_options options;
    slot slots[WINDOW_LINES]; /* Line N, from 0, is in slot N % WINDOW_LINES. */
    size_t lines_read;
    size_t lines_written;
    size_t held_bytes;
    size_t refused;
    size_t failed;
    size_t trailing_blanks; /* They keep their places, but an editor's last line ends are no fault. */
    size_t first_fault_line;
    char first_fault[1024];
    bool ended;
} stream;

static void record_failure(stream *flow, slot *place, layac_status status) {
    ly_buffer_puts(&place->error, "{\"error\": {");
    ly_json_put_string(&place->error, "code", layac_error_code());
    ly_json_put_string(&place->error, "message", layac_error_message());
    ly_json_put_integer(&place->error, "line", (int64_t)place->line);
    ly_buffer_puts(&place->error, "}}");
    place->finished = true;
    if (flow->first_fault_line == 0 || place->line < flow->first_fault_line) {
        flow->first_fault_line = place->line;
        snprintf(flow->first_fault, sizeof flow->first_fault, "%s", layac_error_message());
    }
    flow->refused += status == LAYAC_ERROR_REQUEST;
    flow->failed += status != LAYAC_ERROR_REQUEST;
}

/* Writes the request inside {"id": ..., "request": {...}}. Such a line has no questions, so it is never a
 * request itself. Our reader and writer are Python's, so the model sees the same text either way. */
static bool unwrap(ly_span line, ly_buffer *request) {
    ly_arena arena = {0};
    const ly_json *root = NULL;
    bool wrapped = ly_json_parse(&arena, line, &root) == LAYAC_OK &&
                   ly_json_is(ly_json_get(root, "request"), LY_JSON_OBJECT) &&
                   !ly_json_get(root, "questions") && !ly_json_get(root, "state") &&
                   !ly_json_get(root, "states");
    if (wrapped) {
        ly_json_write(request, ly_json_get(root, "request"));
    }
    ly_arena_free(&arena);
    return wrapped;
}

static layac_status create_job(stream *flow, ly_span line, layac_job **job) {
    flow->trailing_blanks = ly_span_is_blank(line) ? flow->trailing_blanks + 1 : 0;
    if (flow->trailing_blanks > 0) {
        return ly_fail_as(LAYAC_ERROR_REQUEST, "invalid_json", "the line is blank");
    }
    ly_buffer inner = {0};
    const char key[] = "\"request\"";
    if (memmem(line.data, line.bytes, key, sizeof key - 1) && unwrap(line, &inner)) {
        line = ly_buffer_span(&inner);
    }
    layac_status status = ly_buffer_status(&inner);
    if (status == LAYAC_OK) {
        status = layac_job_create(flow->model, line.data, line.bytes, &flow->options, job);
    }
    ly_buffer_free(&inner);
    return status;
}

static void admit(stream *flow, cli_line_kind kind, ly_span line) {
    slot *place = &flow->slots[flow->lines_read++ % WINDOW_LINES];
    *place = (slot){.line = flow->lines_read, .request_bytes = line.bytes};
    flow->held_bytes += line.bytes;
    flow->options.user = place;
    flow->trailing_blanks = kind == CLI_LINE_TOO_LONG ? 0 : flow->trailing_blanks;
    layac_status status = kind == CLI_LINE_TOO_LONG
                              ? ly_fail_as(LAYAC_ERROR_REQUEST, "body_too_large",
                                           "the line is longer than the limit of %d MiB", CLI_INPUT_MOST_MIB)
                              : create_job(flow, line, &place->job);
    status = status == LAYAC_OK ? layac_context_submit(flow->context, place->job) : status;
    if (status != LAYAC_OK) {
        record_failure(flow, place, status);
    }
}

static layac_status admit_waiting(stream *flow) {
    while (!flow->ended && flow->lines_read - flow->lines_written < WINDOW_LINES &&
           flow->held_bytes < WINDOW_BYTES) {
        cli_line_kind kind = CLI_LINE_END;
        ly_span line;
        layac_status status =
            cli_input_line(flow->input, flow->lines_read == flow->lines_written, &kind, &line);
        flow->ended = status != LAYAC_OK || kind == CLI_LINE_END;
        if (flow->ended || kind == CLI_LINE_NOT_YET) {
            return status;
        }
        admit(flow, kind, line);
    }
    return LAYAC_OK;
}

static void clear(slot *place) {
    layac_job_free(place->job);
    ly_buffer_free(&place->error);
    *place = (slot){0};
}

static void append_answer(stream *flow, slot *place, ly_buffer *out) {
    ly_span response = {0};
    if (place->error.bytes == 0 && place->job) {
        layac_status status = layac_job_result(place->job, &response.data, &response.bytes);
        if (status != LAYAC_OK) {
            record_failure(flow, place, status);
        }
        const char *warning = NULL;
        for (size_t i = 0; (warning = layac_job_warning(place->job, i)); i++) {
            cli_say("warning: line %zu: %s", place->line, warning);
        }
    }
    response = response.data ? response : ly_buffer_span(&place->error);
    ly_buffer_append(out, response.data, response.bytes);
    ly_buffer_putc(out, '\n');
    out->failed |= place->error.failed;
}

static layac_status write_finished(stream *flow) {
    for (layac_job *job = NULL; (job = layac_context_next(flow->context));) {
        ((slot *)layac_job_user(job))->finished = true;
    }
    ly_buffer out = {0};
    for (slot *place = NULL; (place = &flow->slots[flow->lines_written % WINDOW_LINES])->finished;) {
        append_answer(flow, place, &out);
        flow->held_bytes -= place->request_bytes;
        flow->lines_written++;
        clear(place);
    }
    return cli_write_buffer(LAYAC_OK, &out);
}

static layac_status pump(stream *flow) {
    LY_TRY(layac_context_create(NULL, &flow->context));
    while (!flow->ended || flow->lines_written < flow->lines_read) {
        LY_TRY(admit_waiting(flow));
        layac_context_step(flow->context);
        LY_TRY(write_finished(flow));
    }
    const size_t requests = flow->lines_read - flow->trailing_blanks;
    const size_t refused = flow->refused - flow->trailing_blanks;
    if (flow->failed > 0) {
        return ly_fail(LAYAC_ERROR_IO,
                       "%zu of %zu requests failed and %zu were refused, starting with line %zu: %s",
                       flow->failed, requests, refused, flow->first_fault_line, flow->first_fault);
    }
    if (refused > 0) {
        return ly_fail(LAYAC_ERROR_REQUEST, "refused %zu of %zu requests, starting with line %zu: %s",
                       refused, requests, flow->first_fault_line, flow->first_fault);
    }
    return LAYAC_OK;
}

layac_status cli_requests_answer(cli_input *input, layac_model *model, const layac_job_options *options) {
    stream *flow = calloc(1, sizeof *flow);
    if (!flow) {
        return ly_fail_memory();
    }
    flow->input = input;
    flow->model = model;
    flow->options = *options;
    layac_status status = pump(flow);
    for (size_t i = 0; i < WINDOW_LINES; i++) {
        clear(&flow->slots[i]);
    }
    layac_context_free(flow->context); /* Last: cancelling a job would overwrite the failure's message. */
    free(flow);
    return status;
}
