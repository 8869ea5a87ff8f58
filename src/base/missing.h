/* The words that R, pandas, SQL and spreadsheets write where a value is missing. */
#ifndef LY_BASE_MISSING_H
#define LY_BASE_MISSING_H

#include "base/span.h"

/* "None" is not among them: it is a common label, and pandas saves a missing value as nothing. */
static inline bool ly_text_is_missing(ly_span text) {
    static const char *const words[] = {"NA",  "N/A", "n/a",  "#N/A", "<NA>", "NaN",
                                        "nan", "NaT", "NULL", "null", "\\N",  NULL};
    return ly_span_is_among(ly_span_trim(text), words);
}

#endif
