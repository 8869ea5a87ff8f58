/* Gathers the rows of many jobs into unpadded batches, and runs them. It knows nothing of what a row is for.
 *
 * Jobs take turns. A turn adds up to a share of the budget to the batch, then the job goes to the back of the
 * queue. So a small job waits for one turn of each job ahead of it, however large those are. A very long row
 * takes turns too: it runs a few of the plan's steps at a time, on a scratch of its own. */
#ifndef LY_ENGINE_SCHEDULER_H
#define LY_ENGINE_SCHEDULER_H

#include "engine/job.h"

typedef struct ly_long_row {
    ly_link job; /* A list of at most one, so that freeing the job withdraws its row. */
    ly_row row;
    ly_batcher batcher;
    ly_batch batch;
    size_t next_step;
} ly_long_row;

typedef struct ly_scheduler {
    ly_link queue;        /* Jobs that have not ended; the longest unserved is first. */
    ly_link finished;     /* In the order in which they ended. */
    size_t batch_tokens;  /* 0: what suits each model's device. */
    size_t ceiling;       /* Lowered when a device runs out of memory. */
    size_t cancellations; /* Of the process, when the queue was last searched. */

    /* May be NULL. Called within a step where finished jobs can be collected without a wait: once a batch has
     * started, with its size, and before a long row's turn, with 0. */
    void (*on_pause)(void *user, size_t rows, size_t tokens);
    void *user;

    ly_long_row long_row;
    double last_batch_ms; /* How long the latest batch took. A long row's turn is as long. */

    /* The batch of the current step. */
    size_t last_rows;
    size_t last_tokens;
    ly_buffer entries;
    ly_batcher batcher;
    ly_buffer outputs[LY_PLAN_OUTPUTS_MAX];

    /* The batch before, whose rows are fed once the device has its next work. */
    layac_model *held_model; /* NULL if there is none. */
    ly_buffer held_entries;
    ly_buffer held_outputs[LY_PLAN_OUTPUTS_MAX];
} ly_scheduler;

/* It must not move afterwards. */
void ly_scheduler_init(ly_scheduler *scheduler, size_t batch_tokens);

/* Ends the queued jobs as cancelled, and lets go of all jobs. */
void ly_scheduler_free(ly_scheduler *scheduler);

void ly_scheduler_submit(ly_scheduler *scheduler, layac_job *job);

/* Runs one batch. Returns whether jobs remain. If another step is sure to follow while they do, a device's
 * outputs wait for that one, to be delivered while it computes. Meanwhile no job may be freed before it is
 * finished. */
bool ly_scheduler_step(ly_scheduler *scheduler, bool another_follows);

/* Runs batches until a submitted job has ended. */
void ly_scheduler_finish(ly_scheduler *scheduler, const layac_job *job);

/* Takes out the job that ended first, or returns NULL. */
layac_job *ly_scheduler_next(ly_scheduler *scheduler);

#endif
