/* Starting one of the server's own threads. */
#ifndef SERVER_THREAD_H
#define SERVER_THREAD_H

#include <pthread.h>
#include <string.h>

#include "base/error.h"

static inline layac_status server_thread_start(pthread_t *thread, void *(*run)(void *user), void *user) {
    int failure = pthread_create(thread, NULL, run, user);
    return failure ? ly_fail(LAYAC_ERROR_MEMORY, "cannot start a thread: %s", strerror(failure)) : LAYAC_OK;
}

#endif
