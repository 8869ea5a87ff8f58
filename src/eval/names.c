/* A hash table with open addressing, at most half full. */
#include "eval/names.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"

static size_t *find_slot(const ly_names *names, ly_name name) {
    size_t mask = names->slot_count - 1;
    for (size_t at = ly_hash(name.text.data, name.text.bytes, name.scope) & mask;; at = (at + 1) & mask) {
        size_t taken = names->slots[at];
        if (taken == 0 || (names->all[taken - 1].scope == name.scope &&
                           ly_span_equal(names->all[taken - 1].text, name.text))) {
            return &names->slots[at];
        }
    }
}

static layac_status grow(ly_names *names) {
    size_t slot_count = ly_max(16, 2 * names->slot_count);
    ly_name *all = realloc(names->all, slot_count / 2 * sizeof *all);
    names->all = all ? all : names->all;
    size_t *slots = all ? calloc(slot_count, sizeof *slots) : NULL;
    if (!slots) {
        return ly_fail_memory();
    }
    free(names->slots);
    names->slots = slots;
    names->slot_count = slot_count;
    for (size_t i = 0; i < names->count; i++) {
        *find_slot(names, names->all[i]) = i + 1;
    }
    return LAYAC_OK;
}

layac_status ly_names_number(ly_names *names, size_t scope, ly_span text, size_t *number) {
    if (2 * names->count == names->slot_count) {
        LY_TRY(grow(names));
    }
    size_t *slot = find_slot(names, (ly_name){text, scope});
    if (*slot == 0) {
        const char *copy = ly_arena_copy(&names->arena, text);
        if (!copy) {
            return ly_fail_memory();
        }
        names->all[names->count] = (ly_name){{copy, text.bytes}, scope};
        *slot = ++names->count;
    }
    *number = *slot - 1;
    return LAYAC_OK;
}

void ly_names_free(ly_names *names) {
    ly_arena_free(&names->arena);
    free(names->all);
    free(names->slots);
    *names = (ly_names){0};
}
