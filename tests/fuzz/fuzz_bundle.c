/* Any file that is given as a quantized model is refused with a message, or opens and answers. */
#include <stdlib.h>
#include <unistd.h>

#include "base/span.h"
#include "fuzz.h"
#include "layac.h"

static char path[] = "/tmp/layac-fuzz-XXXXXX";

static void remove_file(void) {
    unlink(path);
}

static void store(const uint8_t *data, size_t bytes) {
    static int fd = -1;
    if (fd < 0) {
        fd = mkstemp(path);
        atexit(remove_file);
    }
    require(ftruncate(fd, (off_t)bytes) == 0 && pwrite(fd, data, bytes, 0) == (ssize_t)bytes);
}

static void use(layac_model *model) {
    static const char request[] =
        "{\"state\": \"a\", \"questions\": {\"q\": {\"type\": \"noul\", \"instructions\": \"b\"}}}";
    layac_context *context = NULL;
    char *info = NULL;
    char *response = NULL;
    require(layac_model_info(model, &info) == LAYAC_OK && layac_context_create(NULL, &context) == LAYAC_OK);
    layac_predict(context, model, request, strlen(request), NULL, &response); /* It may refuse. */
    layac_free(response);
    layac_free(info);
    layac_context_free(context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    store(data, bytes);
    layac_model_options options = LAYAC_MODEL_OPTIONS_INIT;
    options.device = "cpu";
    options.threads = 1;
    options.cache_dir = "";
    layac_model *model = NULL;
    const layac_status status = layac_model_open(path, &options, &model);
    if (status == LAYAC_OK) {
        use(model);
    } else {
        require(status == LAYAC_ERROR_MODEL && layac_error_message()[0] != '\0');
    }
    layac_model_release(model);
    return 0;
}
