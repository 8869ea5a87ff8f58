/* What the tokenizers need to know about a character, by the Unicode versions that `tokenizers` uses. */
#ifndef LY_UNICODE_CHARACTER_H
#define LY_UNICODE_CHARACTER_H

#include "base/span.h"
#include "base/utf8.h"

enum { LY_REPLACEMENT_CHARACTER = 0xFFFD };

/* \p{L}, \p{N} and White_Space. */
typedef enum ly_kind { LY_KIND_OTHER, LY_KIND_LETTER, LY_KIND_NUMBER, LY_KIND_SPACE } ly_kind;

typedef struct ly_character {
    uint8_t kind;      /* A ly_kind. Unicode 16. */
    uint8_t combining; /* The canonical combining class. Unicode 9. */
    bool word;         /* \w: alphabetic, a mark, a digit, a connector or a joiner. Unicode 16. */
    bool unstable;     /* NFC replaces it, or may join it to an earlier character. Unicode 9. */
} ly_character;

ly_character ly_character_of(uint32_t point);

/* The small form of a capital. Anything else stays as it is. */
uint32_t ly_letter_lower(uint32_t point);

/* White_Space. Python's str.isspace also takes U+001C to U+001F. */
static inline bool ly_character_is_space(uint32_t point) {
    return ly_character_of(point).kind == LY_KIND_SPACE;
}

/* Reads the code point at `*at`, which is inside `text`, and steps past it. It always makes progress: a byte
 * that starts no valid character reads as U+FFFD. */
static inline uint32_t ly_character_next(ly_span text, size_t *at) {
    uint32_t point = (unsigned char)text.data[*at];
    size_t length = point < 0x80 ? 1 : ly_utf8_decode(text.data + *at, text.bytes - *at, &point);
    *at += ly_max(length, 1);
    return length > 0 ? point : LY_REPLACEMENT_CHARACTER;
}

/* The same, backward: reads the code point that ends at `*at`, which is above 0, and steps to its start. */
static inline uint32_t ly_character_previous(ly_span text, size_t *at) {
    do {
        --*at;
    } while (*at > 0 && ((unsigned char)text.data[*at] & 0xC0) == 0x80);
    size_t start = *at;
    return ly_character_next(text, &start);
}

#endif
