/* bf16 products with Arm's dot product for them: Apple M2, Graviton 3 and later. */
#include "backend/cpu/kernels/neon/vector.h"

#define BY_LANE "bfdot %0.4s, %1.8h, %2.2h"

#include "backend/cpu/kernels/generic/peak.h"
#include "backend/cpu/kernels/neon/lanes.h"

INLINE vi accumulate(vi sums, vi weights, vi inputs) {
    return (vi)vbfdotq_f32((float32x4_t)sums, vreinterpretq_bf16_s32((int32x4_t)weights),
                           vreinterpretq_bf16_s32((int32x4_t)inputs));
}

static size_t peak(size_t rounds) {
    return spin(rounds, (size_t)LANE_ROWS * LANE_VECTORS, 2, accumulate);
}

void ly_kernels_fill_neonbf16(ly_kernels *kernels) {
    ly_gemm gemm = gemm_of(LANE_ROWS, LANE_VECTORS, 2);
    gemm.pack_input = kernels->bf16.pack_input;
    gemm.multiply = multiply_by_lane;
    gemm.peak = peak;
    kernels->bf16 = gemm;
}
