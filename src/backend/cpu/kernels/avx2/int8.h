/* int8 products on plain AVX2. generic/narrow.h says what the packed input must guarantee. */
#ifndef LY_KERNELS_AVX2_INT8_H
#define LY_KERNELS_AVX2_INT8_H

enum { INT8_VECTORS = 2 };

#include "backend/cpu/kernels/generic/narrow.h"
#include "backend/cpu/kernels/generic/quantize.h"

enum { MULTIPLE_MAX = 64 };

INLINE char *group_at(char *out, size_t group, size_t stride) {
    return out + group / CHUNK_GROUPS * stride + group % CHUNK_GROUPS * GROUP_BYTES;
}

/* The least that the size of 127 may be, in each lane for its half of the group. Lanes 0, 1, 4 and 5 are one
 * half. */
INLINE vf least_range(const float *group, float norm_share, vf *witness) {
    vf squares = vf_all(0);
    vf sizes = vf_all(0);
    UNROLL
    for (size_t v = 0; v < LY_QUANTIZED_GROUP; v += LANES) {
        vf x = vf_load(group + v);
        sizes = vf_max(sizes, vf_max(vf_abs(x), vf_abs(x + SWAP(x, 1))));
        squares = vf_fma(x, x, squares);
    }
    *witness += squares;
    squares += SWAP(squares, 1);
    sizes = vf_max(sizes, SWAP(sizes, 1));
    return vf_max(vf_max(sizes, SWAP(sizes, 4)), (vf)_mm256_sqrt_ps(squares + SWAP(squares, 4)) * norm_share);
}

INLINE void pack_group(const float *group, vf multiples, float inverse_scale, char *to) {
    const vf inverse = inverse_scale / multiples;
    vi bytes = vi_narrow(round_scaled(group, inverse), round_scaled(group + 8, inverse),
                         round_scaled(group + 16, inverse), round_scaled(group + 24, inverse));
    __m256i offsets = _mm256_maddubs_epi16(_mm256_set1_epi8(-128), (__m256i)bytes);
    __m128i sums = _mm_add_epi16(_mm256_castsi256_si128(offsets), _mm256_extracti128_si256(offsets, 1));
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0x4E));
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0xB1));
    const vu whole = (vu)_mm256_cvtps_epi32(multiples);
    const uint32_t words[] = {(uint32_t)_mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sums)),
                              whole[0] | whole[2] << 16};
    vi_store(to, bytes);
    memcpy(to + LY_QUANTIZED_GROUP, &words[0], 4);
    memcpy(to + LY_QUANTIZED_GROUP + 4, &words[1], 4);
}

static ly_row_scale pack_int8(const float *row, size_t chunks, float weight_norm, char *out, size_t stride) {
    /* Rounding adds at most 1 to a pair's sum, and 2 to the norm of 16 values. */
    const float norm_share = 127 / (INT16_MAX / fmaxf(weight_norm, 1) - 2.01F);
    vf largest = vf_all(0);
    vf witness = vf_all(0);
    for (size_t group = 0; group < chunks * CHUNK_GROUPS; group++) {
        const vf range = least_range(row + group * LY_QUANTIZED_GROUP, norm_share, &witness);
        vf_store(group_at(out, group, stride), range); /* It waits where the group's bytes will go. */
        largest = vf_max(largest, range);
    }
    /* A whole row's sum must fit in 32 bits, even if a multiple is rounded up by one. */
    const size_t steps = ly_min(MULTIPLE_MAX, INT32_MAX / (chunks * LY_CHUNK_BYTES * 127 * 128) - 1);
    const float scale = scale_for(vf_largest(largest), vf_sum(witness)) / (float)steps;
    const float inverse_scale = 1 / scale;
    for (size_t group = 0; group < chunks * CHUNK_GROUPS; group++) {
        char *to = group_at(out, group, stride);
        const vf multiples = _mm256_ceil_ps(vf_load(to) * (inverse_scale / 127));
        pack_group(row + group * LY_QUANTIZED_GROUP, vf_max(multiples, vf_all(1)), inverse_scale, to);
    }
    return (ly_row_scale){scale, 0};
}

static void fill_int8(ly_kernels *kernels) {
    kernels->int8 = gemm_of(INT8_ROWS, INT8_VECTORS, 1);
    kernels->int8.input_chunk_bytes = INPUT_CHUNK_BYTES;
    kernels->int8.weight_offset = 128;
    kernels->int8.narrow_sums = true;
    kernels->int8.pack_input = pack_int8;
    kernels->int8.multiply = multiply_int8;
    kernels->int8.peak = peak_int8;
}

#endif
