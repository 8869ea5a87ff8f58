/* From a row's outputs to probabilities, and what follows from those. Nothing here is rounded. */
#ifndef LY_DECISION_ANSWER_H
#define LY_DECISION_ANSWER_H

#include "decision/prompt.h"

/* What teaching or calibration found about an answer. Without either, it is {0}. */
typedef struct ly_vetting {
    bool has_threshold; /* It applies unless the request has one of its own. */
    bool unreachable;   /* No confidence meets the error target. */
    bool unfamiliar;    /* The text is unlike every example. */
    bool recall;        /* The text may have another label, one whose recall is promised. */
    bool is_binned;
    double threshold;
    double binned; /* Its "answer_confidence". */
} ly_vetting;

typedef struct ly_answer {
    const ly_question *question;
    double *probabilities; /* One for each option, in the question's own order. */
    double act_probability;
    size_t bucket; /* Whose threshold applies: that of the question as it was asked, before any narrowing. */
    ly_vetting vetting;
} ly_answer;

/* The raw logits among the outputs of a prefix's row, by slot. */
static inline const float *ly_answer_logits(const ly_row_outputs *outputs) {
    return outputs->values[LY_OUTPUT_LOGIT] + 1;
}

/* Fills an answer whose `probabilities` the caller has pointed at memory, at the checkpoint's temperature.
 * Outputs that are not finite fail with LAYAC_ERROR_NUMERIC. */
layac_status ly_answer_compute(const ly_prefix *prefix, const ly_row_outputs *outputs, ly_answer *answer);

/* Turns logits into probabilities. */
void ly_softmax(double *values, size_t count);

/* Gives options that read the same in the prefix's row equal shares of their probability. */
void ly_answer_pool_twins(const ly_prefix *prefix, ly_answer *answer);

/* Makes each probability proportional to probability ^ weight * exp(bias). `biases` may be NULL. */
void ly_answer_reweigh(ly_answer *answer, double weight, const double *biases);

/* How far the likeliest option is ahead of the next. */
double ly_answer_lead(const ly_answer *answer);

/* The likeliest option; the first, on a tie. */
size_t ly_answer_best(const ly_answer *answer);

/* The expected level. */
double ly_answer_score(const ly_answer *answer);

/* Upstream's "confidence": one less the normalized entropy; for a noul, the larger probability. */
double ly_answer_confidence(const ly_answer *answer);

/* Warns, once for each bucket that the questions use, of a temperature that had to be clamped. */
void ly_answer_warn_of_temperatures(const layac_model *model, const ly_question *questions, size_t count,
                                    ly_warnings *warnings);

#endif
