/* The C side of `python.py call`: what a C program does to get the picks of some states. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "layac_engine.h"

enum { STATES_MAX = 256 };

static double thread_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Returns the microseconds of this thread's CPU time that it took. */
double time_ask(layac_query *query, const char *text, size_t count);
double time_ask(layac_query *query, const char *text, size_t count) {
    static layac_state states[STATES_MAX];
    for (size_t i = 0; i < count; i++) {
        states[i] = (layac_state){.text = text, .bytes = strlen(text)};
    }
    const double start = thread_us();
    /* A batch is four jobs in flight, as in predict_batch. */
    const size_t job_count = count == 1 ? 1 : 4, each = count / job_count;
    layac_job *jobs[4] = {NULL};
    for (size_t i = 0; i < job_count; i++) {
        if ((count == 1 ? layac_ask : layac_submit)(query, states, each, NULL, &jobs[i]) != LAYAC_OK) {
            abort();
        }
    }
    for (size_t i = 0; i < job_count; i++) {
        layac_job_wait(jobs[i], -1);
        if (!layac_result_answer(layac_job_result_at(jobs[i], each - 1), 0)) {
            abort();
        }
        layac_job_free(jobs[i]);
    }
    return thread_us() - start;
}

/* The same for a program that has a request as JSON and wants the response, as with layac_predict. */
double time_json(layac_engine *engine, const char *request);
double time_json(layac_engine *engine, const char *request) {
    const double start = thread_us();
    layac_query *query = NULL;
    const layac_state *states = NULL;
    size_t count = 0;
    layac_job *job = NULL;
    const char *response = NULL;
    if (layac_query_parse(engine, request, strlen(request), NULL, &query) != LAYAC_OK ||
        layac_query_states(query, &states, &count, NULL) != LAYAC_OK ||
        layac_ask(query, states, count, NULL, &job) != LAYAC_OK ||
        layac_job_result(job, &response, NULL) != LAYAC_OK) {
        abort();
    }
    layac_job_free(job);
    layac_query_release(query);
    return thread_us() - start;
}
