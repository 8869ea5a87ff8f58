/* LAYA_COMPILE_WARMUP and LAYA_INDUCTOR_CACHE_DIR need nothing: they act only on PyTorch's compiler. */
#include "api/environment.h"

#include <ctype.h>

#include "base/error.h"
#include "base/span.h"
#include "base/variable.h"

static ly_span read_variable(const char *name) {
    return ly_span_trim(ly_span_of(ly_variable(name, "")));
}

static bool is_word(ly_span value, const char *word) {
    return value.bytes == strlen(word) && strncasecmp(value.data, word, value.bytes) == 0;
}

layac_status ly_environment_read(layac_model_options *options, ly_device_name *name) {
    const ly_span threads = read_variable("LAYA_THREADS");
    if (options->threads == 0 && threads.bytes > 0) {
        if (threads.bytes > 4 || strspn(threads.data, "0123456789") != threads.bytes) {
            return ly_fail(LAYAC_ERROR_ARGUMENT, "LAYA_THREADS must be a number of threads");
        }
        options->threads = (int)strtol(threads.data, NULL, 10);
    }
    const ly_span device = read_variable("LAYA_DEVICE");
    if (!options->device && device.bytes > 0) {
        *name = (ly_device_name){{0}};
        for (size_t i = 0; i < ly_min(device.bytes, sizeof name->text - 1); i++) {
            name->text[i] = (char)tolower((unsigned char)device.data[i]);
        }
        options->device = name->text;
    }
    return LAYAC_OK;
}

layac_status ly_environment_precision(const ly_backend *backend, const char **precision) {
    if (*precision) {
        return LAYAC_OK;
    }
    if (strcmp(backend->name, "mlx") == 0 && read_variable("LAYA_MPS_AMP_MIN_ROWS").bytes > 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "LAYA_MPS_AMP_MIN_ROWS is set, but layac uses one precision for "
                                             "every size of batch: unset it, or name a precision");
    }
    const bool on_cuda = strcmp(backend->name, "cuda") == 0;
    const char *variable = on_cuda ? "LAYA_CUDA_AMP" : "LAYA_CPU_AMP";
    const ly_span value = read_variable(variable);
    if (value.bytes == 0 || (!on_cuda && strcmp(backend->name, "cpu") != 0)) {
        return LAYAC_OK;
    }
    if (on_cuda && (is_word(value, "fp16") || is_word(value, "float16"))) {
        *precision = "f16";
    } else if (!on_cuda && (is_word(value, "bf16") || is_word(value, "bfloat16"))) {
        *precision = "bf16";
    } else {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "%s can only be %s here: unset it, or name a precision",
                       variable, on_cuda ? "fp16" : "bf16");
    }
    return LAYAC_OK;
}
