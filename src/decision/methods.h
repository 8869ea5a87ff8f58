/* A request's "long_input", "many_options" and "stability": how its questions are to be answered. */
#ifndef LY_DECISION_METHODS_H
#define LY_DECISION_METHODS_H

#include "decision/request.h"

typedef struct ly_long_input {
    enum { LY_TRUNCATE, LY_SCAN, LY_REFUSE } method;
    bool upstream; /* "rule": "upstream" */
    size_t window; /* In tokens; 0 if it was not given. */
    size_t stride;
} ly_long_input;

typedef struct ly_many_options {
    enum { LY_FIT, LY_AUTO, LY_SHORTLIST, LY_TOURNAMENT } method;
    bool upstream;
    size_t group_size;
    size_t k;
    size_t fit;            /* The most options that "auto" leaves in one row; 0 if it was not given. */
    double blend;          /* The decision model's share of the answer, against the embedder's. */
    const ly_json *scores; /* NULL, or the caller's own similarities: by question id, a list of numbers. */
} ly_many_options;

typedef struct ly_stability {
    bool enabled;
    size_t orders; /* The most, with the first. */
    double margin; /* A call is close if the likeliest option leads by no more. */
} ly_stability;

typedef struct ly_methods {
    ly_long_input long_input;
    ly_many_options many_options;
    ly_stability stability;
} ly_methods;

/* What the request lacks comes from the options, whose faults are LAYAC_ERROR_ARGUMENT. */
layac_status ly_methods_read(const ly_request *request, const layac_job_options *options,
                             ly_methods *methods);

/* Whether it is "auto" with the usual parameters. */
bool ly_methods_is_plain_auto(const ly_many_options *many);

/* The caller's similarities for a question, one for each option; or NULL. */
const ly_json *ly_methods_scores_of(const ly_many_options *many, const ly_question *question);

#endif
