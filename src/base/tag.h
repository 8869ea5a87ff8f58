/* Tags. A noul with the id NAME[TAG] asks whether a text has one tag of the group NAME. */
#ifndef LY_BASE_TAG_H
#define LY_BASE_TAG_H

#include "base/span.h"

/* False, and the parts are left as they are, unless the id is a tag's. NAME ends at the first bracket. */
static inline bool ly_tag_split(ly_span id, ly_span *name, ly_span *tag) {
    const char *open = id.bytes > 0 ? (const char *)memchr(id.data, '[', id.bytes) : NULL;
    const size_t name_bytes = open ? (size_t)(open - id.data) : 0;
    if (name_bytes == 0 || name_bytes + 2 >= id.bytes || id.data[id.bytes - 1] != ']') {
        return false;
    }
    *name = (ly_span){id.data, name_bytes};
    *tag = (ly_span){open + 1, id.bytes - name_bytes - 2};
    return true;
}

#endif
