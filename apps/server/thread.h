/* The server's threads take no signals, and their stacks hold the deepest JSON. */
#ifndef SERVER_THREAD_H
#define SERVER_THREAD_H

#include <pthread.h>
#include <signal.h>

#include "base/error.h"
#include "base/span.h"

enum { SERVER_STACK_BYTES = 4 << 20 };

/* Threads that start from now on inherit that. Returns the mask to restore. */
static inline sigset_t server_block_signals(void) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static inline layac_status server_thread_start(pthread_t *thread, void *(*run)(void *user), void *user) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SERVER_STACK_BYTES);
    sigset_t before = server_block_signals();
    int failure = pthread_create(thread, &attributes, run, user);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure ? ly_fail(LAYAC_ERROR_MEMORY, "cannot start a thread: %s", strerror(failure)) : LAYAC_OK;
}

#endif
