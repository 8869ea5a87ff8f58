/* 512-bit vectors. */
#ifndef LY_KERNELS_AVX512_VECTOR_H
#define LY_KERNELS_AVX512_VECTOR_H

#define LANES 16

#include "backend/cpu/kernels/generic/vector.h"
#include "backend/cpu/kernels/generic/x86.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE vf vf_of_f16(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

INLINE void vf_store_f16(void *halves, vf x) {
    _mm256_storeu_si256(halves, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

/* The larger in each 16 bits. */
INLINE vi vi_max_shorts(vi a, vi b) {
    return (vi)_mm512_max_epi16((__m512i)a, (__m512i)b);
}

#define LANE_ACROSS_QUARTERS(i, unused) ((i) % 4 * 4 + (i) / 4)

INLINE vi vi_narrow(vi a, vi b, vi c, vi d) {
    vi bytes = (vi)_mm512_packs_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b),
                                      _mm512_packs_epi32((__m512i)c, (__m512i)d));
    return SHUFFLE(bytes, bytes, LANE_ACROSS_QUARTERS, 0);
}

/* The sum of each lane's two signed halves, each times its half of `factors`. */
INLINE vi vi_add_halves(vi x, vi factors) {
    return (vi)_mm512_madd_epi16((__m512i)x, (__m512i)factors);
}

#endif
