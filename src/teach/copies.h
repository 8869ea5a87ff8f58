/* Near copies: texts that are the same but for a prefix, a signature, case, punctuation or a few slips. */
#ifndef LY_TEACH_COPIES_H
#define LY_TEACH_COPIES_H

#include "teach/dataset.h"

/* Sets each example's group to the index of the first that it is a near copy of, directly or through others.
 * The examples are in the order of their hashes. */
layac_status ly_copies_group(const ly_json *states, ly_example *examples, size_t count);

#endif
