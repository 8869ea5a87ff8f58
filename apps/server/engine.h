/* The one thread that computes. Between two batches it takes in whatever has arrived, so an idle server adds
 * no wait, and a busy one fills its batches. */
#ifndef SERVER_ENGINE_H
#define SERVER_ENGINE_H

#include <stdatomic.h>

#include "base/list.h"
#include "server/thread.h"

typedef struct server_work {
    ly_link link;         /* First, so that a link of the engine's lists is its work. */
    layac_job *job;       /* Its `user` is this work. */
    atomic_bool unwanted; /* Any thread may set it: the job then ends before the next batch. */
    double submitted_ms;
    pthread_cond_t ended;
    bool has_ended;
} server_work;

typedef struct server_engine {
    pthread_mutex_t lock;
    pthread_cond_t arrival;
    ly_link arrived;
    bool stopping;

    /* The thread's own. */
    pthread_t thread;
    layac_context *context;
    ly_link running;
} server_engine;

/* `batch_tokens` is as in layac_context_options. */
layac_status server_engine_start(server_engine *engine, size_t batch_tokens);

void server_engine_submit(server_engine *engine, server_work *work);

/* Returns whether the job has ended. */
bool server_engine_wait(server_engine *engine, server_work *work, double timeout_ms);

/* Waits for all work. It does nothing to an engine that did not start. */
void server_engine_stop(server_engine *engine);

#endif
