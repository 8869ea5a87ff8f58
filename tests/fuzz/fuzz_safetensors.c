/* A file is refused as damaged, or its tensors cover its data exactly. It is tried as it is, and again as a
 * header that ends at the first line end, since mutations seldom keep a stored length right. */
#include <stdlib.h>

#include "fuzz.h"
#include "weights/safetensors.h"

static void check(ly_span contents) {
    ly_arena arena = {0};
    ly_safetensors file;
    const layac_status status = ly_safetensors_parse(&arena, contents, &file);
    require(status == LAYAC_OK || status == LAYAC_ERROR_MODEL);
    uint64_t covered = 0;
    for (size_t i = 0; i < file.count; i++) {
        const ly_safetensor *tensor = &file.tensors[i];
        const ly_span within = tensor->contents;
        require(ly_safetensors_find(&file, tensor->name) == tensor);
        require(within.data >= contents.data && within.data + within.bytes <= contents.data + contents.bytes);
        ly_tensor view;
        require(ly_safetensor_view(tensor, &view) != LAYAC_OK || view.rows * view.row_bytes == within.bytes);
        covered += within.bytes;
    }
    if (status == LAYAC_OK) {
        uint64_t header_bytes = 0;
        memcpy(&header_bytes, contents.data, sizeof header_bytes);
        require(sizeof header_bytes + header_bytes + covered == contents.bytes);
    }
    ly_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    check((ly_span){(const char *)data, bytes});
    const uint8_t *end = memchr(data, '\n', bytes);
    const uint64_t header_bytes = end ? (size_t)(end + 1 - data) : bytes;
    char *framed =
        malloc(sizeof header_bytes + bytes); /* Of the exact size, so that a read past it is caught. */
    require(framed != NULL);
    memcpy(framed, &header_bytes, sizeof header_bytes);
    memcpy(framed + sizeof header_bytes, data, bytes);
    check((ly_span){framed, sizeof header_bytes + bytes});
    free(framed);
    return 0;
}
