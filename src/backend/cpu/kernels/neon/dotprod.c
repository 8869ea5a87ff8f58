/* int8 products with Arm's dot product: Apple M1, Graviton 2 and later. */
#include "backend/cpu/kernels/neon/vector.h"

#define BY_LANE "sdot %0.4s, %1.16b, %2.4b"

#include "backend/cpu/kernels/generic/peak.h"
#include "backend/cpu/kernels/generic/quantize.h"
#include "backend/cpu/kernels/neon/lanes.h"

INLINE vi accumulate(vi sums, vi weights, vi inputs) {
    return (vi)vdotq_s32((int32x4_t)sums, (int8x16_t)weights, (int8x16_t)inputs);
}

static size_t peak(size_t rounds) {
    return spin(rounds, (size_t)LANE_ROWS * LANE_VECTORS, 4, accumulate);
}

void ly_kernels_fill_dotprod(ly_kernels *kernels) {
    kernels->int8 = gemm_of(LANE_ROWS, LANE_VECTORS, 1);
    kernels->int8.pack_input = pack_for_signed;
    kernels->int8.multiply = multiply_by_lane;
    kernels->int8.peak = peak;
}
