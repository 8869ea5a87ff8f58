/* The order of the steps, and the report. */
#include "teach/teach.h"

#include "base/error.h"
#include "engine/registry.h"
#include "eval/summary.h"
#include "model/digest.h"
#include "model/embedding.h"
#include "teach/assessment.h"
#include "teach/training.h"

enum { NAMED_OPTIONS_MAX = 5 };

typedef struct teaching {
    ly_learner *learner;
    ly_examples *examples;
    ly_arena *arena;
    ly_buffer *report;
    ly_dataset *datasets;
    size_t dataset_count;
    layac_model *embedder; /* NULL if the method leaves it out. */
    size_t width;
    float *vectors; /* For each state. */
    ly_classifier *classifiers;
    bool met;
} teaching;

/* ---- Before any model is loaded ---- */

static layac_status check_dataset(teaching *self, const ly_dataset *set) {
    const ly_phrase path = ly_question_path(set->name);
    ly_buffer scarce = {0};
    size_t scarce_count = 0;
    for (size_t option = 0; option < set->options; option++) {
        if (set->counts[option] < 2 && scarce_count++ < NAMED_OPTIONS_MAX) {
            ly_buffer_printf(&scarce, "%s%s", scarce.bytes > 0 ? ", " : "",
                             ly_quote(ly_dataset_option_name(set, option)).text);
        }
    }
    ly_buffer_puts(&scarce, scarce_count > NAMED_OPTIONS_MAX ? " and more" : "");
    layac_status status = ly_buffer_status(&scarce);
    if (set->options - scarce_count < 2) {
        status = ly_fail(
            LAYAC_ERROR_REQUEST, "%s: teaching needs two different examples each of at least two labels%s%s",
            path.text, scarce_count > 0 ? "; there are fewer of " : "", ly_buffer_span(&scarce).data);
    } else if (set->options > LY_HEAD_OPTIONS_MAX) {
        status =
            ly_fail_as(LAYAC_ERROR_REQUEST, "too_many", "%s: has %zu labels, and teaching takes %d at most",
                       path.text, set->options, LY_HEAD_OPTIONS_MAX);
    } else if (scarce_count > 0) {
        ly_warn(&self->examples->notes,
                "%s: %zu of the labels %s fewer than two examples, and will mostly be missed; a lone example "
                "is not learned, since the file would give its text away: %s",
                path.text, scarce_count, scarce_count == 1 ? "has" : "have", ly_buffer_span(&scarce).data);
    }
    ly_buffer_free(&scarce);
    return status;
}

static layac_status make_datasets(teaching *self) {
    const size_t count = self->examples->questions->count;
    self->datasets = ly_arena_alloc(self->arena, count, sizeof *self->datasets);
    self->classifiers = ly_arena_alloc(self->arena, count, sizeof *self->classifiers);
    if (!self->datasets || !self->classifiers) {
        return ly_fail_memory();
    }
    for (size_t first = 0; first < count;) {
        ly_dataset *set = &self->datasets[self->dataset_count++];
        LY_TRY(ly_dataset_make(self->examples, first, ly_examples_count_tags(self->examples, first), set));
        LY_TRY(check_dataset(self, set));
        first += ly_max(set->tags, 1);
    }
    return LAYAC_OK;
}

/* ---- Models ---- */

