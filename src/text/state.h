/* What is done to a state before a model reads it. */
#ifndef LY_TEXT_STATE_H
#define LY_TEXT_STATE_H

#include "text/mail.h"

/* Replaces a state with what the model is to read, which lives in the arena and the original. Unless `mail`
 * is NULL it is cleaned, and `mail->text` stays NULL if it holds no mail. Then, unless `key` is NULL, a text
 * becomes {key: text}. */
layac_status ly_state_prepare(ly_arena *arena, ly_json *state, ly_mail *mail, const char *key);

/* The key of an object that holds only a text, or else "". */
const char *ly_state_key_of(const ly_json *state);

/* Appends what a sentence embedder reads of a state: its values, a line each. Keys stay out, so {"body": "x"}
 * reads as "x"; only a value that is no string gets its key. Taught files depend on this. */
void ly_state_write_text(ly_buffer *out, const ly_json *state);

#endif
