/* The life of a job, whatever its kind. */
#include "engine/job.h"

#include <stdlib.h>

#include "base/error.h"

static atomic_size_t cancellations;

layac_status ly_job_create(const ly_job_kind *kind, void *state, layac_job **job) {
    *job = malloc(sizeof **job);
    if (!*job) {
        kind->free(state);
        return ly_fail_memory();
    }
    **job = (layac_job){.kind = kind, .state = state, .returned = PTHREAD_COND_INITIALIZER};
    ly_list_init(&(*job)->link);
    return LAYAC_OK;
}

static void end(layac_job *job) {
    job->has_ended = true;
    ly_buffer_free(&job->ready);
    job->taken = 0;
    job->ready_tokens = 0;
}

void ly_job_free(layac_job *job) {
    ly_list_remove(&job->link);
    end(job);
    job->kind->free(job->state);
    pthread_cond_destroy(&job->returned);
    ly_buffer_free(&job->response);
    free(job->failure);
    ly_warnings_free(&job->warnings);
    free(job);
}

void ly_job_fail(layac_job *job, layac_status status) {
    if (ly_job_has_ended(job)) {
        return;
    }
    job->status = status;
    job->failure = ly_error_save();
    end(job);
}

layac_status ly_job_outcome(const layac_job *job) {
    if (!ly_job_has_ended(job)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the job has not finished; submit it, and step its context");
    }
    return job->status == LAYAC_OK ? LAYAC_OK : ly_error_repeat(job->failure, job->status);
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
    layac_status status = job->kind->next_row(job->state, job, &row);
    if (status == LAYAC_OK && row.model) {
        status = ly_job_check_rows(job, ++job->rows_made);
    }
    if (status == LAYAC_OK && row.model) {
        drop_taken_rows(job);
        ly_buffer_append(&job->ready, &row, sizeof row);
        job->ready_tokens += ly_row_length(&row);
        job->rows_out++;
    }
    if (status == LAYAC_OK && (job->ready.failed || job->warnings.sentences.failed)) {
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
    layac_status status = job->kind->feed(job->state, job, row, outputs);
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
