/* The threshold that keeps the error among automatic answers under a target, and what a person is told of it.
 */
#ifndef LY_LEARN_TEACH_GUARANTEE_H
#define LY_LEARN_TEACH_GUARANTEE_H

#include "decision/wording.h"
#include "eval/metrics.h"

/* What a report shows if no target was given. */
#define LY_USUAL_MAX_ERROR 0.05

typedef struct ly_guarantee {
    double max_error;
    size_t examples;
    bool met;
    ly_cut cut;           /* If it is met. */
    double nearest_error; /* If it is not: the least target in whole percent that could be, or 0. */
} ly_guarantee;

/* The lowest threshold at which, with 95% confidence, at most `max_error` of the answers are wrong. The
 * verdicts are held-out ones, with confidences as a response rounds them; it sorts them. `examples` also
 * counts those that abstain at any threshold. */
ly_guarantee ly_guarantee_find(ly_verdict *verdicts, size_t count, size_t examples, double max_error);

/* Writes the member "guarantee". `applied` says whether the user asked for it. */
void ly_guarantee_put(const ly_guarantee *guarantee, bool applied, ly_buffer *out);

#endif
