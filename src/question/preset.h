/* Ready sets of questions, with upstream's ids and labels. */
#ifndef LY_QUESTION_PRESET_H
#define LY_QUESTION_PRESET_H

#include "json/json.h"

typedef struct ly_preset {
    const char *name;
    const char *summary;
    const char *state_key; /* A text is given to the model as {state_key: text}. */
    const char *questions; /* JSON. */
} ly_preset;

/* NULL past the last. */
const ly_preset *ly_preset_at(size_t index);

/* By the value of a request's "preset". */
layac_status ly_preset_find(const ly_json *name, const ly_preset **preset);

#endif
