/* Continuous batching, over a layac_context. */
#include "server/engine.h"

#include "base/clock.h"
#include "base/error.h"
#include "server/metrics.h"

/* Waits only if nothing is running. Returns false when it is time to stop. */
static bool take_arrivals(server_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    while (ly_list_is_empty(&engine->arrived) && ly_list_is_empty(&engine->running) && !engine->stopping) {
        pthread_cond_wait(&engine->arrival, &engine->lock);
    }
    while (!ly_list_is_empty(&engine->arrived)) {
        server_work *work = (server_work *)engine->arrived.next;
        ly_list_append(&engine->running, &work->link);
        layac_context_submit(engine->context, work->job);
        server_observe(SERVER_QUEUE_SECONDS, (ly_clock_ms() - work->submitted_ms) / 1e3);
    }
    pthread_mutex_unlock(&engine->lock);
    return !ly_list_is_empty(&engine->running);
}

static void cancel_unwanted(server_engine *engine) {
    for (ly_link *link = engine->running.next; link != &engine->running; link = link->next) {
        server_work *work = (server_work *)link;
        if (work->unwanted) {
            layac_job_cancel(work->job);
        }
    }
}

static void run_batch(server_engine *engine) {
    size_t rows = 0;
    size_t tokens = 0;
    layac_context_step(engine->context);
    layac_context_last_batch(engine->context, &rows, &tokens);
    if (rows > 0) {
        server_observe(SERVER_BATCH_ROWS, (double)rows);
        server_observe(SERVER_BATCH_TOKENS, (double)tokens);
        server_count(SERVER_TOKENS, tokens);
    }
}

static void *compute(void *user) {
    server_engine *engine = user;
    while (take_arrivals(engine)) {
        cancel_unwanted(engine);
        run_batch(engine);
        for (layac_job *job = NULL; (job = layac_context_next(engine->context));) {
            server_work *work = layac_job_user(job);
            ly_list_remove(&work->link);
            pthread_mutex_lock(&engine->lock);
            work->has_ended = true;
            pthread_cond_signal(&work->ended);
            pthread_mutex_unlock(&engine->lock);
        }
    }
    return NULL;
}

static void release(server_engine *engine) {
    layac_context_free(engine->context);
    engine->context = NULL;
    pthread_cond_destroy(&engine->arrival);
    pthread_mutex_destroy(&engine->lock);
}

layac_status server_engine_start(server_engine *engine, size_t batch_tokens) {
    layac_context_options options = LAYAC_CONTEXT_OPTIONS_INIT;
    options.batch_tokens = batch_tokens;
    *engine = (server_engine){0};
    LY_TRY(layac_context_create(&options, &engine->context));
    pthread_mutex_init(&engine->lock, NULL);
    pthread_cond_init(&engine->arrival, NULL);
    ly_list_init(&engine->arrived);
    ly_list_init(&engine->running);
    layac_status status = server_thread_start(&engine->thread, compute, engine);
    if (status != LAYAC_OK) {
        release(engine);
    }
    return status;
}

void server_engine_submit(server_engine *engine, server_work *work) {
    work->submitted_ms = ly_clock_ms();
    ly_list_init(&work->link);
    pthread_mutex_lock(&engine->lock);
    ly_list_append(&engine->arrived, &work->link);
    pthread_mutex_unlock(&engine->lock);
    pthread_cond_signal(&engine->arrival);
}

bool server_engine_wait(server_engine *engine, server_work *work, double timeout_ms) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(timeout_ms * 1e6);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&engine->lock);
    if (!work->has_ended) {
        pthread_cond_timedwait(&work->ended, &engine->lock, &until);
    }
    bool has_ended = work->has_ended;
    pthread_mutex_unlock(&engine->lock);
    return has_ended;
}

void server_engine_stop(server_engine *engine) {
    if (!engine->context) {
        return;
    }
    pthread_mutex_lock(&engine->lock);
    engine->stopping = true;
    pthread_cond_signal(&engine->arrival);
    pthread_mutex_unlock(&engine->lock);
    pthread_join(engine->thread, NULL);
    release(engine);
}
