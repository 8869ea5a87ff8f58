/* A request's questions, made ready for one decision model: each gets a way to be answered.
 *
 * The pipeline, from the outside in:
 *
 *     predict.c   a request: its states in order, and the response
 *     inquiry.c   one question about one state: long input, then stability
 *     ask.c       one question about one passage, by its way: a single row, a tournament or a shortlist */
#ifndef LY_STRATEGY_PANEL_H
#define LY_STRATEGY_PANEL_H

#include "decision/methods.h"
#include "decision/prompt.h"
#include "strategy/option_vectors.h"
#include "strategy/outbox.h"
#include "strategy/tutor.h"

typedef struct ly_ask ly_ask;
typedef struct ly_item ly_item;
typedef struct ly_panel ly_panel;

/* A way to answer a question about a passage. Scans, stability and thresholds work with any of them. */
typedef struct ly_way {
    /* Sets the item's prefix and slots, and refuses what cannot be answered. */
    layac_status (*prepare)(ly_item *item);
    /* Sends the first rows. Its last step leaves the ask with an answer and no rows out. */
    layac_status (*start)(ly_ask *ask);
    /* May be NULL. Changes the answer of the one ask that is reported. */
    layac_status (*conclude)(ly_ask *ask);
} ly_way;

extern const ly_way ly_way_fit;
extern const ly_way ly_way_tournament;
extern const ly_way ly_way_shortlist;
extern const ly_way ly_way_taught; /* It sends no rows, and leaves the answer to the tutor. */

struct ly_item {
    ly_receiver receiver; /* Of the rows that embed its options. */
    ly_panel *panel;
    const ly_question *question;
    const ly_way *way;
    ly_prefix prefix; /* Of its single row; or, if it is narrowed, the worst case of its rows. */
    size_t slots;     /* The most options in one of its rows. */
    bool warned;      /* Of what a narrowed row lost. */

    /* A shortlist has either the caller's scores or vectors. */
    const ly_json *scores;
    ly_option_vectors *vectors;
    bool *claimed;
};

struct ly_panel {
    /* The maker sets these, and zeroes the rest. All but the model are borrowed. */
    layac_model *model;
    bool english; /* Picks the embedder. */
    const ly_request *request;
    const ly_methods *methods;
    const ly_tutor *tutor; /* If it answers all, the model is its embedder. */
    bool with_rows;
    ly_outbox *outbox;
    ly_warnings *warnings;

    ly_arena arena;
    ly_budget budget;
    layac_model *embedder;   /* NULL unless an item needs it. */
    ly_item *items;          /* One for each question. */
    const ly_item *tightest; /* The one with the least room; NULL if there are none. */
    size_t items_embedded;
};

/* Whether any panel of this request could use an embedder, so that the language of its states matters. */
bool ly_panel_may_need_embedder(const ly_request *request, const ly_methods *methods);

/* The panel must not move afterwards. Close it also after a failure. The registry may be NULL. */
layac_status ly_panel_open(ly_panel *panel, layac_registry *registry);

/* Makes a row that embeds an option, or leaves row->model NULL once none is needed. Take all of these before
 * any row of an ask: rows come back in order, so no ask will then find a vector missing. */
void ly_panel_next_option_row(ly_panel *panel, ly_row *row);

/* Also releases the model. */
void ly_panel_close(ly_panel *panel);

/* Whether options that read the same must get the same probability. Upstream's methods let them differ. */
static inline bool ly_panel_pools_twins(const ly_panel *panel) {
    return panel->methods->many_options.method != LY_FIT && !panel->methods->many_options.upstream;
}

#endif
