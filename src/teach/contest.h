/* The contest among the methods for one question. */
#ifndef LY_LEARN_TEACH_CONTEST_H
#define LY_LEARN_TEACH_CONTEST_H

#include "teach/mixing.h"
#include "teach/teacher.h"

/* What a method made of examples that it had not seen: the first `count` of the held-out ones. */
typedef struct ly_candidate {
    float *probabilities; /* [count, options]; for tags, of each yes. */
    size_t count;         /* 0 if it was not tried. */
} ly_candidate;

typedef struct ly_contest {
    ly_held_out held;
    ly_candidate candidates[LY_METHODS];
    size_t compared; /* The examples that every tried method answered. */
} ly_contest;

/* Sets the lesson's method and mix. If the lesson has a head, `contest->held` holds its opinions; else it is
 * {0}. The decision model competes if the teacher has one, but not for tags. All lives in the arena. */
layac_status ly_contest_run(ly_teacher *teacher, const ly_dataset *dataset, ly_arena *arena,
                            ly_lesson *lesson, ly_contest *contest);

/* Of the first `count` examples. Not for tags. */
size_t ly_contest_right(const ly_contest *contest, ly_method method, size_t count);
double ly_contest_loss(const ly_contest *contest, ly_method method, size_t count);

#endif
