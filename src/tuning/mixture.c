/* Choosing the steps to raise. The errors of different steps are taken to be independent, so their squares
 * add up. That is only a guide: the proof judges each mixture. */
#include "tuning/mixture.h"

#include <math.h>

static const double COSTS[] = {[LY_LEVEL_INT8] = 1, [LY_LEVEL_BF16] = 2, [LY_LEVEL_FLOAT] = 4};
static const double ERRORS[] = {[LY_LEVEL_INT8] = 1, [LY_LEVEL_BF16] = 0.1, [LY_LEVEL_FLOAT] = 0};

static const double WANTED_SHARE = 0.05; /* Of an ordinary row's tokens. */

/* The aim, as a share of the limit on the squared error, so that other texts pass too. */
static const double MARGIN = 0.6;

static double work_of(const ly_plan *plan, size_t index) {
    const ly_step *step = &plan->steps[index];
    if (step->kind != LY_STEP_LINEAR) {
        return 0;
    }
    return (double)(step->weight.rows * step->weight.columns) *
           (plan->buffers[step->input].wanted ? WANTED_SHARE : 1);
}

double ly_mixture_cost(const ly_plan *plan, const uint8_t *levels) {
    double mixed = 0;
    double plain = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        mixed += work_of(plan, i) * COSTS[levels[i]];
        plain += work_of(plan, i);
    }
    return mixed / plain;
}

typedef struct promotion {
    size_t step;
    ly_level level;
    double gain; /* The error that it removes. */
    double cost;
} promotion;

/* A step that is over the whole `allowance` by itself is so far from ordinary that bf16 is not trusted. */
static promotion best_promotion(const ly_plan *plan, const double *shares, const uint8_t *levels,
                                bool has_bf16, double allowance) {
    promotion best = {.cost = 1};
    for (size_t i = 0; i < plan->step_count; i++) {
        const bool halfway = has_bf16 && levels[i] == LY_LEVEL_INT8 && shares[i] < allowance;
        const ly_level level = halfway ? LY_LEVEL_BF16 : LY_LEVEL_FLOAT;
        const promotion next = {.step = i,
                                .level = level,
                                .gain = shares[i] * (ERRORS[levels[i]] - ERRORS[level]),
                                .cost = work_of(plan, i) * (COSTS[level] - COSTS[levels[i]])};
        if (next.gain * best.cost > best.gain * next.cost) {
            best = next;
        }
    }
    return best;
}

static double error_of(const ly_plan *plan, const double *shares, const uint8_t *levels) {
    double error = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        error += shares[i] * ERRORS[levels[i]];
    }
    return error;
}

bool ly_mixture_raise(const ly_plan *plan, const double *shares, double excess, bool has_bf16,
                      uint8_t *levels) {
    const double start = error_of(plan, shares, levels);
    const double allowance = start * MARGIN / fmax(excess, 1);
    double spent = 0;
    double error = start;
    while (error > allowance) {
        const promotion next = best_promotion(plan, shares, levels, has_bf16, allowance);
        /* After a gross fault, `excess` says little of what remains. The proof measures that again before
         * steps that pay far less are raised. */
        const bool pays_far_less = next.gain * spent < 0.1 * (start - error) * next.cost;
        if (next.gain <= 0 || (error < start / 3 && pays_far_less)) {
            break;
        }
        levels[next.step] = (uint8_t)next.level;
        spent += next.cost;
        error = error_of(plan, shares, levels);
    }
    return spent > 0;
}
