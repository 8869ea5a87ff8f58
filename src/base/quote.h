/* Users' text, made safe to show in a message. */
#ifndef LY_BASE_QUOTE_H
#define LY_BASE_QUOTE_H

#include "base/span.h"

/* Returned by value, so that `ly_quote(text).text` can be an argument of a format. */
typedef struct ly_phrase {
    char text[192];
} ly_phrase;

/* In quotes, shortened, and with whatever could steer a terminal escaped. */
ly_phrase ly_quote(ly_span text);

/* A key as a step of a JSON path: .team, or ["which team"]. */
ly_phrase ly_path_step(ly_span key);

#endif
