/* The public functions that concern the library and the machine, not a model. */
#include <stdlib.h>

#include "api/device.h"
#include "backend/cpu/cpu.h"
#include "base/arguments.h"
#include "model/model.h"
#include "question/limits.h"

const char *layac_version(void) {
    return LAYAC_VERSION;
}

void layac_free(void *memory) {
    free(memory);
}

static void put_precisions(ly_buffer *out, const char *key, unsigned precisions) {
    ly_json_open_member(out, key, '[');
    for (ly_precision precision = LY_PRECISION_F32; precision <= LY_PRECISION_INT4; precision++) {
        if (precisions & 1U << precision) {
            ly_json_write_comma(out);
            ly_json_write_string(out, ly_span_of(ly_precision_name(precision)));
        }
    }
    ly_buffer_putc(out, ']');
}

/* `probed` is the result of the probe that has just run. */
static void put_device(ly_buffer *out, const char *name, layac_status probed, const ly_backend_facts *facts) {
    ly_json_open_member(out, name, '{');
    ly_json_put_bool(out, "available", probed == LAYAC_OK);
    if (probed == LAYAC_OK) {
        ly_json_put_string(out, "processor", facts->device);
        ly_json_put_string(out, "kernels", facts->kernels);
        ly_json_put_integer(out, "threads", facts->threads);
        put_precisions(out, "precisions", facts->precisions);
        put_precisions(out, "native_precisions", facts->native);
    } else {
        ly_json_put_string(out, "reason", layac_error_message());
    }
    ly_buffer_putc(out, '}');
}

layac_status layac_system_info(char **json) {
    LY_REQUIRE(json);
    const ly_backend_options options = {0};
    const ly_backend *gpu = NULL;
    ly_backend_facts facts = {0};
    ly_buffer out = {0};
    ly_buffer_putc(&out, '{');
    ly_json_put_string(&out, "version", LAYAC_VERSION);

    ly_json_open_member(&out, "devices", '{');
    put_device(&out, "cpu", ly_backend_cpu.probe(&options, &facts), &facts);
    const layac_status gpu_status = ly_device_probe_gpu(&options, &gpu, &facts);
    put_device(&out, ly_device_gpu_name(), gpu_status, &facts);
    ly_buffer_putc(&out, '}');
    ly_json_put_string(&out, "default_device", gpu_status == LAYAC_OK ? ly_device_gpu_name() : "cpu");

    ly_json_open_member(&out, "limits", '{');
    ly_json_put_integer(&out, "request_bytes", LY_REQUEST_BYTES_MAX);
    ly_json_put_integer(&out, "json_depth", LY_REQUEST_DEPTH_MAX);
    ly_json_put_integer(&out, "states", LY_STATES_MAX);
    ly_json_put_integer(&out, "questions", LY_QUESTIONS_MAX);
    ly_json_put_integer(&out, "options", LY_OPTIONS_MAX);
    ly_buffer_puts(&out, "}}");
    return ly_buffer_take(&out, json);
}
