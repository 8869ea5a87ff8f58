/* From opinions to an answer. */
#include "taught/lesson.h"

#include <math.h>

#include "base/error.h"

static const double LEAST_PROBABILITY = 1e-7;

/* What the options that narrowing dropped would get if all were. */
static const double SHARE_OF_ABSENT = 0.01;

const char *ly_method_name(ly_method method) {
    static const char *const names[] = {"embedder", "model", "calibrated", "blend"};
    return names[method];
}

void ly_mix_apply(const ly_mix *mix, const float *const opinions[LY_OPINIONS], size_t options,
                  double *probabilities) {
    for (size_t option = 0; option < options; option++) {
        double logit = mix->biases ? mix->biases[option] : 0;
        for (size_t i = 0; i < LY_OPINIONS; i++) {
            logit += mix->weights[i] != 0 ? (double)mix->weights[i] * opinions[i][option] : 0;
        }
        probabilities[option] = logit;
    }
    ly_softmax(probabilities, options);
}

void ly_opinion_of_answer(const ly_question *question, const ly_answer *answer, float *opinion) {
    const ly_question *shown = answer->question;
    const float absent = (float)log(SHARE_OF_ABSENT / (double)question->option_count);
    for (size_t option = 0; option < question->option_count; option++) {
        size_t at = shown->options == question->options ? option : 0;
        while (at < shown->option_count &&
               !ly_span_equal(shown->options[at].key, question->options[option].key)) {
            at++;
        }
        opinion[option] = at < shown->option_count
                              ? (float)log(fmax(answer->probabilities[at], LEAST_PROBABILITY))
                              : absent;
    }
}

bool ly_lesson_guards(const ly_lesson *lesson, const double *probabilities, size_t pick) {
    bool guards = false;
    for (size_t i = 0; i < lesson->question.option_count; i++) {
        guards |= i != pick && lesson->min_recall[i] > 0 && probabilities[i] >= lesson->review_from[i];
    }
    return guards;
}

layac_status ly_lesson_answer(const ly_lesson *lesson, const ly_question *asked, const float *vector,
                              const ly_json *state, ly_arena *arena, ly_answer *answer) {
    const size_t options = asked->option_count;
    float *scratch = ly_arena_alloc(arena, LY_OPINIONS * options + lesson->head.width, sizeof *scratch);
    double *probabilities = ly_arena_alloc(arena, options, sizeof *probabilities);
    if (!scratch || !probabilities) {
        return ly_fail_memory();
    }
    float *linear = scratch;
    float *near = linear + options;
    float *model = near + options;
    float *centred = model + options;
    ly_vetting vetting = {.has_threshold = lesson->max_error > 0,
                          .threshold = lesson->threshold,
                          .unreachable = lesson->unreachable};
    const ly_head *head = &lesson->head;
    if (head->width > 0) {
        ly_features text = {.vector = vector, .centred = centred};
        ly_head_centre(head, vector, centred);
        LY_TRY(ly_vocabulary_find(&head->vocabulary, state, arena, &text.words));
        if (head->is_tags) {
            linear[1] = ly_head_logit(head, &text, lesson->tag);
        }
        const float familiarity =
            head->is_tags ? ly_head_familiarity(head, &text, 0) : ly_head_read(head, &text, linear, near);
        vetting.unfamiliar = familiarity < lesson->least_familiarity;
    }
    const bool asked_model = lesson->method != LY_METHOD_EMBEDDER;
    if (asked_model) {
        ly_opinion_of_answer(asked, answer, model);
    }
    ly_mix_apply(&lesson->mix, (const float *const[]){linear, near, model}, options, probabilities);
    *answer = (ly_answer){asked, probabilities, asked_model ? answer->act_probability : 1,
                          ly_question_bucket(asked), vetting};
    answer->vetting.recall = ly_lesson_guards(lesson, probabilities, ly_answer_best(answer));
    return LAYAC_OK;
}
