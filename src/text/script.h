/* What routing needs to know of a letter: its script. */
#ifndef LY_TEXT_SCRIPT_H
#define LY_TEXT_SCRIPT_H

#include <stdbool.h>
#include <stdint.h>

/* Between these two lie the scripts that have names. */
enum { LY_SCRIPT_LATIN = 0, LY_SCRIPT_OTHER = 26, LY_SCRIPTS };

unsigned ly_script_of(uint32_t letter);
const char *ly_script_name(unsigned script);

/* A Latin letter that English does not use. */
static inline bool ly_letter_is_accented(uint32_t letter) {
    return (letter >= 0xC0 && letter < 0x250) || letter == 0x259 || (letter >= 0x1E00 && letter <= 0x1EFF);
}

#endif
