/* The life of a job, whatever its strategy. */
#include "strategy/job.h"

#include <stdlib.h>

#include "base/error.h"

static atomic_size_t cancellations;

layac_status ly_job_create(const ly_strategy *strategy, void *state, layac_job **job) {
    *job = calloc(1, sizeof **job);
    if (!*job) {
        strategy->free(state);
        return ly_fail_memory();
    }
    ly_list_init(&(*job)->link);
    atomic_init(&(*job)->cancelled, false);
    (*job)->strategy = strategy;
    (*job)->state = state;
    return LAYAC_OK;
}

/* A job may wait long to be collected, so it lets go of its models and its request at once. */
static void end(layac_job *job) {
    if (job->state) {
        job->strategy->free(job->state);
        job->state = NULL;
    }
    ly_buffer_free(&job->ready);
    job->taken = 0;
    job->ready_tokens = 0;
}

void ly_job_free(layac_job *job) {
    ly_list_remove(&job->link);
    end(job);
    ly_buffer_free(&job->response);
    ly_buffer_free(&job->failure);
    ly_warnings_free(&job->warnings);
    free(job);
}

void ly_job_fail(layac_job *job, layac_status status) {
    if (ly_job_has_ended(job)) {
        return;
    }
    job->status = status;
    ly_buffer_free(&job->response);
    ly_buffer_printf(&job->failure, "%s%c%s", layac_error_code(), '\0', layac_error_message());
    end(job);
}

layac_status ly_job_outcome(const layac_job *job) {
    if (!ly_job_has_ended(job)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the job has not finished; submit it, and step its context");
    }
    if (job->status == LAYAC_OK) {
        return LAYAC_OK;
    }
    LY_TRY(ly_buffer_status(&job->failure));
    const char *code = job->failure.data;
    return ly_fail_as(job->status, code, "%s", code + strlen(code) + 1);
}

static void drop_taken_rows(layac_job *job) {
    size_t taken_bytes = job->taken * sizeof(ly_row);
    if (taken_bytes > job->ready.bytes / 2) { /* Not sooner, or the moving would take quadratic time. */
        ly_buffer_drop_front(&job->ready, taken_bytes);
        job->taken = 0;
    }
}

layac_status ly_job_check_rows(const layac_job *job, size_t rows) {
    if (job->most_rows > 0 && rows > job->most_rows) {
        return ly_fail_as(
            LAYAC_ERROR_REQUEST, "max_tokens_exceeded",
            "the request needs over %zu rows, one for each state, question, window and group; split it",
            job->most_rows);
    }
    return LAYAC_OK;
}

/* Returns whether it made one. */
static bool make_row(layac_job *job) {
    ly_row row = {0};
    layac_status status = job->strategy->next_row(job->state, job, &row);
    status = status == LAYAC_OK && row.model ? ly_job_check_rows(job, ++job->rows_made) : status;
    if (status == LAYAC_OK && row.model) {
        drop_taken_rows(job);
        ly_buffer_append(&job->ready, &row, sizeof row);
        job->ready_tokens += ly_row_length(&row);
        job->rows_out++;
    }
    if (status == LAYAC_OK && (job->ready.failed || job->response.failed || job->warnings.sentences.failed)) {
        status = ly_fail_memory();
    }
    if (status != LAYAC_OK) {
        ly_job_fail(job, status);
    } else if (job->rows_out == 0) {
        end(job);
    }
    return status == LAYAC_OK && row.model;
}

size_t ly_job_prepare(layac_job *job, size_t tokens) {
    bool more = !ly_job_has_ended(job);
    while (more && job->ready_tokens < tokens) {
        more = make_row(job);
    }
    return job->ready_tokens;
}

const ly_row *ly_job_peek(layac_job *job) {
    return ly_job_prepare(job, 1) > 0 ? (const ly_row *)job->ready.data + job->taken : NULL;
}

ly_row ly_job_take(layac_job *job) {
    ly_row row = ((const ly_row *)job->ready.data)[job->taken++];
    job->ready_tokens -= ly_row_length(&row);
    return row;
}

void ly_job_feed(layac_job *job, const ly_row *row, const ly_row_outputs *outputs) {
    if (ly_job_has_ended(job)) {
        return;
    }
    layac_status status = job->strategy->feed(job->state, job, row, outputs);
    if (status != LAYAC_OK) {
        ly_job_fail(job, status);
    } else if (--job->rows_out == 0) {
        make_row(job); /* Starts its next round, or ends it. */
    }
}

void ly_job_cancel(layac_job *job) {
    atomic_store(&job->cancelled, true);
    atomic_fetch_add(&cancellations, 1);
}

void ly_job_heed_cancel(layac_job *job) {
    if (!ly_job_has_ended(job) && atomic_load(&job->cancelled)) {
        ly_job_fail(job, ly_fail(LAYAC_ERROR_CANCELLED, "the job was cancelled"));
    }
}

size_t ly_job_cancellations(void) {
    return atomic_load(&cancellations);
}
