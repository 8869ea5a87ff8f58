/* Ids to text. */
#include "base/error.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/piece.h"
#include "unicode/character.h"

static const char REPLACEMENT[] = "\xEF\xBF\xBD";

typedef struct decoder {
    const ly_tokenizer *tokenizer;
    const ly_pipeline *pipeline;
    ly_buffer *text;
    ly_buffer pending; /* Bytes that may not be UTF-8. */
    ly_piece_store normalized;
    ly_piece_store replaced;
} decoder;

/* How many bytes one U+FFFD stands for at the start of invalid text: all that could begin a character. */
static size_t invalid_bytes(ly_span text) {
    size_t length = 1;
    for (; length < ly_min(text.bytes, 3); length++) {
        char completed[4] = {0, (char)0x80, (char)0x80, (char)0x80};
        uint32_t point = 0;
        memcpy(completed, text.data, length + 1);
        if (ly_utf8_decode(completed, sizeof completed, &point) == 0) {
            break;
        }
    }
    return length;
}

static void append_repaired(ly_buffer *out, ly_span text) {
    for (size_t at = 0; at < text.bytes;) {
        size_t valid = ly_utf8_valid_prefix(text.data + at, text.bytes - at);
        ly_buffer_append(out, text.data + at, valid);
        at += valid;
        if (at < text.bytes) {
            ly_buffer_puts(out, REPLACEMENT);
            at += invalid_bytes((ly_span){text.data + at, text.bytes - at});
        }
    }
}

/* ByteLevel keeps what is valid of its bytes. ByteFallback gives up on a whole run, a U+FFFD for each byte.
 */
static void flush(decoder *state) {
    ly_span pending = ly_buffer_span(&state->pending);
    if (state->pipeline->decoder == LY_DECODER_BYTE_LEVEL ||
        ly_utf8_valid_prefix(pending.data, pending.bytes) == pending.bytes) {
        append_repaired(state->text, pending);
    } else {
        for (size_t i = 0; i < pending.bytes; i++) {
            ly_buffer_puts(state->text, REPLACEMENT);
        }
    }
    ly_buffer_truncate(&state->pending, 0);
}

/* A token with any character outside the alphabet, as added tokens may have, stands for itself. */
static void append_byte_level(ly_buffer *out, ly_span token) {
    size_t before = out->bytes;
    for (size_t at = 0; at < token.bytes;) {
        int byte = ly_byte_level_byte(ly_character_next(token, &at));
        if (byte < 0) {
            ly_buffer_truncate(out, before);
            ly_buffer_append(out, token.data, token.bytes);
            return;
        }
        ly_buffer_putc(out, (char)byte);
    }
}

/* The byte of a token such as <0x0A>, or -1. */
static int fallback_byte(ly_span token) {
    if (token.bytes != 6 || memcmp(token.data, "<0x", 3) != 0 || token.data[5] != '>') {
        return -1;
    }
    int high = ly_hex_digit(token.data[3]);
    int low = ly_hex_digit(token.data[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

static layac_status decode_token(decoder *state, uint32_t id, bool first) {
    const ly_pipeline *pipeline = state->pipeline;
    if (id >= state->tokenizer->header->token_count) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the tokenizer has no token with the id %u", id);
    }
    ly_piece token = {ly_image_token(state->tokenizer, id), NULL};
    if (state->tokenizer->token_starts[id] & LY_START_NORMALIZED) {
        LY_TRY(ly_piece_normalize(pipeline, &token, &state->normalized));
    }
    if (pipeline->decoder == LY_DECODER_BYTE_LEVEL) {
        append_byte_level(&state->pending, token.text);
        return LAYAC_OK;
    }
    const ly_replacement *replacement = &pipeline->decoder_replacement;
    if (replacement->pattern.bytes > 0) {
        ly_span content =
            first && pipeline->decoder_drops_first ? ly_span_of("") : ly_literal_span(&replacement->content);
        LY_TRY(ly_piece_replace(ly_literal_span(&replacement->pattern), content, &token, &state->replaced));
    }
    int byte = pipeline->decoder_byte_fallback ? fallback_byte(token.text) : -1;
    if (byte >= 0) {
        ly_buffer_putc(&state->pending, (char)byte);
        return LAYAC_OK;
    }
    flush(state);
    if (pipeline->decoder == LY_DECODER_NONE && !first) {
        ly_buffer_putc(state->text, ' ');
    }
    append_repaired(state->text, token.text);
    return LAYAC_OK;
}

static layac_status decode_all(decoder *state, const uint32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        LY_TRY(decode_token(state, ids[i], i == 0));
    }
    flush(state);
    LY_TRY(ly_buffer_status(&state->pending));
    return ly_buffer_status(state->text);
}

layac_status ly_tokenizer_decode(const ly_tokenizer *tokenizer, const uint32_t *ids, size_t count,
                                 ly_buffer *text) {
    decoder state = {.tokenizer = tokenizer, .pipeline = &tokenizer->header->pipeline, .text = text};
    if (state.pipeline->decoder == LY_DECODER_UNSUPPORTED) {
        return ly_fail(LAYAC_ERROR_MODEL, "the tokenizer's decoder %s is not supported as it is set up",
                       state.pipeline->decoder_name);
    }
    layac_status status = decode_all(&state, ids, count);
    ly_buffer_free(&state.pending);
    ly_piece_store_free(&state.normalized);
    ly_piece_store_free(&state.replaced);
    return status;
}
