/* Finding the centres and divisors of a product's inputs. */
#include "weights/balance.h"

#include <math.h>
#include <stdlib.h>

#include "base/span.h"

enum { WEIGHT_ROWS_READ = 256 };
static const float PADDING = 0.15F;

typedef struct survey {
    const float *inputs;
    size_t rows;
    size_t stride;
    size_t width;
    float *centres;
    float *shares;  /* Of each row in an average. */
    float *spreads; /* The squared size of each input, about its centre, */
    float *columns; /* and of its weights. */
    float *weights; /* One row of them. */
} survey;

static float geometric_mean(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += logf(values[i] + 1e-20F);
    }
    return (float)exp(sum / (double)count);
}

/* A few tokens carry values thousands of times the others'. They count as if they were of the usual size. */
static void weigh_rows(const survey *seen) {
    for (size_t row = 0; row < seen->rows; row++) {
        const float *input = seen->inputs + row * seen->stride;
        float squares = 0;
        for (size_t i = 0; i < seen->width; i++) {
            squares += input[i] * input[i];
        }
        seen->shares[row] = squares;
    }
    const float usual = geometric_mean(seen->shares, seen->rows);
    float total = 0;
    for (size_t row = 0; row < seen->rows; row++) {
        seen->shares[row] = usual / fmaxf(seen->shares[row], usual);
        total += seen->shares[row];
    }
    for (size_t row = 0; row < seen->rows; row++) {
        seen->shares[row] /= total;
    }
}

static void measure(const survey *seen, const ly_tensor *weight) {
    for (size_t row = 0; row < seen->rows; row++) {
        for (size_t i = 0; i < seen->width; i++) {
            seen->centres[i] += seen->shares[row] * seen->inputs[row * seen->stride + i];
        }
    }
    for (size_t row = 0; row < seen->rows; row++) {
        for (size_t i = 0; i < seen->width; i++) {
            const float offset = seen->inputs[row * seen->stride + i] - seen->centres[i];
            seen->spreads[i] += seen->shares[row] * offset * offset;
        }
    }
    for (size_t row = 0; row < weight->rows; row += ly_ceil_div(weight->rows, WEIGHT_ROWS_READ)) {
        ly_tensor_read_row(weight, row, seen->weights);
        for (size_t i = 0; i < seen->width; i++) {
            seen->columns[i] += seen->weights[i] * seen->weights[i];
        }
    }
}

/* The best divisor is the root of an input's size over its weights' size. Sizes are padded with a share of
 * the usual one, since another text may wake an input that the sample left quiet. */
static bool choose_divisors(const survey *seen, float *divisors) {
    const float usual_spread = geometric_mean(seen->spreads, seen->width);
    const float usual_column = geometric_mean(seen->columns, seen->width);
    bool finite = true;
    for (size_t i = 0; i < seen->width; i++) {
        divisors[i] = sqrtf(
            sqrtf((seen->spreads[i] / usual_spread + PADDING) / (seen->columns[i] / usual_column + PADDING)));
        finite &= isnormal(divisors[i]) && isfinite(seen->centres[i]);
    }
    return finite;
}

bool ly_balance_find(const float *inputs, size_t rows, size_t stride, const ly_tensor *weight, float *centres,
                     float *divisors) {
    const size_t width = weight->columns;
    float *memory = calloc(3 * width + rows, sizeof *memory);
    if (!memory) {
        return false;
    }
    const survey seen = {.inputs = inputs,
                         .rows = rows,
                         .stride = stride,
                         .width = width,
                         .centres = centres,
                         .spreads = memory,
                         .columns = memory + width,
                         .weights = memory + 2 * width,
                         .shares = memory + 3 * width};
    memset(centres, 0, width * sizeof *centres);
    weigh_rows(&seen);
    measure(&seen, weight);
    if (!choose_divisors(&seen, divisors)) {
        for (size_t i = 0; i < width; i++) {
            centres[i] = 0;
            divisors[i] = 1;
        }
    }
    free(memory);
    return true;
}
