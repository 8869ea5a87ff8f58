/* Bytes to UTF-8 and back, through iconv. Nothing is guessed: a byte-order mark names the encoding, or else
 * the user does, or else it is UTF-8. */
#ifndef LY_BASE_ENCODING_H
#define LY_BASE_ENCODING_H

#include <iconv.h>

#include "base/buffer.h"

/* Start from {name}, which may be NULL. */
typedef struct ly_decoder {
    const char *name; /* NULL until a mark names it, unless the user did. */
    bool marked;
    bool started;
    iconv_t converter; /* NULL for UTF-8. */
    size_t unit_bytes; /* What is skipped of a bad character, such as 2 for UTF-16. */
} ly_decoder;

/* Moves `raw` to `text`, but for the start of a character unless `ended`. What cannot be decoded becomes
 * bytes that are not UTF-8, and UTF-8 itself is copied unchecked, so the caller can name the line of either.
 * It fails if iconv does not know the name. */
layac_status ly_decoder_run(ly_decoder *decoder, ly_buffer *raw, bool ended, ly_buffer *text);
void ly_decoder_close(ly_decoder *decoder);

/* Fails with LAYAC_ERROR_REQUEST unless decoded text is whole. `*valid_bytes` is the place of the fault. */
layac_status ly_decoder_check(const ly_decoder *decoder, ly_span text, size_t *valid_bytes);

typedef struct ly_encoder {
    iconv_t converter; /* NULL for UTF-8, which is copied unchecked. */
} ly_encoder;

/* A NULL name is UTF-8. */
layac_status ly_encoder_open(const char *name, ly_encoder *encoder);
void ly_encoder_close(ly_encoder *encoder);

/* What the encoding lacks becomes "?", and the result is then false. */
bool ly_encoder_run(const ly_encoder *encoder, ly_span text, ly_buffer *out);

#endif
