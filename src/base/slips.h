/* How far a word that was typed is from one that is known. */
#ifndef LY_BASE_SLIPS_H
#define LY_BASE_SLIPS_H

#include "base/span.h"

enum { LY_SLIPS_BYTES_MAX = 32 };

/* The edits from `a` to `b`, neither of which is longer than that. Swapping two neighbours is one edit, and a
 * capital in `a` is none. */
size_t ly_count_slips(ly_span a, ly_span b);

#endif
