/* Finishing the action head. */
#include "model/action.h"

#include <math.h>

#include "model/config.h"

double ly_action_probability(const ly_action_head *head, const float *action,
                             const double features[LY_ACTION_FEATURES]) {
    float weights[LY_ACTION_WIDTH];
    double hidden[LY_ACTION_WIDTH];
    for (size_t i = 0; i < LY_ACTION_WIDTH; i++) {
        double sum = action[i];
        for (size_t j = 0; j < LY_ACTION_FEATURES; j++) {
            sum += head->feature_weights[i][j] * features[j];
        }
        hidden[i] = sum * (1 + (double)erff((float)(sum * sqrt(0.5)))) / 2;
    }
    float bias[LY_ACTIONS_MAX];
    ly_tensor_read_row(&head->bias, 0, bias);
    double first = 0;
    double total = 0;
    for (size_t row = 0; row < head->weight.rows; row++) {
        ly_tensor_read_row(&head->weight, row, weights);
        double logit = bias[row];
        for (size_t i = 0; i < LY_ACTION_WIDTH; i++) {
            logit += weights[i] * hidden[i];
        }
        if (!isfinite(logit)) {
            return NAN;
        }
        first = row == 0 ? logit : first;
        total += exp(logit - first); /* An overflow gives a probability of 0, which is right. */
    }
    return 1 / total;
}
