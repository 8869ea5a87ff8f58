/* A prediction: every question of a request, about each of its states. panel.h maps the pipeline. */
#ifndef LY_STRATEGY_PREDICT_H
#define LY_STRATEGY_PREDICT_H

#include "decision/answer.h"
#include "decision/document.h"
#include "strategy/job.h"

/* Who answers for one state. */
typedef struct ly_venue {
    layac_model *model; /* The job takes a reference of its own. */
    bool english;       /* Picks the embedder. */
} ly_venue;

/* What stands around the pipeline, such as routing. `omission_of` and `free` may be NULL. */
typedef struct ly_front {
    void *state;

    /* Makes the checked request. */
    layac_status (*read)(void *state, ly_arena *arena, ly_span text, ly_warnings *warnings,
                         ly_request *request);

    /* Called for each state in turn, while the job is created. The venue starts as the job's model, in
     * English. Unless `needs_language` is set, nothing reads `english`. */
    layac_status (*place)(void *state, size_t index, bool needs_language, ly_venue *venue);

    /* What was taken out of a state before the model came to read it. */
    ly_omission (*omission_of)(void *state, size_t index);

    /* Adds members to a state's result, after "usage". There is an answer for each question; that of a
     * narrowed one has a question of its own, with only some of the options. */
    void (*put)(void *state, size_t index, const ly_answer *answers, ly_buffer *out);

    void (*free)(void *state);
} ly_front;

/* Whatever can refuse the request does so here. States are tokenized later, as their rows are needed.
 * `model` may be NULL if the front places every state. The front is freed even on failure. */
layac_status ly_predict_create(layac_model *model, ly_span request, const layac_job_options *options,
                               const ly_front *front, layac_job **job);

#endif
