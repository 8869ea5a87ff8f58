/* The kernels for any 64-bit Arm processor. */
#include "backend/cpu/kernels/neon/vector.h"

enum { FLOAT_ROWS = 6, FLOAT_VECTORS = 4, INT8_ROWS = 4, INT8_VECTORS = 4 };

#define BY_LANE "fmla %0.4s, %1.4s, %2.s"

#include "backend/cpu/kernels/generic/floats.h"
#include "backend/cpu/kernels/generic/quantize.h"
#include "backend/cpu/kernels/neon/lanes.h"

_Static_assert((int)FLOAT_ROWS == LANE_ROWS && (int)FLOAT_VECTORS == LANE_VECTORS, "one f32 tile");

/* Inputs are within [-127, 127], so two products fit in 16 bits. */
INLINE vi accumulate_int8(vi sums, vi weights, vi inputs) {
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)weights), vget_low_s8((int8x16_t)inputs));
    int16x8_t high = vmull_high_s8((int8x16_t)weights, (int8x16_t)inputs);
    return (vi)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
}

static void multiply_int8(const ly_tile *tile) {
    multiply_tile(tile, INT8_ROWS, INT8_VECTORS, accumulate_int8);
}

static void widen_q4(const void *stored, size_t bytes, const uint8_t levels[16], void *out) {
    const uint8x16_t table = vld1q_u8(levels);
    const uint8_t *from = stored;
    for (uint8_t *to = out; to < (uint8_t *)out + bytes; from += 64, to += 128) {
        for (size_t i = 0; i < 64; i += VECTOR_BYTES) {
            uint8x16_t pairs = vld1q_u8(from + i);
            vst1q_u8(to + i, vqtbl1q_u8(table, vandq_u8(pairs, vdupq_n_u8(15))));
            vst1q_u8(to + 64 + i, vqtbl1q_u8(table, vshrq_n_u8(pairs, 4)));
        }
    }
}

void ly_kernels_fill_neon(ly_kernels *kernels) {
    fill_floats(kernels);
    kernels->f32.multiply = multiply_by_lane;
    kernels->int8 = gemm_of(INT8_ROWS, INT8_VECTORS, 1);
    kernels->int8.pack_input = pack_for_signed;
    kernels->int8.multiply = multiply_int8;
    kernels->int8.native = false;
    kernels->widen_q4 = widen_q4;
}
