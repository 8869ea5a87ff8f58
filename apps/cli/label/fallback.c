/* Asking the fallback about one row. Rows are asked one at a time, and the job waits. */
#include "cli/label/fallback.h"

#include "base/error.h"

static layac_status ask(const cli_label *label, ly_span members, ly_span state, const char *local,
                        char **response) {
    layac_fallback_call call = LAYAC_FALLBACK_CALL_INIT;
    ly_buffer request = {0};
    call.local = local;
    call.taught = label->pipeline.options.taught;
    ly_buffer_append(&request, members.data, members.bytes);
    ly_buffer_puts(&request, ", \"state\": ");
    ly_buffer_append(&request, state.data, state.bytes);
    ly_buffer_putc(&request, '}');
    layac_status status = request.failed ? ly_fail_memory()
                                         : layac_fallback_answer(label->fallback.fallback, request.data,
                                                                 request.bytes, &call, response);
    ly_buffer_free(&request);
    return status;
}

layac_status cli_label_fall_back(const cli_label *label, ly_span members, ly_span state, ly_arena *arena,
                                 const ly_json **result) {
    /* A row that was refused is the user's to mend. */
    if (!label->fallback.fallback || (!*result && strcmp(layac_error_code(), "not_finite") != 0)) {
        return LAYAC_OK;
    }
    ly_buffer local = {0}; /* The result, or the failure's message. */
    if (*result) {
        ly_json_write(&local, *result);
    } else {
        ly_buffer_puts(&local, layac_error_message());
    }
    char *response = NULL;
    layac_status status = ly_buffer_status(&local);
    if (status == LAYAC_OK && layac_fallback_is_needed(*result ? local.data : NULL)) {
        status = ask(label, members, state, *result ? local.data : NULL, &response);
    }
    if (response) {
        status = ly_json_parse(arena, ly_span_of(response), result);
    } else if (!*result && status != LAYAC_ERROR_MEMORY) {
        layac_error_set(LAYAC_ERROR_NUMERIC, NULL, "%s; the fallback failed too: %s", local.data,
                        layac_error_code());
        status = LAYAC_OK;
    }
    layac_free(response);
    ly_buffer_free(&local);
    return status;
}
