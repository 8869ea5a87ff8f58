/* A front around the usual one: it looks at the questions on each model that a sample goes to, and counts
 * answers. */
#include "strategy/lint/lint.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "strategy/panel.h"
#include "strategy/reception.h"

enum {
    ROOM_LEAST = 32,   /* Tokens for the state: about two sentences. */
    SAMPLES_LEAST = 4, /* Fewer may well have the same answer. */
    FLIPS_ONE_IN = 4
};

/* Stands in for the samples of a request that has none. */
static const char no_sample[] = "This is where the text would be.";

typedef struct record {
    ly_span first_answer;
    bool has_moved;
    size_t flips;
} record;

typedef struct linter {
    ly_front inner;
    const layac_job_options *options; /* Borrowed while the job is created. */
    ly_buffer *report;
    ly_warnings warnings;
    ly_request request; /* With each question once. */
    size_t samples;
    record *records;
    ly_buffer models; /* Those that have been looked at. */
} linter;

static void free_linter(void *state) {
    linter *self = state;
    self->inner.free(self->inner.state);
    ly_warnings_free(&self->warnings);
    ly_buffer_free(&self->models);
    free(self);
}

/* `question` may be NULL. */
__attribute__((format(printf, 4, 5))) static void find(const linter *self, const char *code,
                                                       const ly_question *question, const char *format, ...) {
    char message[2048];
    int start = question ? snprintf(message, sizeof message, "%s: ", ly_question_path(question->id).text) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + start, sizeof message - (size_t)start, format, arguments);
    va_end(arguments);

    ly_buffer *out = self->report;
    ly_json_write_comma(out);
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "code", code);
    ly_json_put_value(out, "question",
                      question ? &(ly_json){LY_JSON_STRING, .text = question->id} : &(ly_json){LY_JSON_NULL});
    ly_json_put_string(out, "message", message);
    ly_buffer_putc(out, '}');
}

/* ---- The definition ---- */

/* Nobody chooses a noul's order: the model has learnt no, then yes. */
static bool is_reversed(const ly_question *question) {
    return question->type != LY_NOUL;
}

static layac_status add_reversed_questions(ly_arena *arena, ly_request *request) {
    const size_t count = request->question_count;
    ly_question *questions = ly_arena_alloc(arena, 2 * count, sizeof *questions);
    for (size_t i = 0; questions && i < count; i++) {
        const ly_question *question = &request->questions[i];
        questions[i] = *question;
        if (!is_reversed(question)) {
            continue;
        }
        uint32_t *order = ly_arena_alloc(arena, question->option_count, sizeof *order);
        if (!order) {
            return ly_fail_memory();
        }
        for (size_t slot = 0; slot < question->option_count; slot++) {
            order[slot] = (uint32_t)ly_question_option_in(question, question->option_count - 1 - slot);
        }
        questions[request->question_count] = *question;
        questions[request->question_count++].order = order;
    }
    request->questions = questions;
    return questions ? LAYAC_OK : ly_fail_memory();
}

static layac_status read_request(void *state, ly_arena *arena, ly_span text, ly_warnings *warnings,
                                 ly_request *request) {
    (void)warnings;
    linter *self = state;
    LY_TRY(self->inner.read(self->inner.state, arena, text, &self->warnings, request));
    if (request->state_count == 0 || request->question_count == 0) {
        return ly_fail(LAYAC_ERROR_REQUEST, "%s: is empty, so there is nothing to check",
                       request->question_count == 0 ? "questions" : "states");
    }
    const ly_json *only = ly_json_get(request->root, "state");
    self->request = *request;
    self->samples =
        ly_json_is(only, LY_JSON_STRING) && only->text.data == no_sample ? 0 : request->state_count;
    self->records = ly_arena_alloc(arena, request->question_count, sizeof *self->records);
    ly_buffer_putc(self->report, '{');
    ly_json_put_integer(self->report, "questions", (int64_t)request->question_count);
    ly_json_put_integer(self->report, "samples", (int64_t)self->samples);
    ly_buffer_puts(self->report, ", \"findings\": [");
    const char *warning = NULL;
    for (size_t i = 0; (warning = ly_warnings_get(&self->warnings, i)); i++) {
        find(self, "definition", NULL, "%s", warning);
    }
    self->report->failed |= self->warnings.sentences.failed;
    return self->records ? add_reversed_questions(arena, request) : ly_fail_memory();
}

/* ---- The tokens ---- */

