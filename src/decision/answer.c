/* From logits to probabilities. */
#include "decision/answer.h"

#include <float.h>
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

void ly_softmax(double *values, size_t count) {
    double top = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        top = values[i] > top ? values[i] : top;
    }
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] = exp(values[i] - top);
        sum += values[i];
    }
    for (size_t i = 0; i < count; i++) {
        values[i] /= sum;
    }
}

void ly_answer_reweigh(ly_answer *answer, double weight, const double *biases) {
    double *values = answer->probabilities;
    for (size_t i = 0; i < answer->question->option_count; i++) {
        values[i] = weight * log(fmax(values[i], DBL_MIN)) + (biases ? biases[i] : 0);
    }
    ly_softmax(values, answer->question->option_count);
}

static double entropy_of(const ly_answer *answer, double least_probability) {
    double entropy = 0;
    for (size_t i = 0; i < answer->question->option_count; i++) {
        entropy -= answer->probabilities[i] * log(fmax(answer->probabilities[i], least_probability));
    }
    return entropy;
}

size_t ly_answer_best(const ly_answer *answer) {
    size_t best = 0;
    for (size_t i = 1; i < answer->question->option_count; i++) {
        best = answer->probabilities[i] > answer->probabilities[best] ? i : best;
    }
    return best;
}

double ly_answer_lead(const ly_answer *answer) {
    size_t best = ly_answer_best(answer);
    double second = 0;
    for (size_t i = 0; i < answer->question->option_count; i++) {
        second = i == best ? second : fmax(second, answer->probabilities[i]);
    }
    return answer->probabilities[best] - second;
}

double ly_answer_score(const ly_answer *answer) {
    double score = 0;
    for (size_t i = 0; i < answer->question->option_count; i++) {
        score += (double)i * answer->probabilities[i];
    }
    return score;
}

double ly_answer_confidence(const ly_answer *answer) {
    if (answer->question->type == LY_NOUL) {
        return fmax(answer->probabilities[1], 1 - answer->probabilities[1]);
    }
    size_t count = answer->question->option_count;
    return count == 1 ? 1 : fmin(1, fmax(0, 1 - entropy_of(answer, 1e-12) / log((double)count)));
}

/* `untempered` holds the probabilities at a temperature of 1, which the action head was trained on. */
static double act_probability_of(const layac_model *model, const ly_answer *untempered, const float *action) {
    double top = untempered->probabilities[ly_answer_best(untempered)];
    double count = (double)ly_max(2, untempered->question->option_count);
    const double features[4] = {top, ly_answer_lead(untempered), entropy_of(untempered, 1e-9) / log(count),
                                count / 255};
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
    return ly_fail(
        LAYAC_ERROR_NUMERIC,
        "%s: the model computed a value that is not finite; try the precision f32, and if that fails "
        "too, the checkpoint's weights are damaged",
        ly_question_path(question->id).text);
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

void ly_answer_warn_of_temperatures(const layac_model *model, const ly_question *questions, size_t count,
                                    ly_warnings *warnings) {
    const ly_model_traits *traits = ly_model_traits_of(model);
    bool warned[LY_BUCKETS] = {false};
    for (size_t i = 0; i < count; i++) {
        size_t bucket = ly_question_bucket(&questions[i]);
        if (traits->temperature_clamped[bucket] && !warned[bucket]) {
            warned[bucket] = true;
            ly_warn(warnings,
                    "%s: the checkpoint's temperature for %s is out of range and was clamped, so the "
                    "probabilities of such questions are not calibrated",
                    ly_question_path(questions[i].id).text, ly_bucket_name(bucket));
        }
    }
}
