/* Looks up a character's properties. */
#include "unicode/character.h"

#include "unicode/tables.h"

ly_character ly_character_of(uint32_t point) {
    if (point < 0x80) {
        return ly_unicode_records[ly_unicode_ascii[point]];
    }
    const uint32_t *run = ly_unicode_runs;
    for (size_t count = ly_unicode_run_count; count > 1; count -= count / 2) {
        run += run[count / 2] >> 8 <= point ? count / 2 : 0;
    }
    return ly_unicode_records[*run & 0xFF];
}

uint32_t ly_letter_lower(uint32_t point) {
    if (point < 0x80) {
        return (uint32_t)ly_ascii_lower((char)point);
    }
    const ly_capitals *run = ly_unicode_capitals;
    for (size_t count = ly_unicode_capital_count; count > 1; count -= count / 2) {
        run += run[count / 2].first <= point ? count / 2 : 0;
    }
    const bool is_capital = point <= run->last && (point - run->first) % run->step == 0;
    return is_capital ? (uint32_t)((int32_t)point + run->shift) : point;
}
