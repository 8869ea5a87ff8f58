/* From examples to a taught file and a report. For each question in turn:
 *
 *     dataset.c      deals its examples into folds, with copies.c
 *     training.c     cross-validates a head on the embedder, with logistic.c and centres.c, and fits it to
 * all comparison.c      tries the decision model against it, with mixing.c, and picks the method assessment.c
 * picks the thresholds from the winner's held-out answers, with guarantee.c */
#ifndef LY_TEACH_TEACH_H
#define LY_TEACH_TEACH_H

#include "teach/learner.h"

/* The learner is open. Both append to empty buffers, which the caller checks. */
layac_status ly_teach(ly_learner *learner, ly_buffer *file, ly_buffer *report);
layac_status ly_calibrate(ly_learner *learner, ly_buffer *file, ly_buffer *report);

#endif
