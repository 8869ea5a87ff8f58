/* Training a head on a dataset, and cross-validating it. */
#ifndef LY_TEACH_TRAINING_H
#define LY_TEACH_TRAINING_H

#include "teach/mixing.h"

typedef struct ly_training {
    const ly_dataset *dataset;
    const ly_json *states;
    const float *vectors;      /* [states, width] */
    const float *const *names; /* For each option, the vector of its text; or NULL if that says nothing. */
    size_t width;
    size_t threads;
    layac_progress_fn progress;
    void *progress_user;
} ly_training;

/* Sets the classifier's head, mix and least familiarity, and the head's logits in `held`. With very many
 * examples, only some folds are held out. All of it lives in the arena. */
layac_status ly_training_run(const ly_training *training, ly_arena *arena, ly_classifier *classifier,
                             ly_held_out *held);

#endif
