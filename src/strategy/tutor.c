/* Matching questions to lessons, and models to the file. */
#include "strategy/tutor.h"

#include "base/error.h"
#include "model/digest.h"
#include "strategy/expansion.h"
#include "strategy/registry.h"

/* ---- Models ---- */

static layac_status check_need(ly_need need, const char *kind, const layac_model *model) {
    const ly_digest digest = ly_model_digest(model);
    if (ly_model_has_digest(model, need.hash)) {
        return LAYAC_OK;
    }
    const char *starter = ly_digest_earlier_starter(need.hash);
    if (starter) {
        return ly_fail_as(LAYAC_ERROR_MODEL, "taught_mismatch",
                          "the taught file needs an earlier starter; use the model %s, or teach again",
                          starter);
    }
    return ly_fail_as(LAYAC_ERROR_MODEL, "taught_mismatch",
                      "the taught file needs the %s %s, whose hash is %s, and this one's is \"%s\"; give "
                      "that %s, or teach again",
                      kind, ly_quote(ly_span_of(need.name)).text, ly_quote(ly_span_of(need.hash)).text,
                      digest.text, kind);
}

layac_status ly_tutor_check_model(const layac_taught *taught, const layac_model *model) {
    return taught->syllabus.model.name ? check_need(taught->syllabus.model, "model", model) : LAYAC_OK;
}

layac_status ly_tutor_find_embedder(const layac_taught *taught, layac_registry *registry,
                                    layac_model **embedder) {
    const ly_syllabus *syllabus = &taught->syllabus;
    layac_status status = ly_registry_embedder(registry, syllabus->english, embedder);
    if (status != LAYAC_OK) {
        return ly_fail_within(status, "the taught file needs the embedder %s",
                              ly_quote(ly_span_of(syllabus->embedder.name)).text);
    }
    status = check_need(syllabus->embedder, "embedder", *embedder);
    for (size_t i = 0; status == LAYAC_OK && i < syllabus->questions->count; i++) {
        const size_t width = syllabus->lessons[i].head.width;
        if (width > 0 && width != ly_model_traits_of(*embedder)->embedding_width) {
            status = ly_fail_as(LAYAC_ERROR_MODEL, "invalid_taught",
                                "the taught file is damaged: a head does not fit its embedder");
        }
    }
    if (status != LAYAC_OK) {
        layac_model_release(*embedder);
        *embedder = NULL;
    }
    return status;
}

layac_status ly_tutor_admit(const ly_tutor *tutor, const layac_model *model, ly_warnings *warnings) {
    if (tutor->calibration && !tutor->answers_all) {
        ly_calibration_check_model(tutor->calibration, model, warnings);
    }
    return tutor->mixes_model ? ly_tutor_check_model(tutor->taught, model) : LAYAC_OK;
}

/* ---- Questions ---- */

/* What sets the two apart, or NULL. */
static const char *difference(const ly_question *a, const ly_question *b) {
    if (a->type != b->type || !ly_span_equal(a->instructions, b->instructions)) {
        return a->type != b->type ? "type" : "instructions";
    }
    bool same = a->option_count == b->option_count;
    for (size_t i = 0; same && i < a->option_count; i++) {
        same = ly_span_equal(a->options[i].key, b->options[i].key) &&
               ly_span_equal(a->options[i].text, b->options[i].text) &&
               ly_question_option_in(a, i) == ly_question_option_in(b, i);
    }
    return same ? NULL : "options";
}

/* An id is only the caller's name for a question, so it merely picks among equal ones. */
static const ly_lesson *find_lesson(const ly_syllabus *syllabus, const ly_question *question,
                                    ly_warnings *warnings) {
    const ly_lesson *found = NULL;
    const char *namesake = NULL;
    for (const ly_lesson *each = syllabus->lessons; each < syllabus->lessons + syllabus->questions->count;
         each++) {
        const bool is_namesake = ly_span_equal(each->question.id, question->id);
        const char *differs = difference(&each->question, question);
        found = !differs && (!found || is_namesake) ? each : found;
        namesake = is_namesake ? differs : namesake;
    }
    if (!found && namesake) {
        ly_warn(warnings,
                "%s: differs in its %s from the taught question of that id, so it was answered untaught",
                ly_question_path(question->id).text, namesake);
    }
    return found;
}

