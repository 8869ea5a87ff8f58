/* Messages about a request: users' text made safe to show, the keys that they may have meant, warnings. */
#ifndef LY_DECISION_WORDING_H
#define LY_DECISION_WORDING_H

#include "json/json.h"

/* Returned by value, so that `ly_quote(text).text` can be an argument of a format. */
typedef struct ly_phrase {
    char text[192];
} ly_phrase;

/* In quotes, shortened, and with whatever could steer a terminal escaped. */
ly_phrase ly_quote(ly_span text);

/* A string, quoted; else the name of the value's type. */
ly_phrase ly_describe(const ly_json *value);

/* The JSON path of a question: questions.team, or questions["which team"]. */
ly_phrase ly_question_path(ly_span id);

/* The one of `known`, a list that ends with NULL, that `word` is or is a slip away from; or NULL. */
const char *ly_likely_word(ly_span word, const char *const *known);

/* Sentences for a person. Start from {0}. Running out of memory is sticky, as in a buffer. */
typedef struct ly_warnings {
    ly_arena arena;
    ly_buffer sentences; /* const char * */
} ly_warnings;

void ly_warn(ly_warnings *warnings, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* NULL past the last. It stays valid when more are added. */
const char *ly_warnings_get(const ly_warnings *warnings, size_t index);

/* Writes them as a member that is a list. */
void ly_warnings_put(ly_buffer *out, const char *key, const ly_warnings *warnings);

void ly_warnings_free(ly_warnings *warnings);

#endif
