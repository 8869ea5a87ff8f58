/* What a request asks of its states, checked. It belongs to no model, so one can be chosen afterwards. */
#ifndef LY_QUESTION_REQUEST_H
#define LY_QUESTION_REQUEST_H

#include "question/answer.h"
#include "question/schema.h"

/* In tokens. 0 stands for the checkpoint's value. */
typedef struct ly_budget {
    size_t max_len;
    size_t head_max_len;
} ly_budget;

/* What is done with a state that does not fit its row. */
typedef struct ly_long_input {
    enum { LY_WHOLE, LY_SCAN, LY_TRUNCATE, LY_REFUSE } method;
    bool upstream; /* "rule": "upstream" */
    size_t window; /* In tokens; 0 if it was not given. */
    size_t stride;
} ly_long_input;

/* When and how a choice is narrowed. LY_KEEP_APART, the default, narrows only options that one row would cut
 * until some read the same. */
typedef struct ly_many_options {
    enum { LY_KEEP_APART, LY_AUTO, LY_FIT, LY_SHORTLIST, LY_TOURNAMENT } method;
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

typedef struct ly_request {
    const ly_json *root;        /* As it came, for the members that routing reads. */
    const ly_json *definitions; /* An object of id to question. The schema's come first. */
    const ly_question *questions;
    size_t question_count;
    ly_schema schema; /* It has no questions if the request has no schema. */

    bool clean_mail;
    const char *state_key; /* A text is read as {state_key: text}. May be NULL. */
    ly_budget budget;
    ly_thresholds thresholds;
    ly_long_input long_input;
    ly_many_options many_options;
    ly_stability stability;
    bool with_rows;
    size_t max_state_tokens;
} ly_request;

/* The caller's similarities for a question, one for each option; or NULL. */
static inline const ly_json *ly_request_scores_of(const ly_request *request, const ly_question *question) {
    return question->type == LY_CHOICE ? ly_json_find(request->many_options.scores, question->id, 0) : NULL;
}

#endif
