/* 256-bit vectors, with FMA and F16C. */
#ifndef LY_KERNELS_AVX2_VECTOR_H
#define LY_KERNELS_AVX2_VECTOR_H

#define LANES 8

#include "backend/cpu/kernels/generic/vector.h"
#include "backend/cpu/kernels/generic/x86.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE vf vf_of_f16(const void *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128(halves));
}

INLINE void vf_store_f16(void *halves, vf x) {
    _mm_storeu_si128(halves, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

/* The larger in each 16 bits. */
INLINE vi vi_max_shorts(vi a, vi b) {
    return (vi)_mm256_max_epi16((__m256i)a, (__m256i)b);
}

INLINE vi vi_narrow(vi a, vi b, vi c, vi d) {
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                       _mm256_packs_epi32((__m256i)c, (__m256i)d));
    return (vi)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* The sum of each lane's two signed halves, each times its half of `factors`. */
INLINE vi vi_add_halves(vi x, vi factors) {
    return (vi)_mm256_madd_epi16((__m256i)x, (__m256i)factors);
}

#endif
