/* Starting the library's own threads. */
#ifndef LY_BASE_THREAD_H
#define LY_BASE_THREAD_H

#include <pthread.h>

#include "layac.h"

/* The thread takes no signals, which belong to the program's own threads. From then on the code that holds
 * this function is never unloaded, since the thread may still be running in it. */
layac_status ly_thread_start(pthread_t *thread, void *(*run)(void *user), void *user);

#endif
