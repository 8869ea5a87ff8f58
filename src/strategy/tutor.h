/* The tutor brings a job's taught file and calibration to its questions. Without either, it does nothing. */
#ifndef LY_STRATEGY_TAUGHT_TUTOR_H
#define LY_STRATEGY_TAUGHT_TUTOR_H

#include "decision/methods.h"
#include "strategy/gist.h"
#include "taught/calibration.h"
#include "taught/taught.h"

/* Start from {0}. */
typedef struct ly_tutor {
    layac_model *embedder; /* NULL unless states need a gist. */
    bool answers_all;      /* No question needs the decision model. */

    /* Private. */
    layac_taught *taught;
    const ly_lesson **lessons; /* For each question; NULL for one that was not taught. */
    bool mixes_model;          /* A taught question needs the decision model. */
    ly_calibration *calibration;
} ly_tutor;

/* The request's methods come from here, since a lesson on the decision model holds only for those that it was
 * taught with. Close it also after a failure. */
layac_status ly_tutor_open(ly_tutor *tutor, ly_arena *arena, const ly_request *request,
                           const layac_job_options *options, ly_warnings *warnings, ly_methods *methods);
void ly_tutor_close(ly_tutor *tutor);

/* For each model that is to answer. */
layac_status ly_tutor_admit(const ly_tutor *tutor, const layac_model *model, ly_warnings *warnings);

/* Whether the question of this index needs no row of the decision model. */
static inline bool ly_tutor_answers_alone(const ly_tutor *tutor, size_t question) {
    return tutor->lessons && tutor->lessons[question] &&
           tutor->lessons[question]->method == LY_METHOD_EMBEDDER;
}

/* Whether it replaces the temperature that the model has for the question. */
static inline bool ly_tutor_recalibrates(const ly_tutor *tutor, size_t question) {
    return tutor->calibration || (tutor->lessons && tutor->lessons[question]);
}

/* Turns the finished answer to the question of this index into the one that is reported. */
layac_status ly_tutor_revise(const ly_tutor *tutor, const ly_request *request, size_t question,
                             const layac_model *model, const ly_gist *gist, ly_arena *arena,
                             ly_answer *answer);

/* How the decision model is asked when teaching and calibrating. */
layac_job_options ly_tutor_job_options(layac_registry *registry);

/* The file's embedder, with a reference for the caller. */
layac_status ly_tutor_find_embedder(const layac_taught *taught, layac_registry *registry,
                                    layac_model **embedder);
layac_status ly_tutor_check_model(const layac_taught *taught, const layac_model *model);

#endif
