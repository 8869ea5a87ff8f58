/* Models a whole call on more cores than the machine has.
 *
 *     make tests && build/tests/model_cores CHECKPOINT < REQUEST
 *
 * The call is split into tasks as it would be for 8, 16 and 64 threads, but they run one after another, and
 * are timed. The pool's way of sharing them out is then replayed on those times. What happens outside
 * parallel loops, tokenizing included, is serial. Each loop is charged LOOP_MS to start and end. Cores are
 * taken not to compete for memory or power. */
#include <math.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/pool.h"
#include "layac.h"

enum { RUNS = 3, RUNS_MAX = 20, ENOUGH_MS = 1000 };

/* Assumed. It is a few trips of a cache line between cores that share no cache. */
static const double LOOP_MS = 0.002;

typedef struct loop {
    size_t first; /* Of its tasks, among all. */
    size_t count;
} loop;

/* The loops of one call, and each task's least time in all calls. */
static struct {
    ly_buffer loops;
    ly_buffer task_ms;
    size_t tasks;
    double in_loops_ms;
} recording;

/* The linker sends the library's calls of ly_pool_run here. */
void run_in_turn(size_t threads, size_t count, ly_task_fn run, void *user) __asm__("__wrap_ly_pool_run");

void run_in_turn(size_t threads, size_t count, ly_task_fn run, void *user) {
    const double start_ms = ly_clock_ms();
    ly_buffer_append(&recording.loops, &(loop){recording.tasks, count}, sizeof(loop));
    for (size_t task = 0; task < count; task++) {
        const double before_ms = ly_clock_ms();
        run(user, task, task * ly_min(threads, LY_POOL_THREADS_MAX) / count);
        const double time_ms = ly_clock_ms() - before_ms;
        if (recording.tasks * sizeof time_ms == recording.task_ms.bytes) {
            ly_buffer_append(&recording.task_ms, &time_ms, sizeof time_ms);
        }
        if (!recording.task_ms.failed) {
            double *least_ms = (double *)recording.task_ms.data + recording.tasks++;
            *least_ms = fmin(*least_ms, time_ms);
        }
    }
    recording.in_loops_ms += ly_clock_ms() - start_ms;
}

/* As in base/pool.c, a thread does its own share, then what is left of the following ones. */
static double replay(const double *task_ms, size_t count, size_t threads) {
    double clocks_ms[LY_POOL_THREADS_MAX] = {0};
    size_t next[LY_POOL_THREADS_MAX];
    for (size_t i = 0; i < threads; i++) {
        next[i] = ly_ceil_div(count * i, threads);
    }
    double end_ms = 0;
    for (size_t left = count; left > 0; left--) {
        size_t idle = 0;
        for (size_t i = 1; i < threads; i++) {
            idle = clocks_ms[i] < clocks_ms[idle] ? i : idle;
        }
        size_t share = idle;
        while (next[share] == ly_ceil_div(count * (share + 1), threads)) {
            share = (share + 1) % threads;
        }
        clocks_ms[idle] += task_ms[next[share]++];
        end_ms = fmax(end_ms, clocks_ms[idle]);
    }
    return end_ms;
}

/* Times on each of the threads. They sum to the call's. */
typedef struct estimate {
    double work_ms;
    double waiting_ms;
    double loops_ms;
    double serial_ms;
} estimate;

static void replay_loops(size_t threads, estimate *result) {
    const loop *loops = (const loop *)recording.loops.data;
    for (size_t i = 0; i < recording.loops.bytes / sizeof *loops; i++) {
        const double *task_ms = (const double *)recording.task_ms.data + loops[i].first;
        const double even_ms = replay(task_ms, loops[i].count, 1) / (double)threads;
        result->work_ms += even_ms;
        result->waiting_ms += replay(task_ms, loops[i].count, threads) - even_ms;
        result->loops_ms += threads > 1 && loops[i].count > 1 ? LOOP_MS : 0;
    }
}

static layac_status measure(const char *checkpoint, ly_span request, size_t threads, estimate *result) {
    const layac_model_options options = {.size = sizeof options, .device = "cpu", .threads = (int)threads};
    layac_model *model = NULL;
    layac_context *context = NULL;
    layac_status status = layac_model_open(checkpoint, &options, &model);
    if (status == LAYAC_OK) {
        status = layac_context_create(NULL, &context);
    }
    ly_buffer_reset(&recording.task_ms);
    *result = (estimate){.serial_ms = INFINITY};
    const double end_ms = ly_clock_ms() + ENOUGH_MS;
    for (size_t run = 0; status == LAYAC_OK && (run < RUNS || (run < RUNS_MAX && ly_clock_ms() < end_ms));
         run++) {
        ly_buffer_reset(&recording.loops);
        recording.tasks = 0;
        recording.in_loops_ms = 0;
        char *response = NULL;
        const double start_ms = ly_clock_ms();
        status = layac_predict(context, model, request.data, request.bytes, NULL, &response);
        result->serial_ms = fmin(result->serial_ms, ly_clock_ms() - start_ms - recording.in_loops_ms);
        layac_free(response);
    }
    if (status == LAYAC_OK) {
        status = ly_buffer_status(recording.loops.failed ? &recording.loops : &recording.task_ms);
    }
    if (status == LAYAC_OK) {
        replay_loops(threads, result);
    }
    layac_context_free(context);
    layac_model_release(model);
    return status;
}

int main(int argc, char **argv) {
    static const size_t counts[] = {1, 8, 16, 64};
    static char request[1 << 20];
    if (argc != 2) {
        fputs("usage: model_cores CHECKPOINT < REQUEST\n", stderr);
        return 2;
    }
    const size_t bytes = fread(request, 1, sizeof request, stdin);
    double alone_ms = 0;
    puts("threads  modelled ms  efficiency  extra work  waiting  loops  serial");
    for (size_t i = 0; i < LY_COUNT(counts); i++) {
        estimate times;
        if (measure(argv[1], (ly_span){request, bytes}, counts[i], &times) != LAYAC_OK) {
            fprintf(stderr, "model_cores: %s\n", layac_error_message());
            return 1;
        }
        const double total_ms = times.work_ms + times.waiting_ms + times.loops_ms + times.serial_ms;
        alone_ms = i == 0 ? total_ms : alone_ms;
        const double ideal_ms = alone_ms / (double)counts[i];
        const double percent = 100 / total_ms;
        printf("%7zu %12.2f %10.1f%% %10.1f%% %7.1f%% %5.1f%% %6.1f%%\n", counts[i], total_ms,
               ideal_ms * percent, fmax(0, times.work_ms - ideal_ms) * percent, times.waiting_ms * percent,
               times.loops_ms * percent, times.serial_ms * percent);
    }
    return 0;
}
