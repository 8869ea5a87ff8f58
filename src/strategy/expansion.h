/* From a request's "schema", "preset" and "clean_mail" to plain questions and states. */
#ifndef LY_STRATEGY_EXPANSION_H
#define LY_STRATEGY_EXPANSION_H

#include "strategy/preset/preset.h"
#include "strategy/schema/schema.h"
#include "text/mail.h"

/* Start from {0}. All of it lives in the arena that the functions are given. */
typedef struct ly_expansion {
    const ly_json *root;   /* The request, with all its questions in "questions". The schema's come first. */
    ly_schema schema;      /* It has no questions if the request has no schema. */
    const char *state_key; /* A text is read as {state_key: text}. May be NULL. */
    const ly_mail *mails;  /* For each state, or NULL. One that holds no mail has a NULL text. */
} ly_expansion;

/* Parses a request and gathers its questions. It does not check them, or look at the states. */
layac_status ly_expansion_read(ly_arena *arena, ly_span text, ly_warnings *warnings, ly_expansion *expansion);

/* Where the request does not say, a taught file brings its questions, and reads a text as it was taught to.
 */
layac_status ly_expansion_add_taught(ly_arena *arena, ly_expansion *expansion, const layac_taught *file);

/* Replaces the states with what the model is to read: cleaned, and under `state_key`. */
layac_status ly_expansion_prepare_states(ly_arena *arena, ly_expansion *expansion, const ly_json **states,
                                         size_t count);

/* The key of an object that holds only a text, or else "". */
const char *ly_state_key_of(const ly_json *state);

/* Points `root` at a copy in which a member is replaced or added. */
layac_status ly_expansion_set(ly_arena *arena, ly_expansion *expansion, const char *key, ly_json value);

#endif
