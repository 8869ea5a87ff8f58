/* From the outputs of a question's row to its probabilities. */
#ifndef LY_DECIDE_LOGITS_H
#define LY_DECIDE_LOGITS_H

#include "decide/prompt.h"
#include "question/answer.h"

/* The raw logits among the outputs of a prefix's row, by slot. */
static inline const float *ly_answer_logits(const ly_row_outputs *outputs) {
    return outputs->values[LY_OUTPUT_LOGIT] + 1;
}

/* Fills an answer whose `probabilities` the caller has pointed at memory, at the checkpoint's temperature.
 * Outputs that are not finite fail with LAYAC_ERROR_NUMERIC. */
layac_status ly_answer_compute(const ly_prefix *prefix, const ly_row_outputs *outputs, ly_answer *answer);

/* Gives options that read the same in the prefix's row equal shares of their probability. */
void ly_answer_pool_twins(const ly_prefix *prefix, ly_answer *answer);

#endif
