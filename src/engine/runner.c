/* One lock guards the arrivals and the right to step. The scheduler itself belongs to whoever has that right.
 */
#include "engine/runner.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/scheduler.h"

/* How often a caller that waits hears of progress, and may cancel. */
static const double PROGRESS_MS = 50;

struct ly_runner {
    ly_runner_options options;
    unsigned generation;
    ly_scheduler scheduler;

    pthread_mutex_t lock;
    pthread_cond_t has_work;
    ly_link arrivals;
    size_t jobs; /* Submitted, and not yet back. */
    bool is_stepping;
    bool is_calling_back;
    bool has_thread;
    bool is_stopping;
    bool is_detached; /* The thread frees the runner. */
    pthread_t thread;
};

/* How many forks lie between the first process and this one. */
static atomic_uint generation;

static void count_fork(void) {
    generation++;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

bool ly_runner_is_inherited(const ly_runner *runner) {
    return runner->generation != generation;
}

/* ---- Stepping ---- */

/* A waiter may free the job as soon as it is back, so that is the last thing done to it. */
static void return_job(ly_runner *runner, layac_job *job) {
    void (*on_done)(void *user, layac_job *job) = job->on_done;
    pthread_mutex_lock(&runner->lock);
    runner->jobs--;
    runner->is_calling_back = on_done != NULL;
    pthread_cond_broadcast(&job->returned);
    job->is_back = true;
    pthread_mutex_unlock(&runner->lock);
    if (on_done) {
        on_done(job->user, job);
        pthread_mutex_lock(&runner->lock);
        runner->is_calling_back = false;
        pthread_mutex_unlock(&runner->lock);
    }
}

static void collect(void *user, size_t rows, size_t tokens) {
    ly_runner *runner = user;
    if (rows > 0 && runner->options.on_batch) {
        runner->options.on_batch(runner->options.user, rows, tokens);
    }
    for (layac_job *job = NULL; (job = ly_scheduler_next(&runner->scheduler));) {
        return_job(runner, job);
    }
}

/* The lock is held on entry and on return. */
static void step(ly_runner *runner) {
    runner->is_stepping = true;
    const double now_ms = ly_clock_ms();
    while (!ly_list_is_empty(&runner->arrivals)) {
        layac_job *job = (layac_job *)runner->arrivals.next;
        job->queued_ms = now_ms - job->queued_ms;
        ly_scheduler_submit(&runner->scheduler, job);
    }
    pthread_mutex_unlock(&runner->lock);
    ly_scheduler_step(&runner->scheduler, true);
    collect(runner, 0, 0);
    pthread_mutex_lock(&runner->lock);
    runner->is_stepping = false;
}

/* ---- The runner's own thread ---- */

static void destroy(ly_runner *runner) {
    ly_scheduler_free(&runner->scheduler);
    pthread_cond_destroy(&runner->has_work);
    pthread_mutex_destroy(&runner->lock);
    free(runner);
}

static void *serve(void *user) {
    ly_runner *runner = user;
    pthread_mutex_lock(&runner->lock);
    while (!runner->is_stopping) {
        if (runner->jobs > 0 && !runner->is_stepping) {
            step(runner);
        } else {
            pthread_cond_wait(&runner->has_work, &runner->lock);
        }
    }
    const bool is_detached = runner->is_detached;
    pthread_mutex_unlock(&runner->lock);
    if (is_detached) {
        destroy(runner);
    }
    return NULL;
}

/* Under the lock. */
static layac_status wake_thread(ly_runner *runner) {
    if (!runner->has_thread) {
        LY_TRY(ly_thread_start(&runner->thread, serve, runner));
        runner->has_thread = true;
    }
    pthread_cond_signal(&runner->has_work);
    return LAYAC_OK;
}

layac_status ly_runner_create(const ly_runner_options *options, ly_runner **runner) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    ly_runner *self = malloc(sizeof *self);
    *runner = self;
    if (!self) {
        return ly_fail_memory();
    }
    *self = (ly_runner){.options = *options,
                        .generation = generation,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .has_work = PTHREAD_COND_INITIALIZER};
    ly_list_init(&self->arrivals);
    ly_scheduler_init(&self->scheduler, options->batch_tokens);
    self->scheduler.on_pause = collect;
    self->scheduler.user = self;
    return LAYAC_OK;
}

