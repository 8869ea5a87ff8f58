/* Between doubles and decimal text, exactly and whatever the locale. Private to this folder. */
#ifndef LY_JSON_NUMBER_H
#define LY_JSON_NUMBER_H

#include "base/span.h"

#include <stdint.h>

/* digits * 10^exponent */
typedef struct ly_decimal {
    uint64_t digits;
    int exponent;
} ly_decimal;

/* The double nearest to a number that is spelt as JSON's grammar demands. */
double ly_decimal_read(ly_span text);

/* The fewest digits that read back as a positive, finite number; among those, the closest. */
ly_decimal ly_decimal_shortest(double number);

/* Writes the digits of `value` so that they stop just before `end`, and returns their start. At most 20. */
char *ly_decimal_digits(uint64_t value, char *end);

enum { LY_INTEGER_BYTES = 21 };

/* The sign and digits, somewhere in `text`, with no NUL. */
ly_span ly_integer_write(int64_t integer, char text[LY_INTEGER_BYTES]);

#endif
