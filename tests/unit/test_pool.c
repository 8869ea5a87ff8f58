/* The thread pool. */
#include "support/unit.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/pool.h"

enum { TASKS_MAX = 67, THREADS_MAX = 9 };

/* The counts are plain, so that ThreadSanitizer sees it if the pool fails to order the writes. */
typedef struct tally {
    size_t threads;
    int runs[TASKS_MAX];
    atomic_int busy[THREADS_MAX];
    atomic_int faults;
} tally;

static void count_task(void *user, size_t task, size_t thread) {
    tally *counts = user;
    if (thread >= counts->threads || counts->busy[thread]++) {
        counts->faults++;
        return;
    }
    counts->runs[task]++;
    counts->busy[thread]--;
}

/* Returns NULL if each task of many loops ran once, with a thread number of its own. */
static void *run_loops(void *failure) {
    for (size_t loop = 0; loop < 300; loop++) {
        tally counts = {1 + loop % THREADS_MAX};
        const size_t tasks = loop % TASKS_MAX;
        ly_pool_run(counts.threads, tasks, count_task, &counts);
        for (size_t task = 0; task < TASKS_MAX; task++) {
            if (counts.faults || counts.runs[task] != (task < tasks)) {
                return failure;
            }
        }
    }
    return NULL;
}

static void each_task_runs_once(void **state) {
    assert_null(run_loops(state));
}

static void callers_take_turns(void **state) {
    pthread_t callers[3];
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(pthread_create(&callers[i], NULL, run_loops, state), 0);
    }
    for (size_t i = 0; i < 3; i++) {
        void *failure = NULL;
        assert_int_equal(pthread_join(callers[i], &failure), 0);
        assert_null(failure);
    }
}

/* Ends only once both tasks are running. */
static void meet(void *user, size_t task, size_t thread) {
    (void)task;
    (void)thread;
    atomic_int *arrived = user;
    for (++*arrived; *arrived < 2;) {
        sched_yield();
    }
}

static bool workers_help(void) {
    atomic_int arrived = 0;
    alarm(60);
    ly_pool_run(2, 2, meet, &arrived);
    alarm(0);
    return arrived == 2;
}

static void sleeping_workers_wake(void **state) {
    (void)state;
    assert_true(workers_help());
    usleep(20000);
    assert_true(workers_help());
}

static void a_forked_child_has_workers(void **state) {
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
    skip(); /* It cannot start threads after a fork. */
#endif
#endif
    assert_true(workers_help());
    const pid_t child = fork();
    if (child == 0) {
        _exit(workers_help() && !run_loops(state) ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once),
        cmocka_unit_test(callers_take_turns),
        cmocka_unit_test(sleeping_workers_wake),
        cmocka_unit_test(a_forked_child_has_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