static layac_status open_models(teaching *self) {
    ly_learner *learner = self->learner;
    const ly_span method = ly_span_of(learner->options->method ? learner->options->method : "auto");
    const bool is_auto = ly_span_is(method, "auto");
    size_t groups = 0;
    for (size_t i = 0; i < self->dataset_count; i++) {
        groups += self->datasets[i].tags > 0;
    }
    if (ly_span_is(method, "model")) {
        return groups > 0 ? ly_fail(LAYAC_ERROR_ARGUMENT,
                                    "tags are taught on the embedder; give the method auto or embedder")
                          : ly_learner_find_model(learner);
    }
    if (!is_auto && !ly_span_is(method, "embedder")) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the method is %s; give auto, embedder or model",
                       ly_quote(method).text);
    }
    layac_status status =
        ly_registry_embedder(learner->options->registry, self->examples->english, &self->embedder);
    if (status != LAYAC_OK) {
        return ly_fail_within(status, "%s", "teaching needs an embedder, unless its method is \"model\"");
    }
    LY_TRY(ly_embedding_check_model(self->embedder));
    self->width = ly_model_traits_of(self->embedder)->embedding_width;
    if (!is_auto || groups == self->dataset_count) {
        layac_model_release(learner->model);
        learner->model = NULL;
        return LAYAC_OK;
    }
    status = ly_learner_find_model(learner);
    if (status == LAYAC_ERROR_NOT_FOUND || status == LAYAC_ERROR_NETWORK) {
        ly_warn(&self->examples->notes, "the decision model was not tried: %s", layac_error_message());
        return LAYAC_OK;
    }
    return status;
}

static layac_status embed(teaching *self, const ly_json *states, size_t count, float **vectors) {
    const ly_learner *learner = self->learner;
    *vectors = ly_arena_alloc(self->arena, count * self->width, sizeof **vectors);
    if (!*vectors) {
        return ly_fail_memory();
    }
    const ly_state_embedding order = {
        self->embedder, states, count, learner->options->progress, learner->options->progress_user, *vectors};
    if (learner->embed) {
        return learner->embed(learner->user, &order);
    }
    layac_job *job = NULL;
    LY_TRY(ly_state_embedding_create(&order, &job));
    const layac_status status = learner->run(learner->user, job);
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
    float *vectors = NULL;
    LY_TRY(count > 0 ? embed(self, texts, count, &vectors) : LAYAC_OK);
    for (size_t i = 0; i < count; i++) {
        names[options[i]] = vectors + i * self->width;
    }
    return LAYAC_OK;
}

/* A file names a model by its source's last part, so that it is the same wherever the model lies. */
static layac_status name_model(teaching *self, layac_model_kind kind, const layac_model *model,
                               ly_needed_model *need) {
    const char *source = ly_learner_source_of(self->learner, kind, model);
    ly_span name = ly_span_of(source ? source : "unnamed");
    while (name.bytes > 1 && name.data[name.bytes - 1] == '/') {
        name.bytes--;
    }
    for (const char *slash = NULL; (slash = memchr(name.data, '/', name.bytes));) {
        name = (ly_span){slash + 1, name.bytes - (size_t)(slash + 1 - name.data)};
    }
    *need = (ly_needed_model){ly_arena_copy(self->arena, name),
                              ly_arena_copy(self->arena, ly_span_of(ly_model_digest(model).text))};
    return need->name && need->hash ? LAYAC_OK : ly_fail_memory();
}

/* ---- The report ---- */

static void put_candidates(const ly_comparison *comparison, ly_buffer *out) {
    ly_summary_put_count(out, "compared_on", comparison->compared);
    ly_json_open_member(out, "candidates", '{');
    for (ly_method method = 0; method < LY_METHODS; method++) {
        if (comparison->candidates[method].count > 0) {
            const size_t right = ly_comparison_right(comparison, method, comparison->compared);
            ly_json_open_member(out, ly_method_name(method), '{');
            ly_summary_put_figure(out, "accuracy", ly_ratio((double)right, comparison->compared));
            ly_summary_put_figure(out, "log_loss",
                                  ly_comparison_loss(comparison, method, comparison->compared));
            ly_buffer_putc(out, '}');
        }
    }
    ly_buffer_putc(out, '}');
}

/* ---- The steps ---- */

