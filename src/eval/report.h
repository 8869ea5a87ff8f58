/* The report of an evaluation, as JSON. */
#ifndef LY_LEARN_REPORT_H
#define LY_LEARN_REPORT_H

#include <math.h>

#include "eval/cases.h"

#define LY_REPORT_SCHEMA "layac-eval/1"

layac_status ly_report_write(const layac_eval *eval, ly_span settings, ly_buffer *out);

/* A member that is a number, or NaN. */
static inline double ly_report_number(const ly_json *object, const char *key) {
    double number = NAN;
    return ly_json_to_double(ly_json_get(object, key), &number) ? number : (double)NAN;
}

#endif
