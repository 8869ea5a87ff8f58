/* The integer formats of weights. */
#include "weights/quantize.h"

#include <math.h>

#include "base/span.h"

const int8_t ly_q4_levels[16] = {-64, -48, -38, -29, -22, -15, -9, -3, 3, 9, 15, 22, 29, 38, 48, 64};

/* What a normal row reaches anyway when its largest value is 127. */
static const float GROUP_NORM_MAX = 200;

static float larger(float a, float b) {
    return a > b ? a : b;
}

float ly_quantize_q8(const float *rotated, size_t columns, bool for_narrow_sums, int8_t *out) {
    float largest = 0;
    float largest_square = 0;
    float total = 0;
    for (size_t group = 0; group < columns; group += LY_QUANTIZED_GROUP) {
        float x[LY_QUANTIZED_GROUP] = {0};
        memcpy(x, rotated + group, ly_min(columns - group, LY_QUANTIZED_GROUP) * sizeof *x);
        float sizes[4] = {0};
        float squares[4] = {0};
        for (size_t i = 0; i < LY_QUANTIZED_GROUP; i += 4) {
            for (size_t j = 0; j < 4; j++) {
                sizes[j] = larger(sizes[j], fabsf(x[i + j]));
                squares[j] += x[i + j] * x[i + j];
            }
        }
        largest = larger(largest, larger(larger(sizes[0], sizes[1]), larger(sizes[2], sizes[3])));
        largest_square = larger(largest_square, larger(squares[0] + squares[1], squares[2] + squares[3]));
        total += squares[0] + squares[1] + squares[2] + squares[3];
    }
    if (!isfinite(total)) {
        memset(out, 0, columns);
        return NAN;
    }
    float scale =
        larger(larger(largest, 1e-30F) / 127, for_narrow_sums ? sqrtf(largest_square) / GROUP_NORM_MAX : 0);
    float inverse = 1 / scale;
    for (size_t i = 0; i < columns; i++) {
        out[i] = (int8_t)(rotated[i] * inverse + copysignf(0.5F, rotated[i]));
    }
    return scale;
}

float ly_quantized_group_norm(const int8_t *integers, size_t columns) {
    size_t largest = 0;
    for (size_t group = 0; group < columns; group += LY_QUANTIZED_GROUP) {
        int8_t x[LY_QUANTIZED_GROUP] = {0};
        memcpy(x, integers + group, ly_min(columns - group, LY_QUANTIZED_GROUP));
        int squares[2] = {0};
        for (size_t i = 0; i < LY_QUANTIZED_GROUP; i += 4) {
            squares[0] += x[i] * x[i] + x[i + 1] * x[i + 1];
            squares[1] += x[i + 2] * x[i + 2] + x[i + 3] * x[i + 3];
        }
        largest = ly_max(largest, ly_max((size_t)squares[0], (size_t)squares[1]));
    }
    return sqrtf((float)largest);
}

float ly_quantized_read_row(const ly_tensor *tensor, size_t row, int8_t *out) {
    const uint8_t *bytes = (const uint8_t *)tensor->data + row * tensor->row_bytes;
    if (tensor->dtype == LY_Q8) {
        memcpy(out, bytes, tensor->columns);
    } else {
        for (size_t i = 0; i < tensor->columns; i++) {
            out[i] = ly_q4_levels[bytes[i / 2] >> (i % 2 * 4) & 15];
        }
    }
    float scale = 0;
    memcpy(&scale, (const char *)tensor->scales + row * sizeof scale, sizeof scale);
    return scale;
}
