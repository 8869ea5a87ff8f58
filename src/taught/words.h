/* A state's words, for a head's word features and for recognising examples. Taught files depend on this. */
#ifndef LY_TAUGHT_WORDS_H
#define LY_TAUGHT_WORDS_H

#include "json/json.h"

/* Replaces the buffer's contents with the code points (uint32_t) of the state's values, in lower case and
 * without punctuation. A space comes first, and after each word. */
void ly_words_read(const ly_json *state, ly_buffer *points);

/* Appends a hash (uint32_t) of each word's stem, alone and with what comes before it, once and in rising
 * order. */
void ly_words_hash(const ly_buffer *points, ly_buffer *hashes);

/* Sorts the values, moves the distinct ones to the front, and returns their number. */
size_t ly_sort_distinct(uint32_t *values, size_t count);

typedef struct ly_vocabulary {
    const uint32_t *hashes; /* In rising order. */
    size_t count;
} ly_vocabulary;

/* The words of one state that a vocabulary has. Each is a feature of the same value. */
typedef struct ly_word_features {
    const uint32_t *indices;
    size_t count;
    float value;
} ly_word_features;

/* The result lives in the arena. */
layac_status ly_vocabulary_find(const ly_vocabulary *vocabulary, const ly_json *state, ly_arena *arena,
                                ly_word_features *features);

#endif
