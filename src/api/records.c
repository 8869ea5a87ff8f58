/* The public function for upstream's fits. */
#include "eval/records.h"

#include "base/arguments.h"
#include "layac_teach.h"

layac_status layac_records_fit(const char *request, size_t request_bytes, const char *calibration,
                               char **json) {
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(request);
    ly_arena arena = {0};
    ly_buffer out = {0};
    layac_status status = ly_records_fit(&arena, (ly_span){request, request_bytes}, calibration, &out);
    ly_arena_free(&arena);
    return ly_buffer_finish(&out, status, json);
}
