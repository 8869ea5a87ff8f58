/* From examples to a taught file and a report. For each question in turn:
 *
 *     training.c    cross-validates a head on the embedder, with logistic.c, and fits it to all examples
 *     contest.c     tries the decision model against it, with mixing.c, and picks the method
 *     guarantee.c   picks the threshold from the winner's held-out answers */
#ifndef LY_LEARN_TEACH_TEACH_H
#define LY_LEARN_TEACH_TEACH_H

#include "teach/teacher.h"

/* The teacher is open. Both append to empty buffers, which the caller checks. */
layac_status ly_teach(ly_teacher *teacher, ly_buffer *file, ly_buffer *report);
layac_status ly_calibrate(ly_teacher *teacher, ly_buffer *file, ly_buffer *report);

#endif
