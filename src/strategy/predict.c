/* A request's states, opened as rows are needed and written in order. Only open states are held as tokens. */
#include "strategy/predict.h"

#include <stdlib.h>

#include "base/error.h"
#include "strategy/report.h"

/* A state that is being answered. */
typedef struct reading {
    struct reading *next;
    ly_document document;
    ly_gist gist;   /* For taught questions. */
    size_t started; /* Inquiries, */
    size_t settled; /* and how many of the first are known to be finished. */
    ly_inquiry inquiries[];
} reading;

typedef struct prediction {
    ly_front front;
    ly_arena arena;
    ly_request request;
    ly_methods methods;
    ly_tutor tutor;
    ly_buffer panels;    /* ly_panel *, one for each venue. */
    ly_panel **panel_of; /* For each state. */

    /* Making rows. */
    ly_outbox outbox;
    size_t panels_embedded;
    size_t states_opened;
    reading *oldest;
    reading *newest;

    /* Writing results. */
    size_t states_answered;
    ly_answer *answers;
    ly_report report;
} prediction;

static size_t count_panels(const prediction *self) {
    return self->panels.bytes / sizeof(ly_panel *);
}

static ly_panel *panel_at(const prediction *self, size_t index) {
    return ((ly_panel **)self->panels.data)[index];
}

static void close_oldest_state(prediction *self) {
    reading *state = self->oldest;
    self->oldest = state->next;
    self->newest = self->oldest ? self->newest : NULL;
    for (size_t i = 0; i < state->started; i++) {
        ly_inquiry_close(&state->inquiries[i]);
    }
    ly_document_close(&state->document);
    ly_gist_close(&state->gist);
    free(state);
}

static void free_prediction(void *state) {
    prediction *self = state;
    while (self->oldest) {
        close_oldest_state(self);
    }
    for (size_t i = 0; i < count_panels(self); i++) {
        ly_panel_close(panel_at(self, i));
    }
    if (self->front.free) {
        self->front.free(self->front.state);
    }
    ly_tutor_close(&self->tutor);
    ly_buffer_free(&self->panels);
    ly_outbox_free(&self->outbox);
    ly_report_free(&self->report);
    ly_arena_free(&self->arena);
    free(self);
}

/* ---- Writing ---- */

static void write_result(prediction *self, const ly_inquiry *inquiries, ly_buffer *out) {
    ly_json_write_comma(out);
    ly_buffer_putc(out, '{');
    ly_report_put_state(&self->report, self->states_answered, inquiries, out);
    for (size_t i = 0; inquiries && i < self->request.question_count; i++) {
        self->answers[i] = inquiries[i].best->answer;
    }
    self->front.put(self->front.state, self->states_answered, self->answers, out);
    ly_buffer_putc(out, '}');
    self->states_answered++;
}

static bool is_finished(const prediction *self, reading *state) {
    while (state->settled < state->started && state->inquiries[state->settled].finished) {
        state->settled++;
    }
    return state->settled == self->request.question_count && state->gist.rows_out == 0;
}

static layac_status write_finished_states(prediction *self, layac_job *job) {
    while (self->oldest && is_finished(self, self->oldest)) {
        reading *state = self->oldest;
        for (size_t i = 0; i < self->request.question_count; i++) {
            ly_ask *ask = state->inquiries[i].best;
            LY_TRY(ly_tutor_revise(&self->tutor, &self->request, i, ask->item->panel->model, &state->gist,
                                   &ask->arena, &ask->answer));
        }
        state->inquiries[0].embedder_tokens += state->gist.tokens;
        write_result(self, state->inquiries, &job->response);
        close_oldest_state(self);
    }
    return LAYAC_OK;
}

static void end_response(prediction *self, layac_job *job) {
    while (self->states_answered < self->request.state_count) { /* There are no questions. */
        write_result(self, NULL, &job->response);
    }
    if (self->request.is_batch) {
        ly_buffer_putc(&job->response, ']');
        ly_report_put_total(&self->report, &job->response);
        ly_buffer_putc(&job->response, '}');
    }
    ly_report_warn(&self->report, &job->warnings);
}

static layac_status feed(void *state, layac_job *job, const ly_row *row, const ly_row_outputs *outputs) {
    prediction *self = state;
    ly_receiver *receiver = row->owner;
    LY_TRY(receiver->feed(receiver, row, outputs));
    return write_finished_states(self, job);
}

/* ---- Making rows ---- */

static layac_status open_next_state(prediction *self) {
    reading *state = calloc(1, sizeof *state + self->request.question_count * sizeof *state->inquiries);
    if (!state) {
        return ly_fail_memory();
    }
    *(self->newest ? &self->newest->next : &self->oldest) = state;
    self->newest = state;
    size_t index = self->states_opened++;
    LY_TRY(ly_document_open(self->panel_of[index]->model, &self->request.states[index], &state->document));
    if (self->front.omission_of) {
        state->document.omission = self->front.omission_of(self->front.state, index);
    }
    layac_model *embedder = self->tutor.embedder;
    return embedder ? ly_gist_start(&state->gist, embedder, &self->request.states[index], &self->outbox)
                    : LAYAC_OK;
}

