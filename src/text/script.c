/* Scripts by Unicode block, under upstream's names. */
#include "text/script.h"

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
