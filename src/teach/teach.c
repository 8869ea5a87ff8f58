/* The order of the steps, and the report. */
#include "teach/teach.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"
#include "decision/embedding.h"
#include "decision/response.h"
#include "eval/summary.h"
#include "model/digest.h"
#include "strategy/registry.h"
#include "teach/contest.h"
#include "teach/guarantee.h"
#include "teach/training.h"

enum { SUSPECTS_LISTED = 100, EXCERPT_BYTES = 200, NAMED_OPTIONS_MOST = 5 };

/* An example looks mislabelled if its label gets less than this, and another more than that. */
static const double SUSPECT_GOLD_MOST = 0.1;
static const double SUSPECT_RIVAL_LEAST = 0.8;

typedef struct teaching {
    ly_teacher *teacher;
    ly_examples *examples;
    ly_arena *arena;
    ly_buffer *report;
    layac_model *embedder; /* NULL if the method leaves it out. */
    size_t width;
    float *gists; /* For each state. */
    ly_lesson *lessons;
} teaching;

/* ---- Before any model is loaded ---- */

static layac_status check_course(teaching *self, const ly_course *course) {
    const ly_question *question = course->question;
    const ly_phrase path = ly_question_path(question->id);
    ly_buffer scarce = {0};
    size_t scarce_count = 0;
    for (size_t option = 0; option < question->option_count; option++) {
        if (course->counts[option] < 2 && scarce_count++ < NAMED_OPTIONS_MOST) {
            ly_buffer_printf(&scarce, "%s%s", scarce.bytes > 0 ? ", " : "",
                             ly_quote(ly_option_name(question, option)).text);
        }
    }
    ly_buffer_puts(&scarce, scarce_count > NAMED_OPTIONS_MOST ? " and more" : "");
    layac_status status = ly_buffer_status(&scarce);
    if (question->option_count - scarce_count < 2) {
        status = ly_fail(
            LAYAC_ERROR_REQUEST, "%s: teaching needs two different examples each of at least two labels%s%s",
            path.text, scarce_count > 0 ? "; there are fewer of " : "", ly_buffer_span(&scarce).data);
    } else if (question->option_count > LY_HEAD_OPTIONS_MOST) {
        status =
            ly_fail_as(LAYAC_ERROR_REQUEST, "too_many", "%s: has %zu labels, and teaching takes %d at most",
                       path.text, question->option_count, LY_HEAD_OPTIONS_MOST);
    } else if (scarce_count > 0) {
        ly_warn(&self->examples->notes,
                "%s: %zu of the labels %s fewer than two examples, and will often be missed: %s", path.text,
                scarce_count, scarce_count == 1 ? "has" : "have", ly_buffer_span(&scarce).data);
    }
    ly_buffer_free(&scarce);
    return status;
}

/* ---- Models ---- */

static layac_status open_models(teaching *self) {
    ly_teacher *teacher = self->teacher;
    const ly_span method = ly_span_of(teacher->options->method ? teacher->options->method : "auto");
    const bool is_auto = ly_span_is(method, "auto");
    if (ly_span_is(method, "model")) {
        return ly_teacher_find_model(teacher);
    }
    if (!is_auto && !ly_span_is(method, "embedder")) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the method is %s; give auto, embedder or model",
                       ly_quote(method).text);
    }
    layac_status status =
        ly_registry_embedder(teacher->options->registry, self->examples->english, &self->embedder);
    if (status != LAYAC_OK) {
        return ly_fail_within(status, "%s", "teaching needs an embedder, unless its method is \"model\"");
    }
    LY_TRY(ly_embedding_check_model(self->embedder));
    self->width = ly_model_traits_of(self->embedder)->embedding_width;
    if (!is_auto) {
        layac_model_release(teacher->model);
        teacher->model = NULL;
        return LAYAC_OK;
    }
    status = ly_teacher_find_model(teacher);
    if (status == LAYAC_ERROR_NOT_FOUND || status == LAYAC_ERROR_NETWORK) {
        ly_warn(&self->examples->notes, "the decision model was not tried: %s", layac_error_message());
        return LAYAC_OK;
    }
    return status;
}

