/* Judging a report's figures: whether they pass, and what a reader should know of them. */
#ifndef LY_EVAL_JUDGE_H
#define LY_EVAL_JUDGE_H

#include "eval/cases.h"

/* "gate": null if the settings ask for none. It fails if the baseline cannot be compared. */
layac_status ly_judge_put_gate(const ly_json *figures, const ly_json *settings, ly_buffer *out);

void ly_judge_put_notes(const layac_eval *eval, const ly_json *figures, const ly_json *settings,
                        ly_buffer *out);

#endif