/* A thread that is in a callback is not waited for: it may be this one, or be waiting for this one. An
 * inherited runner is left as it is, since a thread that this process lacks may have been changing it. */
void ly_runner_free(ly_runner *runner) {
    if (!runner || ly_runner_is_inherited(runner)) {
        return;
    }
    pthread_mutex_lock(&runner->lock);
    const pthread_t thread = runner->thread;
    const bool has_thread = runner->has_thread;
    const bool detaches = has_thread && runner->is_calling_back;
    runner->is_stopping = true;
    runner->is_detached = detaches;
    pthread_cond_signal(&runner->has_work);
    pthread_mutex_unlock(&runner->lock);
    if (detaches) {
        pthread_detach(thread);
        return;
    }
    if (has_thread) {
        pthread_join(thread, NULL);
    }
    destroy(runner);
}

/* ---- Callers ---- */

/* Under the lock. */
static void enter(ly_runner *runner, layac_job *job) {
    job->runner = runner;
    job->submitted = true;
    job->queued_ms = ly_clock_ms();
    ly_list_append(&runner->arrivals, &job->link);
    runner->jobs++;
}

layac_status ly_runner_submit(ly_runner *runner, layac_job *job) {
    pthread_mutex_lock(&runner->lock);
    const layac_status status = wake_thread(runner);
    if (status == LAYAC_OK) {
        enter(runner, job);
    }
    pthread_mutex_unlock(&runner->lock);
    return status;
}

/* Under the lock. It may return early. */
static void sleep_until_back(layac_job *job, double timeout_ms) {
    enum { NANOSECONDS = 1000000000, LONGEST_MS = 60000 };
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    const long long nanoseconds =
        deadline.tv_nsec + (long long)(1e6 * (timeout_ms < LONGEST_MS ? timeout_ms : LONGEST_MS));
    deadline.tv_sec += nanoseconds / NANOSECONDS;
    deadline.tv_nsec = nanoseconds % NANOSECONDS;
    pthread_cond_timedwait(&job->returned, &job->runner->lock, &deadline);
}

bool ly_runner_wait(layac_job *job, double timeout_ms) {
    if (job->is_back || ly_runner_is_inherited(job->runner)) {
        return job->is_back;
    }
    const double end_ms = timeout_ms < 0 ? HUGE_VAL : ly_clock_ms() + timeout_ms;
    pthread_mutex_lock(&job->runner->lock);
    for (double now_ms = 0; !job->is_back && (now_ms = ly_clock_ms()) < end_ms;) {
        sleep_until_back(job, end_ms - now_ms);
    }
    pthread_mutex_unlock(&job->runner->lock);
    return job->is_back;
}

/* Under the lock, by a caller that stops stepping. Should the thread not start, the other callers that wait
 * find that out within PROGRESS_MS, and step for themselves. */
static void hand_over(ly_runner *runner, size_t own_jobs) {
    if (runner->jobs > own_jobs && !runner->is_stepping) {
        (void)wake_thread(runner);
    }
}

void ly_runner_run(ly_runner *runner, layac_job *job, const ly_runner_progress *progress) {
    pthread_mutex_lock(&runner->lock);
    enter(runner, job);
    double report_ms = job->queued_ms + PROGRESS_MS;
    while (!job->is_back) {
        if (runner->is_stepping) {
            sleep_until_back(job, PROGRESS_MS);
        } else {
            step(runner);
        }
        if (progress->report && !job->is_back && ly_clock_ms() >= report_ms) {
            hand_over(runner, 1);
            pthread_mutex_unlock(&runner->lock);
            if (!progress->report(progress->user, progress->task, job->finished, progress->total)) {
                ly_job_cancel(job);
            }
            report_ms = ly_clock_ms() + PROGRESS_MS;
            pthread_mutex_lock(&runner->lock);
        }
    }
    hand_over(runner, 0);
    pthread_mutex_unlock(&runner->lock);
}
