/* The public functions of a job. */
#include "layac_engine.h"

#include "base/arguments.h"
#include "engine/prediction.h"
#include "engine/runner.h"

layac_status layac_job_create(layac_model *model, const char *request, size_t request_bytes,
                              const layac_job_options *options, layac_job **job) {
    LY_REQUIRE(job);
    *job = NULL;
    LY_REQUIRE(request);
    layac_job_options settings = LAYAC_JOB_OPTIONS_INIT;
    LY_TRY(ly_options_read(options, &settings, sizeof settings));
    LY_REQUIRE(model || settings.registry);
    const layac_query_options asked = ly_query_options_of_job(&settings);
    layac_query *query = NULL;
    LY_TRY(ly_query_create(&(ly_query_source){.model = model, .registry = settings.registry},
                           (ly_span){request, request_bytes}, NULL, &asked, &query));
    const layac_state *states = NULL;
    size_t count = 0;
    layac_status status = layac_query_states(query, &states, &count, NULL);
    if (status == LAYAC_OK) {
        const layac_ask_options together = {.user = settings.user, .fail_together = true};
        status = ly_prediction_create(query, states, count, &together, job);
    }
    /* The job has all its models now, and must not keep the others alive. */
    layac_registry_release(query->source.registry);
    query->source.registry = NULL;
    layac_query_release(query);
    return status;
}

/* While a runner has the job, nothing of it may be read. */
static bool is_away(const layac_job *job) {
    return job->runner && !job->is_back;
}

bool layac_job_wait(layac_job *job, double timeout_ms) {
    return job && (job->runner ? ly_runner_wait(job, timeout_ms) : ly_job_has_ended(job));
}

layac_status layac_job_status(const layac_job *job) {
    LY_REQUIRE(job);
    return is_away(job) ? ly_fail(LAYAC_ERROR_ARGUMENT, "the job has not finished; wait for it")
                        : ly_job_outcome(job);
}

double layac_job_queued_ms(const layac_job *job) {
    return job && !is_away(job) ? job->queued_ms : 0;
}

layac_query *layac_job_query(const layac_job *job) {
    return ly_prediction_of(job) ? ly_prediction_of(job)->query : NULL;
}

const char *layac_job_warning(const layac_job *job, size_t index) {
    return job && !is_away(job) ? ly_warnings_get(&job->warnings, index) : NULL;
}

void *layac_job_user(const layac_job *job) {
    return job ? job->user : NULL;
}

void layac_job_cancel(layac_job *job) {
    if (job) {
        ly_job_cancel(job);
    }
}

/* In the child of a fork, an unfinished job never comes back, and is left as it is. */
void layac_job_free(layac_job *job) {
    if (job && is_away(job)) {
        ly_job_cancel(job);
        ly_runner_wait(job, -1);
    }
    if (job && !is_away(job)) {
        ly_job_free(job);
    }
}
