/* What an evaluation shows of a taught file: whether the cases are its own examples, and whether it keeps
 * what it promised. */
#ifndef LY_EVAL_PROMISE_H
#define LY_EVAL_PROMISE_H

#include "eval/cases.h"

/* Writes the member "taught", if the evaluation has a taught file. */
void ly_promise_put(const layac_eval *eval, ly_buffer *out);

/* Says in sentences what that member holds. `taught` may be NULL. */
void ly_promise_note(const ly_json *taught, ly_warnings *notes);

#endif
