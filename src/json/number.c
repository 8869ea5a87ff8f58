/* Between doubles and decimal text.
 *
 * The C library does the hard cases. The locale only changes its decimal point, so none is ever given to
 * strtod, and the one that printf writes is skipped. */
#include "json/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "json/json.h"

/* No double, and no midpoint of two, has more significant digits than 768. Past those, it matters only
 * whether any is not zero. */
enum { DIGITS_MAX = 770, EXACT_DIGITS = 15, EXACT_POWER = 22, ROUND_TRIP_DIGITS = 17 };

static const double POWERS[EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                               1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                               1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static double double_of(ly_decimal decimal) {
    if (decimal.digits <= (uint64_t)1 << DBL_MANT_DIG && decimal.exponent >= -EXACT_POWER &&
        decimal.exponent <= EXACT_POWER) {
        /* Both operands are exact, so the one rounding is the right one. */
        double digits = (double)decimal.digits;
        return decimal.exponent < 0 ? digits / POWERS[-decimal.exponent] : digits * POWERS[decimal.exponent];
    }
    char text[48];
    snprintf(text, sizeof text, "%llue%d", (unsigned long long)decimal.digits, decimal.exponent);
    return strtod(text, NULL);
}

/* Saturates far beyond the length of any text, which the digits before it could make up for. */
static int64_t read_exponent(const char *at, const char *end) {
    bool negative = *at == '-';
    int64_t exponent = 0;
    for (at += *at == '-' || *at == '+'; at < end && exponent < INT64_MAX / 100; at++) {
        exponent = exponent * 10 + (*at - '0');
    }
    return negative ? -exponent : exponent;
}

double ly_decimal_read(ly_span text) {
    const char *end = text.data + text.bytes;
    double sign = text.data[0] == '-' ? -1 : 1;
    char digits[DIGITS_MAX + 32];
    size_t count = 0;
    uint64_t leading = 0;
    int64_t exponent = 0;
    bool fraction = false;
    const char *at = text.data + (sign < 0);
    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        exponent -= fraction;
        if (count == DIGITS_MAX) {
            exponent++;
            digits[count - 1] = (char)(*at == '0' ? digits[count - 1] : '1');
        } else if (count > 0 || *at != '0') {
            leading = count < EXACT_DIGITS ? leading * 10 + (uint64_t)(*at - '0') : leading;
            digits[count++] = *at;
        }
    }
    exponent += at < end ? read_exponent(at + 1, end) : 0;
    int power = exponent < -9999 ? -9999 : exponent > 9999 ? 9999 : (int)exponent;
    if (count <= EXACT_DIGITS) {
        return sign * double_of((ly_decimal){leading, power});
    }
    snprintf(digits + count, sizeof digits - count, "e%d", power);
    return sign * strtod(digits, NULL);
}

static ly_decimal nearest_with_digits(double number, int count) {
    char text[64];
    snprintf(text, sizeof text, "%.*e", count - 1, number);
    const char *mark = strrchr(text, 'e');
    ly_decimal decimal = {0, (int)strtol(mark + 1, NULL, 10) - (count - 1)};
    for (const char *at = text; at < mark; at++) {
        if (*at >= '0' && *at <= '9') {
            decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
        }
    }
    return decimal;
}

/* A normal double has at most one spelling of 15 digits that reads back, so any shorter one is that one
 * without its trailing zeros. */
static ly_decimal shortest_with_zeros(double number) {
    if (number < 1e6) {
        ly_decimal guess = {(uint64_t)llrint(number * 1e9), -9};
        if (double_of(guess) == number) {
            return guess;
        }
    }
    for (int count = number < DBL_MIN ? 1 : EXACT_DIGITS; count < ROUND_TRIP_DIGITS; count++) {
        ly_decimal decimal = nearest_with_digits(number, count);
        double back = double_of(decimal);
        if (back < number) { /* A power of two has twice the room above that it has below. */
            decimal.digits++;
            back = double_of(decimal);
        }
        if (back == number) {
            return decimal;
        }
    }
    return nearest_with_digits(number, ROUND_TRIP_DIGITS);
}

ly_decimal ly_decimal_shortest(double number) {
    ly_decimal decimal = shortest_with_zeros(number);
    while (decimal.digits % 10 == 0) {
        decimal.digits /= 10;
        decimal.exponent++;
    }
    return decimal;
}

char *ly_decimal_digits(uint64_t value, char *end) {
    do {
        *--end = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    return end;
}

double ly_json_round(double number, int decimals) {
    double scale = POWERS[decimals];
    double scaled = number * scale;
    if (!(fabs(scaled) < 0x1p53)) {
        return number;
    }
    double whole = rint(scaled);
    if (fabs(scaled - whole) == 0.5) { /* It is a tie only if the product was exact. */
        double lost = fma(number, scale, -scaled);
        whole = lost > 0 ? ceil(scaled) : lost < 0 ? floor(scaled) : whole;
    }
    return whole / scale;
}

ly_span ly_integer_write(int64_t integer, char text[LY_INTEGER_BYTES]) {
    char *end = text + LY_INTEGER_BYTES;
    char *start = ly_decimal_digits(integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer, end);
    if (integer < 0) {
        *--start = '-';
    }
    return (ly_span){start, (size_t)(end - start)};
}