static void check_prefix(const linter *self, const ly_item *item) {
    const ly_question *question = item->question;
    const ly_prefix *prefix = &item->prefix;
    const char *narrow = question->type == LY_CHOICE && item->way == &ly_way_fit && prefix->option_cap > 0
                             ? ", or set many_options to auto"
                             : "";
    if (prefix->first_twin) {
        find(self, "collapsed", question,
             "the model can tell only %zu of the %zu options apart: %s and %s read the same to it; make "
             "their first "
             "words differ%s",
             prefix->distinct_options, question->option_count,
             ly_quote(question->options[prefix->twins[0]].key).text,
             ly_quote(question->options[prefix->twins[1]].key).text, narrow);
    }
    if (prefix->options_cut > 0 && item->way == &ly_way_fit) {
        find(self, "cut", question, "%zu of the %zu options are cut short, starting with %s; shorten them%s",
             prefix->options_cut, question->option_count,
             ly_quote(question->options[prefix->first_option_cut].key).text, narrow);
    }
    if (prefix->instruction_tokens_dropped > 0) {
        find(self, "cut", question,
             "the instructions lose their last %zu tokens; shorten them or raise head_max_len",
             prefix->instruction_tokens_dropped);
    }
    if (prefix->room < ROOM_LEAST) {
        find(self, "no_room", question, "it leaves %zu tokens for the state; shorten it or raise max_len",
             prefix->room);
    }
}

static layac_status check_on_model(const linter *self, ly_venue venue) {
    ly_methods methods;
    LY_TRY(ly_methods_read(&self->request, self->options, &methods));
    ly_warnings unused = {0};
    ly_panel panel = {.model = layac_model_retain(venue.model),
                      .english = venue.english,
                      .request = &self->request,
                      .methods = &methods,
                      .tutor = &(const ly_tutor){0},
                      .warnings = &unused};
    layac_status status = ly_panel_open(&panel, self->options->registry);
    for (size_t i = 0; status == LAYAC_OK && i < self->request.question_count; i++) {
        check_prefix(self, &panel.items[i]);
    }
    ly_panel_close(&panel);
    ly_warnings_free(&unused);
    return status;
}

static layac_status place(void *state, size_t index, bool needs_language, ly_venue *venue) {
    linter *self = state;
    LY_TRY(self->inner.place(self->inner.state, index, needs_language, venue));
    layac_model *const *seen = (layac_model *const *)self->models.data;
    for (size_t i = 0; i < self->models.bytes / sizeof(layac_model *); i++) {
        if (seen[i] == venue->model) {
            return LAYAC_OK;
        }
    }
    ly_buffer_append(&self->models, (const void *)&venue->model, sizeof(layac_model *));
    LY_TRY(ly_buffer_status(&self->models));
    return check_on_model(self, *venue);
}

/* ---- The answers ---- */

/* It lives as long as the request, also where the answer's question was narrowed. */
static ly_span key_of(const ly_answer *answer) {
    return answer->question->options[ly_answer_best(answer)].key;
}

static void check_record(const linter *self, const ly_question *question, const record *answers) {
    if (!answers->has_moved && self->samples >= SAMPLES_LEAST) {
        find(self, "never_moves", question,
             "the answer is %s for all %zu samples; if they should differ, reword it or describe its options",
             ly_quote(answers->first_answer).text, self->samples);
    }
    if (self->samples > 0 && answers->flips * FLIPS_ONE_IN >= self->samples) {
        find(self, "follows_order", question,
             "reversing the options changes the answer for %zu of the %zu samples; %s", answers->flips,
             self->samples,
             question->type == LY_CHOICE ? "describe the options, or set stability"
                                         : "describe the levels more fully");
    }
}

static void put(void *state, size_t index, const ly_answer *answers, ly_buffer *out) {
    (void)out;
    linter *self = state;
    const size_t count = self->request.question_count;
    const ly_answer *reversed = answers + count;
    const bool is_last = index + 1 == self->request.state_count;
    for (size_t i = 0; i < count; i++) {
        record *each = &self->records[i];
        const ly_span key = key_of(&answers[i]);
        each->first_answer = index == 0 ? key : each->first_answer;
        each->has_moved |= !ly_span_equal(key, each->first_answer);
        each->flips += is_reversed(&self->request.questions[i]) && !ly_span_equal(key, key_of(reversed++));
        if (is_last) {
            check_record(self, &self->request.questions[i], each);
        }
    }
    ly_buffer_puts(self->report, is_last ? "]}" : "");
}

layac_status ly_lint_create(layac_model *model, ly_span request, const layac_job_options *options,
                            ly_buffer *report, layac_job **job) {
    ly_front inner;
    LY_TRY(ly_reception_create(model, options, no_sample, &inner));
    linter *self = malloc(sizeof *self);
    if (!self) {
        inner.free(inner.state);
        return ly_fail_memory();
    }
    *self = (linter){inner, options, report};
    const ly_front front = {
        .state = self, .read = read_request, .place = place, .put = put, .free = free_linter};
    /* A taught file only brings its questions: it is the model that is checked. */
    layac_job_options untaught = *options;
    untaught.taught = NULL;
    return ly_predict_create(model, request, &untaught, &front, job);
}