static layac_status embed(teaching *self, const ly_json *states, size_t count, float **gists) {
    const ly_teacher *teacher = self->teacher;
    *gists = ly_arena_alloc(self->arena, count * self->width, sizeof **gists);
    if (!*gists) {
        return ly_fail_memory();
    }
    const ly_gist_order order = {
        self->embedder, states, count, teacher->options->progress, teacher->options->progress_user, *gists};
    if (teacher->embed) {
        return teacher->embed(teacher->user, &order);
    }
    layac_job *job = NULL;
    LY_TRY(ly_gist_job_create(&order, &job));
    const layac_status status = teacher->run(teacher->user, job);
    ly_job_free(job);
    return status;
}

/* A noul's options, and labels such as "3", say nothing of a text. */
static layac_status embed_names(teaching *self, const ly_question *question, const float **names) {
    ly_json *texts = ly_arena_alloc(self->arena, question->option_count, sizeof *texts);
    size_t *options = ly_arena_alloc(self->arena, question->option_count, sizeof *options);
    size_t count = 0;
    for (size_t option = 0; question->type != LY_NOUL && option < question->option_count; option++) {
        const ly_span text =
            question->type == LY_SCORE ? ly_option_name(question, option) : question->options[option].text;
        char *copy = ly_arena_copy(self->arena, text);
        if (!texts || !options || !copy) {
            return ly_fail_memory();
        }
        for (char *joint = copy; (joint = strchr(joint, '_'));) {
            *joint = ' ';
        }
        if (text.bytes > 1 && strspn(copy, "0123456789 .,+-") < text.bytes) {
            options[count] = option;
            texts[count++] = (ly_json){LY_JSON_STRING, .text = {copy, text.bytes}};
        }
    }
    float *gists = NULL;
    LY_TRY(count > 0 ? embed(self, texts, count, &gists) : LAYAC_OK);
    for (size_t i = 0; i < count; i++) {
        names[options[i]] = gists + i * self->width;
    }
    return LAYAC_OK;
}

/* A file names a model by its source's last part, so that it is the same wherever the model lies. */
static layac_status name_model(teaching *self, layac_model_kind kind, const layac_model *model,
                               ly_need *need) {
    const char *source = ly_teacher_source_of(self->teacher, kind, model);
    ly_span name = ly_span_of(source ? source : "unnamed");
    while (name.bytes > 1 && name.data[name.bytes - 1] == '/') {
        name.bytes--;
    }
    for (const char *slash = NULL; (slash = memchr(name.data, '/', name.bytes));) {
        name = (ly_span){slash + 1, name.bytes - (size_t)(slash + 1 - name.data)};
    }
    *need = (ly_need){ly_arena_copy(self->arena, name),
                      ly_arena_copy(self->arena, ly_span_of(ly_model_digest(model).text))};
    return need->name && need->hash ? LAYAC_OK : ly_fail_memory();
}

/* ---- The report ---- */

static void put_candidates(const ly_contest *contest, ly_buffer *out) {
    ly_summary_put_count(out, "compared_on", contest->compared);
    ly_json_open_member(out, "candidates", '{');
    for (ly_method method = 0; method < LY_METHODS; method++) {
        if (contest->candidates[method].count > 0) {
            const size_t right = ly_contest_right(contest, method, contest->compared);
            ly_json_open_member(out, ly_method_name(method), '{');
            ly_summary_put_figure(out, "accuracy", ly_ratio((double)right, contest->compared));
            ly_summary_put_figure(out, "log_loss", ly_contest_loss(contest, method, contest->compared));
            ly_buffer_putc(out, '}');
        }
    }
    ly_buffer_putc(out, '}');
}

typedef struct suspect {
    const ly_example *example;
    const ly_attempt *attempt;
} suspect;

