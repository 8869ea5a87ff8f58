/* Multinomial logistic regression. The result is the same bits for any thread count. */
#ifndef LY_LEARN_TEACH_LOGISTIC_H
#define LY_LEARN_TEACH_LOGISTIC_H

#include "layac.h"

typedef struct ly_logistic {
    const float *const *vectors; /* [count][width], each of length 1 at most. */
    const size_t *golds;
    size_t count;
    size_t width;
    size_t options;
    double variance; /* Of the weights' prior: scikit-learn's C. */
    size_t threads;
} ly_logistic;

/* Writes [options, width + 1]: the last of a row is its bias. */
layac_status ly_logistic_fit(const ly_logistic *problem, float *weights);

#endif
