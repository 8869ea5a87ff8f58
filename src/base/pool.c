/* A parallel loop with no barrier.
 *
 * The caller opens a loop and works on it; workers that are awake join in. The caller waits only for those
 * that joined, so a worker that the system has not scheduled delays nobody. */
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/span.h"
#include "base/thread.h"

/* The state is one word, so that joining and closing cannot cross: from the top, the loop's serial number,
 * its thread count, whether it is open, and how many workers are inside. */
enum { INSIDE_MASK = 0x3FF, OPEN = 0x400, THREADS_SHIFT = 11, THREADS_MASK = 0x3FF, SERIAL_SHIFT = 21 };

/* A wait spins for a moment, then offers its core to others, then sleeps. Waking costs tens of
 * microseconds, which is as long as a step of a small model. */
enum { SPINS = 200 };
static const double AWAKE_MS = 0.5;

typedef struct share {
    alignas(128) atomic_size_t next;
    size_t end;
} share;

typedef struct bedroom {
    pthread_cond_t alarm;
    atomic_int sleepers;
} bedroom;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* Held for a whole loop. */
static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static bedroom idle_workers = {PTHREAD_COND_INITIALIZER, 0};
static bedroom waiting_caller = {PTHREAD_COND_INITIALIZER, 0};
static size_t worker_count;

static alignas(128) _Atomic uint64_t state;
static ly_task_fn loop_run;
static void *loop_user;
static share shares[LY_POOL_THREADS_MAX];

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Returns the state once the bits of `mask` differ from those in `seen`. */
static uint64_t await_change(bedroom *room, uint64_t seen, uint64_t mask, bool expected_soon) {
    double deadline_ms = 0;
    uint64_t now = 0;
    for (int spins = 0; expected_soon; spins++) {
        now = state;
        if ((now ^ seen) & mask) {
            return now;
        }
        if (spins < SPINS) {
            relax();
        } else if (spins == SPINS) {
            deadline_ms = ly_clock_ms() + AWAKE_MS;
        } else {
            sched_yield();
            expected_soon = ly_clock_ms() < deadline_ms;
        }
    }
    pthread_mutex_lock(&sleep_lock);
    room->sleepers++;
    for (now = state; !((now ^ seen) & mask); now = state) {
        pthread_cond_wait(&room->alarm, &sleep_lock);
    }
    room->sleepers--;
    pthread_mutex_unlock(&sleep_lock);
    return now;
}

static void wake(bedroom *room) {
    if (room->sleepers > 0) {
        pthread_mutex_lock(&sleep_lock);
        pthread_mutex_unlock(&sleep_lock); /* A thread that was falling asleep now is. */
        pthread_cond_broadcast(&room->alarm);
    }
}

/* Does the thread's own share, then what is left of the others'. */
static void work(size_t thread, size_t threads) {
    for (size_t i = 0; i < threads; i++) {
        share *from = &shares[(thread + i) % threads];
        while (from->next < from->end) {
            size_t task = from->next++;
            if (task < from->end) {
                loop_run(loop_user, task, thread);
            }
        }
    }
}

static void *worker(void *own_share) {
    const size_t thread = (size_t)((share *)own_share - shares);
    uint64_t seen = 0;
    bool wanted = true;
    for (;;) {
        seen = await_change(&idle_workers, seen, UINT64_MAX << SERIAL_SHIFT, wanted);
        size_t threads = 0;
        do {
            threads = seen >> THREADS_SHIFT & THREADS_MASK;
            wanted = thread < threads;
        } while (wanted && (seen & OPEN) && !atomic_compare_exchange_weak(&state, &seen, seen + 1));
        if (wanted && (seen & OPEN)) {
            work(thread, threads);
            state--;
            wake(&waiting_caller);
        }
    }
    return NULL;
}

/* The child of a fork has none of the workers, and locks that they may have held. */
static void forget_workers(void) {
    pthread_mutex_init(&turn, NULL);
    pthread_mutex_init(&sleep_lock, NULL);
    idle_workers = (bedroom){PTHREAD_COND_INITIALIZER, 0};
    waiting_caller = (bedroom){PTHREAD_COND_INITIALIZER, 0};
    worker_count = 0;
    state = 0;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

/* If the system refuses a thread, the others do its share. */
static void start_workers(size_t count) {
    pthread_t thread;
    while (worker_count < count && ly_thread_start(&thread, worker, &shares[worker_count + 1]) == LAYAC_OK) {
        pthread_detach(thread);
        worker_count++;
    }
}

void ly_pool_run(size_t threads, size_t count, ly_task_fn run, void *user) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (threads <= 1 || count <= 1) {
        for (size_t task = 0; task < count; task++) {
            run(user, task, 0);
        }
        return;
    }
    threads = ly_min(threads, LY_POOL_THREADS_MAX);
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&turn);
    if (worker_count < threads - 1) {
        start_workers(threads - 1);
    }
    loop_run = run;
    loop_user = user;
    for (size_t i = 0; i < threads; i++) {
        atomic_store_explicit(&shares[i].next, ly_ceil_div(count * i, threads), memory_order_relaxed);
        shares[i].end = ly_ceil_div(count * (i + 1), threads);
    }
    state = ((state >> SERIAL_SHIFT) + 1) << SERIAL_SHIFT | threads << THREADS_SHIFT | OPEN;
    wake(&idle_workers);
    work(0, threads);
    for (uint64_t now = atomic_fetch_and(&state, ~(uint64_t)OPEN); now & INSIDE_MASK;) {
        now = await_change(&waiting_caller, now, INSIDE_MASK, true);
    }
    pthread_mutex_unlock(&turn);
}
