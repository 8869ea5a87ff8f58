/* Counting the letters and small words of a passage. */
#ifndef LY_TEXT_TALLY_H
#define LY_TEXT_TALLY_H

#include "text/script.h"
#include "text/words.h"

typedef struct ly_language_tally {
    size_t hits;
    size_t distinct;
    size_t own; /* Distinct words that point to this language alone. */
} ly_language_tally;

/* Start from {0}. */
typedef struct ly_tally {
    size_t characters;
    size_t letters;
    size_t letters_in[LY_SCRIPTS];
    size_t accents;
    bool has_foreign_word; /* Two letters of another script, that do not start a capitalised name. */

    size_t words;
    size_t accented_words;
    size_t plain_words; /* Distinct, as are the ambiguous ones. */
    size_t ambiguous_words;
    bool has_nordic_word;
    ly_language_tally languages[LY_LANGUAGES];
    uint64_t seen[LY_WORD_SLOTS / 64];
} ly_tally;

/* Counts text until the tally holds `most_characters`. Tokens joined by . or @ have no words.
 */
void ly_tally_add(ly_tally *tally, ly_span text, size_t most_characters);

#endif
