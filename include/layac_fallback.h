/* liblayac-io: a second service for the questions that the local model does not settle.
 *
 *     layac_fallback_open("http://127.0.0.1:8080/v1", NULL, &fallback);
 *     layac_predict(context, model, request, strlen(request), NULL, &local);   with "min_confidence"
 *     layac_fallback_call call = LAYAC_FALLBACK_CALL_INIT;
 *     call.local = local;
 *     layac_fallback_answer(fallback, request, strlen(request), &call, &response);
 *
 * A circuit breaker guards the service. It is closed until `failures` calls in a row have failed; then open,
 * which makes no calls, for `pause_ms`; then half-open, which lets one call through to decide.
 *
 * Errors, memory and options follow layac.h. Any number of threads may share a fallback. */
#ifndef LAYAC_FALLBACK_H
#define LAYAC_FALLBACK_H

#include "layac_remote.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct layac_fallback layac_fallback;

typedef struct layac_fallback_options {
    size_t size;
    const layac_remote_options *remote; /* May be NULL. */
    double timeout_ms;                  /* For all the calls of one request. 0: 5 seconds. */
    int failures;                       /* 0: 5. */
    double pause_ms;                    /* 0: 10 seconds. */
} layac_fallback_options;

#define LAYAC_FALLBACK_OPTIONS_INIT                                                                          \
    { .size = sizeof(layac_fallback_options) }

/* `url` is as for layac_remote_open. It connects to nothing. */
LAYAC_API layac_status layac_fallback_open(const char *url, const layac_fallback_options *options,
                                           layac_fallback **fallback);

/* No call may be under way. */
LAYAC_API void layac_fallback_free(layac_fallback *fallback);

/* A JSON object: "breaker" ("closed", "open" or "half-open"), and counts of the calls that were "answered",
 * "failed" and "skipped", and of how often the breaker "opened". */
LAYAC_API layac_status layac_fallback_info(layac_fallback *fallback, char **json);

/* Whether a local response has an abstention. If not, layac_fallback_answer will not wait for anything. */
LAYAC_API bool layac_fallback_is_needed(const char *local);

typedef struct layac_fallback_call {
    size_t size;
    const char *local;   /* The local response. NULL if there is none: then every question is sent. */
    const char *failure; /* The code of a try for this request that failed. Every answer is then marked. */
    double waited_ms;    /* The part of the timeout that has passed already. */
    bool (*cancelled)(void *user); /* As in layac_remote_call. */
    void *user;
    const layac_taught *taught; /* That of the local job's options, or NULL. */
} layac_fallback_call;

#define LAYAC_FALLBACK_CALL_INIT                                                                             \
    { .size = sizeof(layac_fallback_call) }

/* Sends the questions that abstained, and gives the local response with these changes to each answer:
 *
 *     "source"           "local" or "fallback"
 *     "local_answer"     the answer that the fallback's replaced
 *     "needs_review"     true, if the service failed, or is itself below the answer's threshold
 *     "fallback_error"   if it failed: a code of layac_remote_predict, or "breaker_open"
 *
 * The service reads the state as layac_expand_taught gives it. A schema's "values" follow the answers.
 * The service's failure is this function's only if there is no local response. */
LAYAC_API layac_status layac_fallback_answer(layac_fallback *fallback, const char *request,
                                             size_t request_bytes, const layac_fallback_call *call,
                                             char **response);

#ifdef __cplusplus
}
#endif

#endif
