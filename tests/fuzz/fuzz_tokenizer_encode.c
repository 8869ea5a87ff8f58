/* Any text, on the small tokenizers of tests/data, whole or damaged.
 *
 * The first byte picks a tokenizer, and how many patches of three bytes follow: a place in the image, and the
 * byte to put there. The rest is the text. */
#include <stdlib.h>

#include "base/file.h"
#include "base/utf8.h"
#include "fuzz.h"
#include "tokenizer/tokenizer.h"

static ly_span compiled(size_t which) {
    static const char *const paths[] = {LY_TEST_DATA "/tokenizers/byte-level.json",
                                        LY_TEST_DATA "/tokenizers/metaspace.json"};
    static ly_buffer images[LY_COUNT(paths)];
    if (images[which].bytes == 0) {
        ly_mapping file = {0};
        require(ly_mapping_open(paths[which], &file) == LAYAC_OK);
        require(ly_tokenizer_compile(file.contents, &images[which]) == LAYAC_OK);
        ly_mapping_close(&file);
    }
    return ly_buffer_span(&images[which]);
}

static void check(const ly_tokenizer *tokenizer, ly_span text, bool whole) {
    ly_buffer ids = {0};
    ly_buffer starts = {0};
    ly_buffer decoded = {0};
    bool encoded = ly_tokenizer_encode(tokenizer, text, &ids, &starts) == LAYAC_OK;
    require(!whole || encoded == (ly_utf8_valid_prefix(text.data, text.bytes) == text.bytes));
    require(ids.bytes == starts.bytes);
    size_t count = ids.bytes / sizeof(uint32_t);
    for (size_t i = 0; i < count; i++) {
        uint32_t start = ((const uint32_t *)starts.data)[i];
        require(((const uint32_t *)ids.data)[i] < ly_tokenizer_size(tokenizer));
        require(start < text.bytes && ((uint8_t)text.data[start] & 0xC0) != 0x80);
    }
    if (ly_tokenizer_decode(tokenizer, (const uint32_t *)ids.data, count, &decoded) == LAYAC_OK) {
        require(ly_utf8_valid_prefix(decoded.data, decoded.bytes) == decoded.bytes);
    }
    ly_buffer_free(&ids);
    ly_buffer_free(&starts);
    ly_buffer_free(&decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    size_t text_start = bytes > 0 ? 1 + 3 * (size_t)(data[0] >> 1 & 7) : 1;
    if (bytes < text_start) {
        return 0;
    }
    ly_span original = compiled(data[0] & 1);
    uint8_t *image = malloc(original.bytes); /* Of the exact size, so that a read past it is caught. */
    require(image != NULL);
    memcpy(image, original.data, original.bytes);
    for (size_t at = 1; at < text_start; at += 3) {
        image[((size_t)data[at] << 8 | data[at + 1]) % original.bytes] = data[at + 2];
    }
    ly_tokenizer *tokenizer = NULL;
    if (ly_tokenizer_open((ly_span){(const char *)image, original.bytes}, &tokenizer) == LAYAC_OK) {
        check(tokenizer, (ly_span){(const char *)data + text_start, bytes - text_start}, text_start == 1);
    }
    ly_tokenizer_free(tokenizer);
    free(image);
    return 0;
}
