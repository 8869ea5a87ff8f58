/* A scheduler that any number of threads may give jobs to.
 *
 * One thread at a time steps it. A caller that waits for its job does that itself if nobody else is, so a
 * lone call costs no switch of threads. Otherwise the runner's own thread does, which starts when it is first
 * needed. */
#ifndef LY_ENGINE_RUNNER_H
#define LY_ENGINE_RUNNER_H

#include "engine/job.h"

typedef struct ly_runner ly_runner;

typedef struct ly_runner_options {
    size_t batch_tokens;
    void (*on_batch)(void *user, size_t rows, size_t tokens);
    void *user;
} ly_runner_options;

layac_status ly_runner_create(const ly_runner_options *options, ly_runner **runner);

/* It must have no jobs. Any thread may call it, also from a job's `on_done`. */
void ly_runner_free(ly_runner *runner);

/* Whether it was created before a fork of which this process is the child. It can then only be freed. */
bool ly_runner_is_inherited(const ly_runner *runner);

/* Leaves the job to the runner's thread, which calls its `on_done`. */
layac_status ly_runner_submit(ly_runner *runner, layac_job *job);

/* Reports `job->finished` of `total`, and cancels the job if `report` returns false. It may be NULL. */
typedef struct ly_runner_progress {
    layac_progress_fn report;
    void *user;
    const char *task;
    size_t total;
} ly_runner_progress;

/* Returns when the job has ended. */
void ly_runner_run(ly_runner *runner, layac_job *job, const ly_runner_progress *progress);

/* Waits for a submitted job, for ever if `timeout_ms` is negative. Returns whether it is back. */
bool ly_runner_wait(layac_job *job, double timeout_ms);

#endif
