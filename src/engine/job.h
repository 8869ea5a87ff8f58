/* A job: work that takes any number of rounds, on any number of models.
 *
 * Its kind makes rows and is fed their outputs. Whoever runs the rows knows nothing of their purpose. */
#ifndef LY_ENGINE_JOB_H
#define LY_ENGINE_JOB_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/list.h"
#include "model/row.h"
#include "question/wording.h"

/* A failure of any of these ends the job. `state` holds a reference to each model that it uses. */
typedef struct ly_job_kind {
    /* Makes one more row, or leaves row->model NULL if it cannot until it is fed. It is asked only as rows
     * are needed, so that a large job is never tokenized whole. What a row borrows must stay in place until
     * the row is fed. If it makes no row while none is out, the job is complete. */
    layac_status (*next_row)(void *state, layac_job *job, ly_row *row);

    /* Rows come back in the order in which they were made. The outputs are borrowed for the call. */
    layac_status (*feed)(void *state, layac_job *job, const ly_row *row, const ly_row_outputs *outputs);

    void (*free)(void *state);
} ly_job_kind;

struct layac_job {
    ly_link link; /* First, so that a link of a scheduler's list is its job. */
    const ly_job_kind *kind;
    void *state;
    void *user;
    size_t most_rows; /* 0: any number. */
    ly_warnings warnings;
    atomic_size_t finished; /* States or texts, for progress. */
    ly_buffer response;     /* As text, once that has been asked for. */

    /* The scheduler's. */
    bool submitted;
    size_t rows_running; /* In batches that have not been delivered. Until then, the job must stay. */

    /* The runner's. */
    struct ly_runner *runner; /* NULL unless an engine has the job. */
    void (*on_done)(void *user, layac_job *job);
    pthread_cond_t returned;
    atomic_bool is_back; /* The runner has let go of it. */
    double queued_ms;

    /* Private. */
    bool has_ended;
    ly_buffer ready; /* Rows that have been made; those from `taken` on have not been taken. */
    size_t taken;
    size_t ready_tokens;
    size_t rows_made;
    size_t rows_out; /* Made, and not yet fed. */
    atomic_bool cancelled;
    layac_status status;
    ly_error *failure;
};

/* The job owns `state` from here on, and frees it even if this fails. */
layac_status ly_job_create(const ly_job_kind *kind, void *state, layac_job **job);

/* Also takes it out of its list. */
void ly_job_free(layac_job *job);

static inline bool ly_job_has_ended(const layac_job *job) {
    return job->has_ended;
}

/* Refuses more rows than `most_rows`. */
layac_status ly_job_check_rows(const layac_job *job, size_t rows);

/* Makes rows until `tokens` tokens are ready or no more can be made. Returns how many are ready. This is
 * where the host's time goes, and the job may end here. */
size_t ly_job_prepare(layac_job *job, size_t tokens);

/* The next row, made if need be. NULL if the job waits to be fed, or has ended. */
const ly_row *ly_job_peek(layac_job *job);

/* Takes the row that ly_job_peek gave. What it borrows is valid until it is fed, or the job ends. */
ly_row ly_job_take(layac_job *job);

/* Feed rows in the order in which they were taken. It does nothing once the job has ended. */
void ly_job_feed(layac_job *job, const ly_row *row, const ly_row_outputs *outputs);

/* Ends the job with the calling thread's latest failure, unless it has ended. */
void ly_job_fail(layac_job *job, layac_status status);

/* LAYAC_OK if the job is complete. Otherwise it repeats the job's failure on the calling thread. */
layac_status ly_job_outcome(const layac_job *job);

/* Any thread may ask for a job to be cancelled. The thread that runs it ends it, in ly_job_heed_cancel. */
void ly_job_cancel(layac_job *job);
void ly_job_heed_cancel(layac_job *job);

/* How often ly_job_cancel has been called in this process. While it stays the same, no queue needs a search.
 */
size_t ly_job_cancellations(void);

#endif