static layac_status match(ly_tutor *tutor, ly_arena *arena, const ly_request *request,
                          layac_registry *registry, ly_warnings *warnings) {
    tutor->lessons = (const ly_lesson **)ly_arena_alloc(arena, request->question_count, sizeof(ly_lesson *));
    if (!tutor->lessons) {
        return ly_fail_memory();
    }
    bool needs_gist = false;
    tutor->answers_all = request->question_count > 0;
    for (size_t i = 0; i < request->question_count; i++) {
        const ly_lesson *lesson = find_lesson(&tutor->taught->syllabus, &request->questions[i], warnings);
        tutor->lessons[i] = lesson;
        needs_gist |= lesson && lesson->head.width > 0;
        tutor->mixes_model |= lesson && lesson->method != LY_METHOD_EMBEDDER;
        tutor->answers_all &= ly_tutor_answers_alone(tutor, i);
    }
    return needs_gist ? ly_tutor_find_embedder(tutor->taught, registry, &tutor->embedder) : LAYAC_OK;
}

layac_job_options ly_tutor_job_options(layac_registry *registry) {
    return (layac_job_options){sizeof(layac_job_options), .registry = registry, .long_input = "scan",
                               .many_options = "auto"};
}

static layac_status read_methods_as_taught(const ly_request *request, layac_job_options options,
                                           ly_warnings *warnings, ly_methods *methods) {
    const layac_job_options taught = ly_tutor_job_options(NULL);
    options.long_input = options.long_input ? options.long_input : taught.long_input;
    options.many_options = options.many_options ? options.many_options : taught.many_options;
    LY_TRY(ly_methods_read(request, &options, methods));
    const ly_long_input *scan = &methods->long_input;
    if (scan->method == LY_TRUNCATE || scan->upstream || scan->window > 0 || scan->stride > 0 ||
        !ly_methods_is_plain_auto(&methods->many_options) || methods->stability.enabled ||
        request->budget.max_len > 0 || request->budget.head_max_len > 0) {
        ly_warn(warnings,
                "a question was taught with long_input scan, many_options auto, no stability and the "
                "model's own budgets; with other settings, its error rate may not hold");
    }
    return LAYAC_OK;
}

static void check_state_keys(const ly_syllabus *syllabus, const ly_request *request, ly_warnings *warnings) {
    for (size_t i = 0; i < request->state_count; i++) {
        const char *key = ly_state_key_of(&request->states[i]);
        if (strcmp(key, syllabus->state_key) != 0) {
            ly_warn(
                warnings,
                "a question was taught with the state key %s, and a text has %s; its error rate may not hold",
                ly_quote(ly_span_of(syllabus->state_key)).text, ly_quote(ly_span_of(key)).text);
            return;
        }
    }
}

layac_status ly_tutor_open(ly_tutor *tutor, ly_arena *arena, const ly_request *request,
                           const layac_job_options *options, ly_warnings *warnings, ly_methods *methods) {
    if (options->calibration) {
        tutor->calibration = ly_arena_alloc(arena, 1, sizeof *tutor->calibration);
        LY_TRY(tutor->calibration
                   ? ly_calibration_read(arena, ly_span_of(options->calibration), tutor->calibration)
                   : ly_fail_memory());
        ly_calibration_check_keys(tutor->calibration, warnings);
    }
    if (options->taught) {
        tutor->taught = options->taught;
        ly_taught_retain(tutor->taught);
        LY_TRY(match(tutor, arena, request, options->registry, warnings));
    }
    for (size_t i = 0; tutor->calibration && i < request->question_count; i++) {
        if (!tutor->lessons || !tutor->lessons[i]) {
            ly_calibration_check_question(tutor->calibration, &request->questions[i], warnings);
        }
    }
    if (!tutor->mixes_model) {
        return ly_methods_read(request, options, methods);
    }
    check_state_keys(&tutor->taught->syllabus, request, warnings);
    return read_methods_as_taught(request, *options, warnings, methods);
}

void ly_tutor_close(ly_tutor *tutor) {
    layac_model_release(tutor->embedder);
    if (tutor->taught) {
        ly_taught_release(tutor->taught);
    }
}

layac_status ly_tutor_revise(const ly_tutor *tutor, const ly_request *request, size_t question,
                             const layac_model *model, const ly_gist *gist, ly_arena *arena,
                             ly_answer *answer) {
    if (tutor->lessons && tutor->lessons[question]) {
        return ly_lesson_answer(tutor->lessons[question], &request->questions[question], gist->vector,
                                gist->state, arena, answer);
    }
    if (tutor->calibration) {
        ly_calibration_apply(tutor->calibration, model, &request->questions[question], answer);
    }
    return LAYAC_OK;
}
