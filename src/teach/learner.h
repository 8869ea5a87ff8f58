/* What teaching and calibrating share: their settings, and asking the decision model about examples. */
#ifndef LY_TEACH_LEARNER_H
#define LY_TEACH_LEARNER_H

#include "engine/embed.h"
#include "taught/taught.h"
#include "teach/dataset.h"

/* Start from {0}, and set the first members. */
typedef struct ly_learner {
    const layac_teach_options *options;
    layac_model *model;                              /* The learner's own reference. May be NULL. */
    layac_status (*run)(void *user, layac_job *job); /* Runs a job to its end, and gives its outcome. */
    /* For a benchmark that keeps vectors. NULL: as a job. */
    layac_status (*embed)(void *user, const ly_state_embedding *order);
    void *user;

    ly_examples examples;
} ly_learner;

/* Checks the options, and reads the examples. Close it also after a failure. */
layac_status ly_learner_open(ly_learner *learner, ly_span examples);
void ly_learner_close(ly_learner *learner);

/* Loads the registry's first decision model, unless there is a model. */
layac_status ly_learner_find_model(ly_learner *learner);

/* What the registry calls the source of a model, or NULL. It lives as long as the examples. */
const char *ly_learner_source_of(ly_learner *learner, layac_model_kind kind, const layac_model *model);

/* Gives `take` the model's answer on each of some examples, in order. It is asked as a job with a taught file
 * asks it. */
typedef struct ly_trial {
    const ly_question *question;
    const ly_example *examples;
    size_t first;
    size_t end;
    void (*take)(void *user, size_t index, const ly_answer *answer);
    void *user;
} ly_trial;

layac_status ly_learner_predict(ly_learner *learner, const ly_trial *trial);

#endif
