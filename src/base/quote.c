/* Quoting text in messages. */
#include "base/quote.h"

#include <stdio.h>

#include "base/utf8.h"

enum { QUOTED_BYTES = 80 };

ly_phrase ly_quote(ly_span text) {
    ly_phrase phrase = {"\""};
    size_t used = 1;
    size_t at = 0;
    while (at < text.bytes && used < QUOTED_BYTES) {
        uint32_t point = 0;
        size_t bytes = ly_max(ly_utf8_decode(text.data + at, text.bytes - at, &point), 1);
        if (ly_point_steers_display(point)) {
            used += (size_t)snprintf(phrase.text + used, sizeof phrase.text - used, "\\u%04x", point);
        } else {
            if (point == '"' || point == '\\') {
                phrase.text[used++] = '\\';
            }
            used += ly_utf8_encode(point, phrase.text + used);
        }
        at += bytes;
    }
    snprintf(phrase.text + used, sizeof phrase.text - used, "%s\"", at < text.bytes ? "..." : "");
    return phrase;
}

ly_phrase ly_path_step(ly_span key) {
    bool plain = key.bytes > 0 && key.bytes <= QUOTED_BYTES;
    for (size_t i = 0; plain && i < key.bytes; i++) {
        char byte = ly_ascii_lower(key.data[i]);
        plain = (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' || byte == '-';
    }
    ly_phrase step;
    if (plain) {
        snprintf(step.text, sizeof step.text, ".%.*s", (int)key.bytes, key.data);
    } else {
        snprintf(step.text, sizeof step.text, "[%.120s]", ly_quote(key).text);
    }
    return step;
}
