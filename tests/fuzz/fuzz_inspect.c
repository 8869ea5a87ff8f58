/* Routing, schemas and mail cleaning refuse any input as a request, or give JSON. */
#include "fuzz.h"
#include "layac_request.h"
#include "json/json.h"

static void check(layac_status status, char *const *json) {
    ly_arena arena = {0};
    const ly_json *root = NULL;
    require(status == LAYAC_OK ? ly_json_parse(&arena, ly_span_of(*json), &root) == LAYAC_OK
                               : status == LAYAC_ERROR_REQUEST);
    ly_arena_free(&arena);
    layac_free(*json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    const char *text = (const char *)data;
    char *json = NULL;
    check(layac_route(text, bytes, NULL, &json), &json);
    check(layac_questions(text, bytes, &json), &json);
    check(layac_expand(text, bytes, &json), &json);
    check(layac_mail_clean(text, bytes, &json), &json);
    return 0;
}
