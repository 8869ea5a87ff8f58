/* Any request is refused as a request, or answered in JSON that holds no NaN. Large ones are not run to the
 * end. */
#include <math.h>

#include "base/utf8.h"
#include "fuzz.h"
#include "layac_registry.h"
#include "support/tiny_model.h"
#include "json/json.h"

enum { STEPS_MAX = 4 }; /* A shortlist takes two, and its stability a third. */

static bool is_text(const char *text) {
    return *text && ly_utf8_valid_prefix(text, strlen(text)) == strlen(text);
}

static void require_finite(const ly_json *value) {
    double number = 0;
    require(value->type != LY_JSON_DOUBLE || (ly_json_to_double(value, &number) && isfinite(number)));
    for (size_t i = 0; value->type == LY_JSON_LIST && i < value->count; i++) {
        require_finite(&value->items[i]);
    }
    for (size_t i = 0; value->type == LY_JSON_OBJECT && i < value->count; i++) {
        require_finite(&value->members[i].value);
    }
}

static void check_response(const layac_job *job) {
    ly_span response = {0};
    ly_arena arena = {0};
    const ly_json *root = NULL;
    const layac_status status = layac_job_result(job, &response.data, &response.bytes);
    require(status == LAYAC_OK || status == LAYAC_ERROR_REQUEST);
    if (status == LAYAC_OK) {
        require(ly_json_parse(&arena, response, &root) == LAYAC_OK);
        require_finite(root);
    }
    ly_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static layac_model *model;
    static layac_context *context;
    static layac_registry *registry;
    if (!model) {
        model = test_tiny_open("int8", 1);
        layac_model *embedder = test_tiny_open_embedder("int8", 1);
        require(layac_registry_create(NULL, &registry) == LAYAC_OK);
        require(layac_registry_set(registry, LAYAC_MODEL_EMBEDDER, "english", NULL, embedder) == LAYAC_OK);
        layac_model_release(embedder);
        const layac_context_options options = {sizeof options, .batch_tokens = 512};
        require(layac_context_create(&options, &context) == LAYAC_OK);
    }
    const layac_job_options options = {sizeof options, .rows = bytes % 2 == 0, .registry = registry};
    layac_job *job = NULL;
    const layac_status status = layac_job_create(model, (const char *)data, bytes, &options, &job);
    if (status != LAYAC_OK) {
        require(status == LAYAC_ERROR_REQUEST && is_text(layac_error_message()));
        return 0;
    }
    require(layac_context_submit(context, job) == LAYAC_OK);
    bool more = true;
    for (int step = 0; more && step < STEPS_MAX; step++) {
        more = layac_context_step(context);
    }
    if (!more) {
        check_response(job);
    }
    for (size_t i = 0; layac_job_warning(job, i); i++) {
        require(is_text(layac_job_warning(job, i)));
    }
    layac_job_free(job);
    return 0;
}
