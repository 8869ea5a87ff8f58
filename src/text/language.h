/* Can the English model read this state? A guess from scripts, small words and accents, by upstream's rules.
 */
#ifndef LY_TEXT_LANGUAGE_H
#define LY_TEXT_LANGUAGE_H

#include "text/script.h"
#include "json/build.h"

typedef struct ly_detection {
    size_t letters;
    size_t letters_in[LY_SCRIPTS];
    unsigned script;      /* It means nothing if there are no letters. */
    const char *language; /* "en", "fr", ...; NULL if it is undecided, as it is for every other script. */
    bool is_foreign;      /* Something speaks against English. An undecided text may still lack that. */
    double accent_rate;
    ly_span segment; /* The line of the state that overturned the rest of it, if one did. */
} ly_detection;

/* Reads the strings of a state, and not its keys. Linear time, and no allocation. */
void ly_language_detect(const ly_json *state, ly_detection *detection);

/* Upstream's "detection" object. */
ly_json ly_language_describe(ly_builder *out, const ly_detection *detection);

/* "pt_BR.UTF-8" is "pt". A code that names no language gives "". */
void ly_language_read_code(ly_span code, char *language, size_t language_bytes);

#endif
