/* The layout of the generated tables. Private to unicode/. */
#ifndef LY_UNICODE_TABLES_H
#define LY_UNICODE_TABLES_H

#include "unicode/character.h"

/* Each distinct set of properties, and the index of each ASCII character's. */
extern const ly_character ly_unicode_records[];
extern const uint8_t ly_unicode_ascii[];

/* Runs of code points that share a record, ascending from U+0000: first point << 8 | record. */
extern const uint32_t ly_unicode_runs[];
extern const size_t ly_unicode_run_count;

/* One step of each canonical decomposition, Hangul aside, ascending: point << 42 | first << 21 | second.
 * `second` is 0 where there is none. */
extern const uint64_t ly_unicode_decompositions[];
extern const size_t ly_unicode_decomposition_count;

/* The indices of the decompositions that NFC puts together again, ascending by first, then second. */
extern const uint16_t ly_unicode_compositions[];
extern const size_t ly_unicode_composition_count;

/* Capitals, ascending: every `step`th point from `first` to `last`, whose small letter is `shift` further. */
typedef struct ly_capitals {
    uint32_t first;
    uint32_t last;
    uint32_t step;
    int32_t shift;
} ly_capitals;

extern const ly_capitals ly_unicode_capitals[];
extern const size_t ly_unicode_capital_count;

#endif
