/* Putting a sample's requests to a model, by the same way as a user's. */
#include "tuning/sample.h"

#include "base/embed.h"
#include "base/error.h"
#include "engine/embed.h"
#include "model/opening.h"
#include "question/answer.h"

LY_EMBED(ly_proof_requests, LY_TUNING_FOLDER "/proof.jsonl");
LY_EMBED(ly_rounding_requests, LY_TUNING_FOLDER "/rounding.jsonl");

ly_sample ly_sample_for_proof(void) {
    return (ly_sample){ly_embedded_span(ly_proof_requests, ly_proof_requests_end), true};
}

ly_sample ly_sample_for_rounding(void) {
    return (ly_sample){ly_embedded_span(ly_rounding_requests, ly_rounding_requests_end), true};
}

/* One request as a job, and the memory that an embedder's job borrows. */
typedef struct errand {
    layac_job *job;
    ly_arena arena;
    ly_embed_order order;
} errand;

typedef layac_status (*errand_fn)(void *user, errand *work);

static layac_status start_embedding(layac_model *model, ly_span line, errand *work) {
    const ly_json *root = NULL;
    LY_TRY(ly_json_parse(&work->arena, line, &root));
    const ly_json *state = ly_json_get(root, "state");
    const ly_json *states = ly_json_get(root, "states");
    if (!state && !ly_json_is(states, LY_JSON_LIST)) {
        return ly_fail(LAYAC_ERROR_REQUEST, "the request needs \"state\", or a list \"states\"");
    }
    const size_t count = state ? 1 : states->count;
    const size_t vector_bytes = ly_model_traits_of(model)->embedding_width * sizeof(float);
    const char **texts = ly_arena_alloc(&work->arena, count + 1, sizeof *texts);
    size_t *text_bytes = ly_arena_alloc(&work->arena, count + 1, sizeof *text_bytes);
    work->order = (ly_embed_order){.embedder = model,
                                   .texts = texts,
                                   .text_bytes = text_bytes,
                                   .count = count,
                                   .vectors = ly_arena_alloc(&work->arena, count + 1, vector_bytes),
                                   .dropped = ly_arena_alloc(&work->arena, count + 1, sizeof(size_t))};
    if (!texts || !text_bytes || !work->order.vectors || !work->order.dropped) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        const ly_span text = ly_json_as_text(&work->arena, state ? state : &states->items[i]);
        if (!text.data) {
            return ly_fail_memory();
        }
        texts[i] = text.data;
        text_bytes[i] = text.bytes;
    }
    return ly_embed_create(&work->order, &work->job);
}

static layac_status take_line(layac_model *model, ly_span line, errand_fn take, void *user) {
    /* A question gets one row, so that every precision is compared on the same tokens. */
    const layac_job_options one_row = {
        .size = sizeof one_row, .long_input = "truncate", .many_options = "fit"};
    errand work = {0};
    layac_status status = ly_model_traits_of(model)->embedding_width > 0
                              ? start_embedding(model, line, &work)
                              : layac_job_create(model, line.data, line.bytes, &one_row, &work.job);
    status = status == LAYAC_OK ? take(user, &work) : status;
    layac_job_free(work.job);
    ly_arena_free(&work.arena);
    return status;
}

/* `task` may be NULL. */
static layac_status take_each(ly_sample sample, layac_model *model, const char *task, errand_fn take,
                              void *user) {
    ly_span left = sample.lines;
    ly_span line;
    for (size_t number = 1; ly_span_next_line(&left, &line); number++) {
        const layac_status status = ly_span_is_blank(line) ? LAYAC_OK : take_line(model, line, take, user);
        if (status == LAYAC_ERROR_REQUEST && !sample.built_in) {
            return ly_fail_within(status, "line %zu", number);
        }
        LY_TRY(status == LAYAC_ERROR_REQUEST ? LAYAC_OK : status);
        if (task) {
            LY_TRY(ly_model_progress(model, task, sample.lines.bytes - left.bytes, sample.lines.bytes));
        }
    }
    return LAYAC_OK;
}

/* ---- Answers ---- */

typedef struct answering {
    layac_context *context;
    ly_outcomes *outcomes;
} answering;

static void add_answers(ly_outcomes *outcomes, const layac_job *job) {
    const layac_result *result = NULL;
    for (size_t state = 0; (result = layac_job_result_at(job, state)); state++) {
        const layac_answer *answer = NULL;
        for (size_t question = 0; (answer = layac_result_answer(result, question)); question++) {
            for (size_t option = 0; option < answer->question->option_count; option++) {
                const float value = (float)ly_round_probability(answer->probabilities[option]);
                ly_buffer_append(&outcomes->values, &value, sizeof value);
            }
            ly_outcomes_end_answer(outcomes);
        }
    }
}

static layac_status answer(void *user, errand *work) {
    const answering *self = user;
    LY_TRY(layac_context_submit(self->context, work->job));
    while (layac_context_step(self->context)) {
    }
    LY_TRY(ly_job_outcome(work->job));
    if (!self->outcomes->vectors) {
        add_answers(self->outcomes, work->job);
        return LAYAC_OK;
    }
    const size_t width = ly_model_traits_of(work->order.embedder)->embedding_width;
    for (size_t i = 0; i < work->order.count; i++) {
        ly_buffer_append(&self->outcomes->values, work->order.vectors + i * width, width * sizeof(float));
        ly_outcomes_end_answer(self->outcomes);
    }
    return LAYAC_OK;
}

layac_status ly_sample_answer(ly_sample sample, layac_model *model, const char *task, ly_outcomes *outcomes) {
    *outcomes = (ly_outcomes){.vectors = ly_model_traits_of(model)->embedding_width > 0};
    answering self = {.outcomes = outcomes};
    LY_TRY(task ? ly_model_progress(model, task, 0, sample.lines.bytes) : LAYAC_OK);
    LY_TRY(layac_context_create(NULL, &self.context));
    const layac_status status = take_each(sample, model, task, answer, &self);
    layac_context_free(self.context);
    return outcomes->values.failed || outcomes->ends.failed ? ly_fail_memory() : status;
}

layac_status ly_sample_drift(ly_sample sample, layac_model *model, const char *task, const ly_outcomes *exact,
                             ly_drift *drift) {
    ly_outcomes rounded;
    layac_status status = ly_sample_answer(sample, model, task, &rounded);
    if (status == LAYAC_OK || status == LAYAC_ERROR_NUMERIC) {
        const bool finite = status == LAYAC_OK;
        status = ly_drift_measure(exact, &rounded, drift);
        drift->passed &= finite;
    }
    ly_outcomes_free(&rounded);
    return status;
}

/* ---- Rows ---- */

typedef struct gathering {
    ly_batcher *batcher;
    size_t stride;
    size_t seen;
} gathering;

static layac_status add_rows(void *user, errand *work) {
    gathering *self = user;
    while (ly_job_peek(work->job)) {
        const ly_row row = ly_job_take(work->job);
        if (self->seen++ % self->stride == 0) {
            ly_batcher_add(self->batcher, &row);
        }
    }
    return ly_job_has_ended(work->job) ? ly_job_outcome(work->job) : LAYAC_OK;
}

layac_status ly_sample_rows(ly_sample sample, layac_model *model, size_t stride, ly_batcher *batcher) {
    return take_each(sample, model, NULL, add_rows, &(gathering){.batcher = batcher, .stride = stride});
}
