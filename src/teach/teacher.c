/* A trial is an ordinary prediction, whose front hands it the states and takes the answers unrounded. */
#include "teach/teacher.h"

#include "base/error.h"
#include "base/utf8.h"
#include "strategy/predict.h"
#include "strategy/registry.h"

layac_status ly_teacher_open(ly_teacher *teacher, ly_span examples) {
    const double max_error = teacher->options->max_error;
    if (max_error != 0 && !(max_error >= 1e-4 && max_error < 1)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "max_error must be a share from 0.0001 to below 1, such as 0.05");
    }
    return ly_examples_read(&teacher->examples, examples, teacher->options->lang);
}

void ly_teacher_close(ly_teacher *teacher) {
    ly_examples_free(&teacher->examples);
    layac_model_release(teacher->model);
}

layac_status ly_teacher_find_model(ly_teacher *teacher) {
    layac_registry *registry = teacher->options->registry;
    if (!teacher->model && !registry) {
        return ly_fail_as(LAYAC_ERROR_NOT_FOUND, "unknown_model", "no decision model was given");
    }
    return teacher->model ? LAYAC_OK
                          : ly_registry_get(registry, LAYAC_MODEL_DECISION, NULL, true, &teacher->model);
}

const char *ly_teacher_source_of(ly_teacher *teacher, layac_model_kind kind, const layac_model *model) {
    layac_registry *registry = teacher->options->registry;
    const ly_registry_listing *entries = NULL;
    size_t count = 0;
    if (registry &&
        ly_registry_list(registry, kind, &teacher->examples.arena, &entries, &count) != LAYAC_OK) {
        teacher->examples.notes.sentences.failed = true; /* Out of memory. */
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const ly_registry_listing *each = &entries[i];
        const char *source = each->source ? each->source : each->name;
        if (each->model == model && source[ly_utf8_valid_prefix(source, strlen(source))] == '\0') {
            return source;
        }
    }
    return NULL;
}

/* ---- Trials ---- */

typedef struct trying {
    const ly_teacher *teacher;
    const ly_trial *trial;
    layac_job *job;
} trying;

static layac_status read_request(void *state, ly_arena *arena, ly_span text, ly_warnings *warnings,
                                 ly_request *request) {
    (void)text;
    (void)warnings;
    static const ly_json no_settings = {LY_JSON_OBJECT};
    const trying *self = state;
    const ly_trial *trial = self->trial;
    const size_t count = trial->end - trial->first;
    ly_json *states = ly_arena_alloc(arena, count, sizeof *states);
    if (!states) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        states[i] = self->teacher->examples.states[trial->examples[trial->first + i].state];
    }
    *request = (ly_request){&no_settings, states, count, true, trial->question, 1};
    return LAYAC_OK;
}

static layac_status place(void *state, size_t index, bool needs_language, ly_venue *venue) {
    (void)index;
    (void)needs_language;
    venue->english = ((const trying *)state)->teacher->examples.english;
    return LAYAC_OK;
}

static void put(void *state, size_t index, const ly_answer *answers, ly_buffer *out) {
    (void)out;
    const trying *self = state;
    const ly_trial *trial = self->trial;
    const layac_teach_options *options = self->teacher->options;
    trial->take(trial->user, trial->first + index, answers);
    if (options->progress && !options->progress(options->progress_user, "Asking the decision model",
                                                trial->first + index + 1, trial->end)) {
        ly_job_cancel(self->job);
    }
}

layac_status ly_teacher_try(ly_teacher *teacher, const ly_trial *trial) {
    if (trial->first == trial->end) {
        return LAYAC_OK;
    }
    trying self = {teacher, trial};
    const ly_front front = {.state = &self, .read = read_request, .place = place, .put = put};
    const layac_job_options options = ly_tutor_job_options(teacher->options->registry);
    LY_TRY(ly_predict_create(teacher->model, ly_span_of(""), &options, &front, &self.job));
    const layac_status status = teacher->run(teacher->user, self.job);
    ly_job_free(self.job);
    return status;
}
