/* Whatever is read must be written as valid UTF-8 that reads back and is written the same again. */
#include "base/utf8.h"
#include "fuzz.h"
#include "json/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    ly_arena arena = {0};
    ly_buffer first = {0};
    ly_buffer second = {0};
    const ly_json *root = NULL;
    if (ly_json_parse(&arena, (ly_span){(const char *)data, bytes}, &root) == LAYAC_OK) {
        ly_json_write(&first, root);
        require(ly_utf8_valid_prefix(first.data, first.bytes) == first.bytes);
        require(ly_json_parse(&arena, ly_buffer_span(&first), &root) == LAYAC_OK);
        ly_json_write(&second, root);
        require(ly_span_equal(ly_buffer_span(&first), ly_buffer_span(&second)));
    } else {
        require(strcmp(layac_error_code(), "invalid_json") == 0);
    }
    ly_buffer_free(&first);
    ly_buffer_free(&second);
    ly_arena_free(&arena);
    return 0;
}
