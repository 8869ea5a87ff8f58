/* The process's one thread pool. It starts workers when they are first needed, and again after a fork. */
#ifndef LY_BASE_POOL_H
#define LY_BASE_POOL_H

#include <stddef.h>

enum { LY_POOL_THREADS_MAX = 256 };

/* `thread` is below the loop's thread count, and no two tasks that run at once share it. */
typedef void (*ly_task_fn)(void *user, size_t task, size_t thread);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller among them, and waits for them. A thread
 * takes consecutive tasks for as long as it can. Callers take turns, so a task must not start a loop. */
void ly_pool_run(size_t threads, size_t count, ly_task_fn run, void *user);

#endif
