/* Scripts by Unicode block, under upstream's names. */
#include "text/script.h"

#include "base/span.h"

typedef struct block {
    uint32_t first;
    uint32_t last; /* 0 ends a script's list. */
} block;

static const struct {
    const char *name;
    block blocks[6];
} scripts[LY_SCRIPTS] = {
    {"latin", {{0, 0x2AF}, {0x1E00, 0x1EFF}, {0xFF21, 0xFF5A}}},
    {"han", {{0x4E00, 0x9FFF}, {0x3400, 0x4DBF}, {0xF900, 0xFAFF}}},
    {"cyrillic", {{0x400, 0x52F}, {0x2DE0, 0x2DFF}, {0xA640, 0xA69F}}},
    {"kana", {{0x3040, 0x30FF}, {0x31F0, 0x31FF}}},
    {"hangul", {{0xAC00, 0xD7AF}, {0x1100, 0x11FF}, {0x3130, 0x318F}}},
    {"arabic", {{0x600, 0x6FF}, {0x750, 0x77F}, {0x8A0, 0x8FF}, {0xFB50, 0xFDFF}, {0xFE70, 0xFEFF}}},
    {"devanagari", {{0x900, 0x97F}, {0xA8E0, 0xA8FF}}},
    {"greek", {{0x370, 0x3FF}, {0x1F00, 0x1FFF}}},
    {"armenian", {{0x530, 0x58F}}},
    {"hebrew", {{0x590, 0x5FF}}},
    {"bengali", {{0x980, 0x9FF}}},
    {"gurmukhi", {{0xA00, 0xA7F}}},
    {"gujarati", {{0xA80, 0xAFF}}},
    {"oriya", {{0xB00, 0xB7F}}},
    {"tamil", {{0xB80, 0xBFF}}},
    {"telugu", {{0xC00, 0xC7F}}},
    {"kannada", {{0xC80, 0xCFF}}},
    {"malayalam", {{0xD00, 0xD7F}}},
    {"sinhala", {{0xD80, 0xDFF}}},
    {"thai", {{0xE00, 0xE7F}}},
    {"lao", {{0xE80, 0xEFF}}},
    {"tibetan", {{0xF00, 0xFFF}}},
    {"myanmar", {{0x1000, 0x109F}}},
    {"georgian", {{0x10A0, 0x10FF}}},
    {"ethiopic", {{0x1200, 0x137F}}},
    {"khmer", {{0x1780, 0x17FF}}},
    {"other"},
};

unsigned ly_script_of(uint32_t letter) {
    for (unsigned script = 0; script < LY_SCRIPT_OTHER; script++) {
        for (const block *each = scripts[script].blocks; each->last > 0; each++) {
            if (letter >= each->first && letter <= each->last) {
                return script;
            }
        }
    }
    return LY_SCRIPT_OTHER;
}

const char *ly_script_name(unsigned script) {
    return scripts[script].name;
}

uint32_t ly_letter_lower(uint32_t point) {
    /* With a shift of 1, capitals and small letters alternate. */
    static const struct {
        uint32_t first;
        uint32_t last;
        int32_t shift;
    } capitals[] = {
        {'A', 'Z', 32},     {0xC0, 0xD6, 32},   {0xD8, 0xDE, 32},   {0x100, 0x12E, 1},  {0x130, 0x130, -199},
        {0x132, 0x136, 1},  {0x139, 0x147, 1},  {0x14A, 0x176, 1},  {0x179, 0x17D, 1},  {0x18F, 0x18F, 202},
        {0x218, 0x21A, 1},  {0x386, 0x386, 38}, {0x388, 0x38A, 37}, {0x38C, 0x38C, 64}, {0x38E, 0x38F, 63},
        {0x391, 0x3AB, 32}, {0x400, 0x40F, 80}, {0x410, 0x42F, 32}, {0x490, 0x4BE, 1},  {0x531, 0x556, 48},
    };
    for (size_t i = 0; i < LY_COUNT(capitals) && point >= capitals[i].first; i++) {
        if (point <= capitals[i].last && (capitals[i].shift != 1 || (point - capitals[i].first) % 2 == 0)) {
            return (uint32_t)((int32_t)point + capitals[i].shift);
        }
    }
    return point;
}