/* Starts one more ask, unless all have been started. */
static layac_status start_more(prediction *self, bool *started) {
    reading *state = self->newest;
    *started = true;
    if (state && ly_inquiry_has_more(&state->inquiries[state->started - 1])) {
        return ly_inquiry_ask_more(&state->inquiries[state->started - 1]);
    }
    if (!state || state->started == self->request.question_count) {
        *started = self->states_opened < self->request.state_count && self->request.question_count > 0;
        if (!*started) {
            return LAYAC_OK;
        }
        LY_TRY(open_next_state(self));
        state = self->newest;
    }
    size_t index = state->started++;
    return ly_inquiry_start(&state->inquiries[index], &self->panel_of[self->states_opened - 1]->items[index],
                            &state->document);
}

static layac_status next_row(void *state, layac_job *job, ly_row *row) {
    prediction *self = state;
    for (; self->panels_embedded < count_panels(self) && self->request.state_count > 0;
         self->panels_embedded++) {
        ly_panel_next_option_row(panel_at(self, self->panels_embedded), row);
        if (row->model) {
            return LAYAC_OK;
        }
    }
    for (bool started = true; started && ly_outbox_wants_more(&self->outbox);) {
        LY_TRY(start_more(self, &started));
    }
    LY_TRY(write_finished_states(self, job)); /* A taught question may have finished one without a row. */
    ly_outbox_take(&self->outbox, row);
    if (!row->model && !self->oldest) {
        end_response(self, job);
    }
    return LAYAC_OK;
}

/* ---- Starting ---- */

static layac_status find_panel(prediction *self, ly_venue venue, layac_registry *registry, layac_job *job,
                               ly_panel **panel) {
    for (size_t i = 0; i < count_panels(self); i++) {
        *panel = panel_at(self, i);
        if ((*panel)->model == venue.model && (*panel)->english == venue.english) {
            return LAYAC_OK;
        }
    }
    *panel = ly_arena_alloc(&self->arena, 1, sizeof **panel);
    if (!*panel) {
        return ly_fail_memory();
    }
    ly_buffer_append(&self->panels, (const void *)panel, sizeof(ly_panel *));
    LY_TRY(ly_buffer_status(&self->panels));
    **panel = (ly_panel){.model = layac_model_retain(venue.model),
                         .english = venue.english,
                         .request = &self->request,
                         .methods = &self->methods,
                         .tutor = &self->tutor,
                         .with_rows = self->report.with_rows,
                         .outbox = &self->outbox,
                         .warnings = &job->warnings};
    LY_TRY(ly_panel_open(*panel, registry));
    return ly_inquiry_check_panel(*panel);
}

static layac_status place_states(prediction *self, layac_model *model, layac_registry *registry,
                                 layac_job *job) {
    const ly_request *request = &self->request;
    const bool is_placed = !self->tutor.answers_all;
    model = self->tutor.answers_all ? self->tutor.embedder : model;
    const bool needs_language = ly_panel_may_need_embedder(request, &self->methods);
    for (size_t i = 0; i < request->state_count; i++) {
        ly_venue venue = {model, true};
        LY_TRY(is_placed ? self->front.place(self->front.state, i, needs_language, &venue) : LAYAC_OK);
        venue.english |= !needs_language;
        LY_TRY(find_panel(self, venue, registry, job, &self->panel_of[i]));
        LY_TRY(ly_inquiry_check_state(self->panel_of[i], i));
    }
    ly_panel *unused = NULL; /* The questions are checked even if there are no states. */
    return request->state_count == 0 && model
               ? find_panel(self, (ly_venue){model, true}, registry, job, &unused)
               : LAYAC_OK;
}

static layac_status start(prediction *self, layac_model *model, ly_span text,
                          const layac_job_options *options, layac_job *job) {
    ly_request *request = &self->request;
    LY_TRY(self->front.read(self->front.state, &self->arena, text, &job->warnings, request));
    LY_TRY(ly_tutor_open(&self->tutor, &self->arena, request, options, &job->warnings, &self->methods));
    self->report = (ly_report){request, &self->methods, options->rows};
    self->panel_of = (ly_panel **)ly_arena_alloc(&self->arena, request->state_count, sizeof(ly_panel *));
    self->answers = ly_arena_alloc(&self->arena, request->question_count, sizeof *self->answers);
    if (!self->panel_of || !self->answers) {
        return ly_fail_memory();
    }
    if (request->is_batch) {
        ly_buffer_putc(&job->response, '{');
        ly_json_open_member(&job->response, "results", '[');
    }
    LY_TRY(place_states(self, model, options->registry, job));
    job->most_rows = options->most_rows;
    size_t rows = 0; /* What is sure to be too much is refused before it costs anything. */
    for (size_t i = 0; job->most_rows > 0 && i < request->state_count && rows <= job->most_rows; i++) {
        LY_TRY(ly_inquiry_count_rows(self->panel_of[i], i, job->most_rows, &rows));
    }
    return ly_job_check_rows(job, rows);
}

layac_status ly_predict_create(layac_model *model, ly_span request, const layac_job_options *options,
                               const ly_front *front, layac_job **job) {
    static const ly_strategy strategy = {next_row, feed, free_prediction};
    *job = NULL;
    prediction *self = calloc(1, sizeof *self);
    if (!self) {
        if (front->free) {
            front->free(front->state);
        }
        return ly_fail_memory();
    }
    self->front = *front;
    LY_TRY(ly_job_create(&strategy, self, job));
    layac_status status = start(self, model, request, options, *job);
    if (status != LAYAC_OK) {
        ly_job_free(*job);
        *job = NULL;
    }
    return status;
}
