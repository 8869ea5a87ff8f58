/* From logits to probabilities. */
#include "decide/logits.h"

#include <math.h>

#include "base/error.h"

/* softmax(logits / temperature), from the order of the slots to that of the options. */
static void temper(const ly_question *question, const float *logits, double temperature,
                   double *probabilities) {
    size_t count = question->option_count;
    double top = logits[0];
    for (size_t slot = 1; slot < count; slot++) {
        top = fmax(top, logits[slot]);
    }
    double sum = 0;
    for (size_t slot = 0; slot < count; slot++) {
        double weight = exp((logits[slot] - top) / temperature);
        probabilities[ly_question_option_in(question, slot)] = weight;
        sum += weight;
    }
    for (size_t i = 0; i < count; i++) {
        probabilities[i] /= sum;
    }
}

void ly_answer_pool_twins(const ly_prefix *prefix, ly_answer *answer) {
    const ly_question *question = prefix->question;
    const size_t *first = prefix->first_twin;
    for (size_t slot = 0; first && slot < question->option_count; slot++) {
        if (first[slot] != slot) {
            continue;
        }
        double sum = 0;
        double count = 0;
        for (size_t other = slot; other < question->option_count; other++) { /* A row has few options. */
            if (first[other] == slot) {
                sum += answer->probabilities[ly_question_option_in(question, other)];
                count++;
            }
        }
        for (size_t other = slot; other < question->option_count; other++) {
            if (first[other] == slot) {
                answer->probabilities[ly_question_option_in(question, other)] = sum / count;
            }
        }
    }
}

/* `untempered` holds the probabilities at a temperature of 1, which the action head was trained on. */
static double act_probability_of(const layac_model *model, const ly_answer *untempered, const float *action) {
    double top = untempered->probabilities[ly_answer_best(untempered)];
    double count = (double)ly_max(2, untempered->question->option_count);
    const double features[4] = {top, ly_answer_lead(untempered),
                                ly_answer_entropy(untempered, 1e-9) / log(count), count / 255};
    return ly_model_act_probability(model, action, features);
}

static bool are_finite(const float *values, size_t count) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        finite &= isfinite(values[i]) != 0;
    }
    return finite;
}

static layac_status refuse_outputs(const ly_question *question) {
    (void)ly_fail(LAYAC_ERROR_NUMERIC,
                  "the model computed a value that is not finite; try the precision f32, "
                  "and if that fails too, the checkpoint's weights are damaged");
    ly_fail_in_question(LAYAC_ERROR_REQUEST,
                        question); /* Its id is the user's text, which a log leaves out. */
    return LAYAC_ERROR_NUMERIC;
}

layac_status ly_answer_compute(const ly_prefix *prefix, const ly_row_outputs *outputs, ly_answer *answer) {
    const ly_question *question = prefix->question;
    const float *logits = ly_answer_logits(outputs);
    const float *action = outputs->values[LY_OUTPUT_ACTION];
    if (!are_finite(logits, question->option_count) ||
        !are_finite(action, outputs->widths[LY_OUTPUT_ACTION])) {
        return refuse_outputs(question);
    }
    answer->question = question;
    answer->bucket = ly_question_bucket(question);
    temper(question, logits, 1, answer->probabilities);
    answer->act_probability = act_probability_of(prefix->row.model, answer, action);
    double temperature = ly_model_traits_of(prefix->row.model)->temperatures[answer->bucket];
    temper(question, logits, temperature, answer->probabilities);
    return isfinite(answer->act_probability) ? LAYAC_OK : refuse_outputs(question);
}
