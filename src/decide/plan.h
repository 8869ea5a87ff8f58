/* A request's questions, made ready for one decision model: each is tokenized, and gets a method.
 *
 * The work on a state, from the outside in:
 *
 *     reading.c   every question about one state, and its result
 *     task.c      one question about one state: long input, then stability
 *     pass.c      one question about one passage: a single row, a shortlist or a tournament */
#ifndef LY_DECIDE_PLAN_H
#define LY_DECIDE_PLAN_H

#include "decide/option_vectors.h"
#include "decide/prompt.h"
#include "decide/taught.h"

typedef struct ly_query_plan ly_query_plan;

typedef struct ly_question_plan {
    const ly_query_plan *query;
    const ly_question *question;
    enum { LY_ONE_ROW, LY_BY_SHORTLIST, LY_BY_TOURNAMENT, LY_NO_ROW } method;
    ly_prefix prefix; /* Of its single row; or, if it is narrowed, the worst case of its rows. */
    size_t slots;     /* The most options in one of its rows. */

    /* A shortlist has either the caller's scores or vectors. */
    const ly_json *scores;
    ly_option_vectors *vectors;
} ly_question_plan;

/* Which embedder a state gets. Most plans need none, so a state's language is found only for those that do.
 */
typedef enum ly_language { LY_ANY_LANGUAGE, LY_ENGLISH, LY_NOT_ENGLISH } ly_language;

/* Gives a reference to the embedder for English, or for other text. */
typedef layac_status (*ly_embedder_fn)(void *user, bool english, layac_model **embedder);

/* Immutable once it is open, so jobs on any thread may share it. */
struct ly_query_plan {
    /* The maker sets these, and zeroes the rest. */
    layac_model
        *model; /* A reference of the plan's. If no question needs a row, it is the taught embedder. */
    ly_language language;
    const ly_request *request;
    const ly_learned *learned;

    bool needs_language; /* The plan is for any language and needs an embedder, so it is of no other use. */
    ly_arena arena;
    ly_warnings warnings;
    ly_budget budget;
    layac_model *embedder; /* NULL unless a shortlist needs it. */
    ly_question_plan *questions;
    const ly_question_plan *tightest; /* The one with the least room; NULL if none has a row. */
};

/* Refuses what the model cannot answer. The plan must not move afterwards. Close it also after a failure. */
layac_status ly_query_plan_open(ly_query_plan *plan, ly_embedder_fn find, void *user);
void ly_query_plan_close(ly_query_plan *plan);

/* Refuses a question that leaves too little room to read a long state in windows. */
layac_status ly_question_plan_refuse_room(const ly_question_plan *plan);

/* Whether options that read the same must get the same probability. Upstream's methods let them differ. */
static inline bool ly_query_plan_pools_twins(const ly_query_plan *plan) {
    return plan->request->many_options.method != LY_FIT && !plan->request->many_options.upstream;
}

#endif