static int by_gold_probability(const void *left, const void *right) {
    const suspect *a = left;
    const suspect *b = right;
    if (a->attempt->gold_probability != b->attempt->gold_probability) {
        return a->attempt->gold_probability < b->attempt->gold_probability ? -1 : 1;
    }
    return a->example < b->example ? -1 : 1;
}

static void put_suspect(const teaching *self, const ly_question *question, suspect which, ly_buffer *out) {
    ly_buffer text = {0};
    ly_gist_write_text(&text, &self->examples->states[which.example->state]);
    const char *start = ly_buffer_span(&text).data;
    ly_json_write_comma(out);
    ly_buffer_putc(out, '{');
    ly_summary_put_count(out, "example", which.example->state);
    ly_json_put_string(out, "source", ly_examples_source(self->examples, which.example->state).text);
    ly_json_put_bytes(out, "text",
                      (ly_span){start, ly_utf8_valid_prefix(start, ly_min(text.bytes, EXCERPT_BYTES))});
    ly_json_put_bytes(out, "gold", ly_option_name(question, which.example->gold));
    ly_json_put_bytes(out, "answer", ly_option_name(question, which.attempt->answer));
    ly_summary_put_figure(out, "confidence", which.attempt->confidence);
    ly_buffer_putc(out, '}');
    out->failed |= text.failed;
    ly_buffer_free(&text);
}

static layac_status put_suspects(const teaching *self, const ly_lesson *lesson, const ly_contest *contest) {
    const ly_candidate *winner = &contest->candidates[lesson->method];
    suspect *suspects = ly_arena_alloc(self->arena, winner->count, sizeof *suspects);
    if (!suspects) {
        return ly_fail_memory();
    }
    size_t count = 0;
    for (size_t i = 0; i < winner->count; i++) {
        const ly_attempt *attempt = &winner->attempts[i];
        if (attempt->gold_probability < SUSPECT_GOLD_MOST && attempt->confidence > SUSPECT_RIVAL_LEAST) {
            suspects[count++] = (suspect){&contest->held.examples[i], attempt};
        }
    }
    qsort(suspects, count, sizeof *suspects, by_gold_probability);
    ly_summary_put_count(self->report, "suspect_count", count);
    ly_json_open_member(self->report, "suspects", '[');
    for (size_t i = 0; i < ly_min(count, SUSPECTS_LISTED); i++) {
        put_suspect(self, &lesson->question, suspects[i], self->report);
    }
    ly_buffer_putc(self->report, ']');
    return LAYAC_OK;
}

/* Reports how the winner did, and gives the lesson its threshold. */
static layac_status assess(const teaching *self, ly_lesson *lesson, const ly_contest *contest) {
    const ly_candidate *winner = &contest->candidates[lesson->method];
    ly_verdict *verdicts = ly_arena_alloc(self->arena, winner->count, sizeof *verdicts);
    if (!verdicts) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < winner->count; i++) {
        verdicts[i] = (ly_verdict){ly_response_round(winner->attempts[i].confidence),
                                   winner->attempts[i].answer == contest->held.examples[i].gold};
    }
    const size_t right = ly_contest_right(contest, lesson->method, winner->count);
    const ly_interval interval = ly_metrics_interval(right, winner->count);
    ly_buffer *out = self->report;
    ly_summary_put_count(out, "held_out", winner->count);
    ly_summary_put_figure(out, "accuracy", ly_ratio((double)right, winner->count));
    ly_json_open_member(out, "accuracy_interval", '[');
    ly_json_write_double(out, ly_response_round(interval.low));
    ly_json_write_comma(out);
    ly_json_write_double(out, ly_response_round(interval.high));
    ly_buffer_putc(out, ']');
    ly_summary_put_figure(out, "ece", ly_metrics_ece(verdicts, winner->count));

    size_t familiar = 0;
    for (size_t i = 0; i < winner->count; i++) {
        if (!contest->held.familiarity || contest->held.familiarity[i] >= lesson->least_familiarity) {
            verdicts[familiar++] = verdicts[i];
        }
    }
    lesson->max_error = self->teacher->options->max_error;
    const bool applied = lesson->max_error > 0;
    const ly_guarantee guarantee = ly_guarantee_find(verdicts, familiar, winner->count,
                                                     applied ? lesson->max_error : LY_USUAL_MAX_ERROR);
    lesson->unreachable = applied && !guarantee.met;
    lesson->threshold = lesson->unreachable ? 1 : applied ? guarantee.cut.threshold : 0;
    ly_guarantee_put(&guarantee, applied, out);
    return LAYAC_OK;
}

