/* A checked request. It belongs to no model, so that one can be chosen after reading it. */
#ifndef LY_DECISION_REQUEST_H
#define LY_DECISION_REQUEST_H

#include "decision/question.h"

/* In tokens. 0 stands for the checkpoint's value. */
typedef struct ly_budget {
    size_t max_len;
    size_t head_max_len;
} ly_budget;

/* "min_confidence" */
typedef struct ly_thresholds {
    bool enabled;
    double of_bucket[LY_BUCKETS];
} ly_thresholds;

typedef struct ly_request {
    const ly_json *root;
    const ly_json *states; /* None is null. */
    size_t state_count;
    bool is_batch; /* It has "states", not "state". */
    const ly_question *questions;
    size_t question_count;
    ly_budget budget;
    ly_thresholds thresholds;
} ly_request;

/* Gives the request's object, which a caller may rewrite before it is checked. */
layac_status ly_request_parse(ly_arena *arena, ly_span text, const ly_json **root);

/* The request lives in the arena. One fault refuses all of it, with a message that starts with the fault's
 * JSON path. Linear time. */
layac_status ly_request_check(ly_arena *arena, const ly_json *root, ly_warnings *warnings,
                              ly_request *request);

#endif