static layac_status train(teaching *self, const ly_dataset *set, ly_classifier *classifier,
                          ly_held_out *held) {
    const layac_teach_options *options = self->learner->options;
    const float **names = (const float **)ly_arena_alloc(self->arena, set->options, sizeof *names);
    if (!names) {
        return ly_fail_memory();
    }
    LY_TRY(embed_names(self, &set->labels->question, names));
    const ly_training training = {.dataset = set,
                                  .states = self->examples->states,
                                  .vectors = self->vectors,
                                  .names = names,
                                  .width = self->width,
                                  .threads =
                                      ly_max((size_t)ly_model_traits_of(self->embedder)->facts.threads, 1),
                                  .progress = options->progress,
                                  .progress_user = options->progress_user};
    return ly_training_run(&training, self->arena, classifier, held);
}

static layac_status teach_dataset(teaching *self, const ly_dataset *set) {
    ly_classifier *classifiers = &self->classifiers[set->labels - self->examples->labels];
    ly_comparison comparison = {0};
    if (self->embedder) {
        LY_TRY(train(self, set, classifiers, &comparison.held));
    }
    LY_TRY(ly_comparison_run(self->learner, set, self->arena, classifiers, &comparison));
    for (size_t i = 0; i < ly_max(set->tags, 1); i++) {
        classifiers[i] = classifiers[0];
        classifiers[i].question = set->labels[i].question;
        classifiers[i].tag = i;
    }
    ly_buffer *out = self->report;
    ly_json_write_key(out, set->name);
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "type",
                       set->tags > 0 ? "tags" : ly_question_type_name(classifiers->question.type));
    ly_summary_put_count(out, "options", set->options);
    ly_summary_put_count(out, "examples", set->distinct);
    ly_summary_put_count(out, "near_copies", set->count - set->distinct);
    ly_summary_put_count(out, "reviewed", set->distinct - set->measured);
    if (set->tags == 0) {
        put_candidates(&comparison, out);
    }
    ly_json_put_string(out, "method", ly_method_name(classifiers->method));
    LY_TRY(ly_assess(self->learner, set, &comparison, classifiers, out, &self->met));
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}

static layac_status write_file(teaching *self, ly_buffer *file) {
    const ly_examples *examples = self->examples;
    ly_taught_contents contents = {.questions = examples->questions,
                                   .classifiers = self->classifiers,
                                   .clean_mail = examples->clean_mail,
                                   .english = examples->english,
                                   .state_key = ""};
    if (self->embedder) {
        LY_TRY(name_model(self, LAYAC_MODEL_EMBEDDER, self->embedder, &contents.embedder));
    }
    for (size_t i = 0; i < examples->questions->count && !contents.model.name; i++) {
        if (self->classifiers[i].method != LY_METHOD_EMBEDDER) {
            LY_TRY(name_model(self, LAYAC_MODEL_DECISION, self->learner->model, &contents.model));
            contents.state_key = examples->state_key; /* The embedder reads no keys. */
        }
    }
    LY_TRY(ly_taught_make_filter(examples->given, examples->list->count, self->arena, &contents.filter));
    ly_taught_write(&contents, file);
    return LAYAC_OK;
}

static layac_status teach_all(teaching *self, ly_buffer *file) {
    const ly_examples *examples = self->examples;
    LY_TRY(make_datasets(self));
    LY_TRY(open_models(self));
    if (self->embedder) {
        LY_TRY(embed(self, examples->states, examples->list->count, &self->vectors));
    }
    ly_buffer_puts(self->report, "{\"questions\": {");
    for (size_t i = 0; i < self->dataset_count; i++) {
        LY_TRY(teach_dataset(self, &self->datasets[i]));
    }
    ly_buffer_putc(self->report, '}');
    LY_TRY(write_file(self, file));
    ly_json_put_bool(self->report, "met", self->met);
    ly_warnings_put(self->report, "notes", &examples->notes);
    ly_buffer_putc(self->report, '}');
    return LAYAC_OK;
}

layac_status ly_teach(ly_learner *learner, ly_buffer *file, ly_buffer *report) {
    teaching self = {.learner = learner,
                     .examples = &learner->examples,
                     .arena = &learner->examples.arena,
                     .report = report,
                     .met = true};
    const layac_status status = teach_all(&self, file);
    layac_model_release(self.embedder);
    return status;
}
