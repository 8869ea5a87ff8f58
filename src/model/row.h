/* A row: one sequence for a model to read, whatever for. Rows are laid end to end to make a batch. */
#ifndef LY_MODEL_ROW_H
#define LY_MODEL_ROW_H

#include "model/model.h"

typedef struct ly_tokens {
    const uint32_t *ids;
    size_t count;
} ly_tokens;

static inline ly_tokens ly_tokens_in(const ly_buffer *ids) {
    return (ly_tokens){(const uint32_t *)ids->data, ids->bytes / sizeof(uint32_t)};
}

enum { LY_ROW_OPENING, LY_ROW_BODY, LY_ROW_CLOSING, LY_ROW_PIECES };

/* It borrows everything, so that many rows share a question's or a state's tokens. */
typedef struct ly_row {
    layac_model *model;
    ly_tokens pieces[LY_ROW_PIECES]; /* The opening is never empty. */
    uint32_t type;
    const uint32_t *wanted; /* The tokens whose outputs are read, ascending; at least one. */
    size_t wanted_count;
    /* For each token of the opening, if the model's layout is parallel. Later tokens count up from the
     * last of these positions, and are in no span. */
    const uint32_t *positions;
    const uint32_t *spans;
    /* Whoever makes the row sets these, to tell what its outputs are for. */
    void *owner;
    void *part;
    size_t index;
} ly_row;

static inline size_t ly_row_length(const ly_row *row) {
    return row->pieces[LY_ROW_OPENING].count + row->pieces[LY_ROW_BODY].count +
           row->pieces[LY_ROW_CLOSING].count;
}

/* What the model made of a row: for each output of its plan, [wanted tokens, width]. */
typedef struct ly_row_outputs {
    const float *values[LY_PLAN_OUTPUTS_MAX];
    size_t widths[LY_PLAN_OUTPUTS_MAX];
} ly_row_outputs;

/* Builds a batch from rows of one model. Start from {0}. */
typedef struct ly_batcher {
    ly_buffer ids;
    ly_buffer offsets;
    ly_buffer types;
    ly_buffer wanted;
    ly_buffer positions;
    ly_buffer spans;
} ly_batcher;

/* Empties it, keeping its memory. */
void ly_batcher_clear(ly_batcher *batcher);

void ly_batcher_add(ly_batcher *batcher, const ly_row *row);

/* Call it once, after the last row. The batch points into the batcher, and no longer into the rows. */
layac_status ly_batcher_finish(ly_batcher *batcher, ly_batch *batch);

void ly_batcher_free(ly_batcher *batcher);

#endif