/* ---- The steps ---- */

static layac_status teach_course(teaching *self, const ly_course *course, ly_lesson *lesson) {
    const ly_question *question = course->question;
    const layac_teach_options *options = self->teacher->options;
    ly_contest contest = {0};
    lesson->question = *question;
    if (self->embedder) {
        const float **names =
            (const float **)ly_arena_alloc(self->arena, question->option_count, sizeof *names);
        LY_TRY(names ? embed_names(self, question, names) : ly_fail_memory());
        const size_t threads = (size_t)ly_model_traits_of(self->embedder)->facts.threads;
        const ly_training training = {course,
                                      self->gists,
                                      names,
                                      self->width,
                                      ly_max(threads, 1),
                                      options->progress,
                                      options->progress_user};
        LY_TRY(ly_training_run(&training, self->arena, lesson, &contest.held));
    }
    LY_TRY(ly_contest_run(self->teacher, course, self->arena, lesson, &contest));
    ly_buffer *out = self->report;
    ly_json_write_key(out, question->id);
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "type", ly_question_type_name(question->type));
    ly_summary_put_count(out, "options", question->option_count);
    ly_summary_put_count(out, "examples", course->count);
    put_candidates(&contest, out);
    ly_json_put_string(out, "method", ly_method_name(lesson->method));
    LY_TRY(assess(self, lesson, &contest));
    LY_TRY(put_suspects(self, lesson, &contest));
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}

static layac_status teach_all(teaching *self, ly_buffer *file) {
    const ly_examples *examples = self->examples;
    const size_t count = examples->questions->count;
    for (size_t i = 0; i < count; i++) {
        LY_TRY(check_course(self, &examples->courses[i]));
    }
    self->lessons = ly_arena_alloc(self->arena, count, sizeof *self->lessons);
    LY_TRY(self->lessons ? open_models(self) : ly_fail_memory());
    LY_TRY(self->embedder ? embed(self, examples->states, examples->list->count, &self->gists) : LAYAC_OK);
    ly_buffer_puts(self->report, "{\"questions\": {");
    bool needs_model = false;
    for (size_t i = 0; i < count; i++) {
        LY_TRY(teach_course(self, &examples->courses[i], &self->lessons[i]));
        needs_model |= self->lessons[i].method != LY_METHOD_EMBEDDER;
    }
    ly_syllabus syllabus = {examples->questions, self->lessons, examples->clean_mail, examples->english};
    syllabus.state_key = needs_model ? examples->state_key : ""; /* The embedder reads no keys. */
    LY_TRY(self->embedder ? name_model(self, LAYAC_MODEL_EMBEDDER, self->embedder, &syllabus.embedder)
                          : LAYAC_OK);
    LY_TRY(needs_model ? name_model(self, LAYAC_MODEL_DECISION, self->teacher->model, &syllabus.model)
                       : LAYAC_OK);
    ly_taught_write(&syllabus, file);
    ly_buffer_putc(self->report, '}');
    ly_warnings_put(self->report, "notes", &examples->notes);
    ly_buffer_putc(self->report, '}');
    return LAYAC_OK;
}

layac_status ly_teach(ly_teacher *teacher, ly_buffer *file, ly_buffer *report) {
    teaching self = {teacher, &teacher->examples, &teacher->examples.arena, report};
    const layac_status status = teach_all(&self, file);
    layac_model_release(self.embedder);
    return status;
}
