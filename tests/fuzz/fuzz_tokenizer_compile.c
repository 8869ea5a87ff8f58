/* Any tokenizer.json is refused with a message, or compiles to an image that opens and encodes. */
#include <stdint.h>

#include "fuzz.h"
#include "tokenizer/tokenizer.h"

static void use(const ly_tokenizer *tokenizer) {
    ly_span text = ly_span_of("[CLS]aaaa abc's\t e\u0301   ss [MASK]<eos>ab \u4E2D");
    ly_buffer ids = {0};
    ly_buffer decoded = {0};
    if (ly_tokenizer_encode(tokenizer, text, &ids, NULL) == LAYAC_OK) {
        layac_status status = ly_tokenizer_decode(tokenizer, (const uint32_t *)ids.data,
                                                  ids.bytes / sizeof(uint32_t), &decoded);
        require(ids.bytes > 0);
        require(status != LAYAC_ERROR_ARGUMENT); /* No id is out of range. */
    }
    ly_buffer_free(&ids);
    ly_buffer_free(&decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    ly_buffer image = {0};
    ly_tokenizer *tokenizer = NULL;
    layac_status status = ly_tokenizer_compile((ly_span){(const char *)data, bytes}, &image);
    if (status == LAYAC_OK && ly_tokenizer_open(ly_buffer_span(&image), &tokenizer) == LAYAC_OK) {
        use(tokenizer);
    } else {
        require(status == LAYAC_ERROR_MODEL && layac_error_message()[0] != '\0');
    }
    ly_tokenizer_free(tokenizer);
    ly_buffer_free(&image);
    return 0;
}
