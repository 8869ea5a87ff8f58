/* A state's gist: one sentence vector for all of it, however long. Teaching and answering both get it here.
 */
#ifndef LY_STRATEGY_TAUGHT_GIST_H
#define LY_STRATEGY_TAUGHT_GIST_H

#include "strategy/job.h"
#include "strategy/outbox.h"

/* Start from {0}. */
typedef struct ly_gist {
    ly_receiver receiver;
    size_t rows_out;
    size_t tokens; /* In its rows. */
    float *vector; /* Of length 1, once no rows are out. */
    const ly_json *state;

    /* Private. */
    ly_buffer ids;
} ly_gist;

/* Appends what the embedder reads of a state: its values, a line each. Keys stay out, so {"body": "x"} reads
 * as "x"; only a value that is no string gets its key. */
void ly_gist_write_text(ly_buffer *out, const ly_json *state);

/* Puts its rows in the outbox. The gist must not move afterwards. Close it also after a failure. */
layac_status ly_gist_start(ly_gist *gist, layac_model *embedder, const ly_json *state, ly_outbox *outbox);
void ly_gist_close(ly_gist *gist);

/* A job with no response: it writes a vector for each state. All is borrowed until the job ends. */
typedef struct ly_gist_order {
    layac_model *embedder;
    const ly_json *states;
    size_t count;
    layac_progress_fn progress;
    void *progress_user;
    float *vectors;
} ly_gist_order;

layac_status ly_gist_job_create(const ly_gist_order *order, layac_job **job);

#endif
