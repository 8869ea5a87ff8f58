/* Rounding a rotated input row to int8. */
#ifndef LY_KERNELS_GENERIC_QUANTIZE_H
#define LY_KERNELS_GENERIC_QUANTIZE_H

#include <math.h>

#include "base/half.h"

INLINE int32_t vi_largest(vi x) {
    x = LANES > 8 ? vi_max(x, SWAP(x, 8)) : x;
    x = LANES > 4 ? vi_max(x, SWAP(x, 4)) : x;
    x = vi_max(x, SWAP(x, 2));
    return vi_max(x, SWAP(x, 1))[0];
}

INLINE uint32_t vu_sum(vu x) {
    x = LANES > 8 ? x + SWAP(x, 8) : x;
    x = LANES > 4 ? x + SWAP(x, 4) : x;
    x += SWAP(x, 2);
    return x[0] + x[1];
}

/* The scale that maps `largest` to 127. `witness` is a sum over the row: if a value is not finite, it makes
 * the scale NaN, which no integer could carry. */
INLINE float scale_for(float largest, float witness) {
    return (largest > 1e-30F ? largest : 1e-30F) / 127 + witness * 0;
}

INLINE vi round_scaled(const float *values, vf inverse) {
    return (vi)((vu)vf_fma(vf_load(values), inverse, vf_all(ROUNDER)) - ROUNDER_BITS);
}

/* For a kernel whose weights carry `weight_offset`: the row's offset takes that out of the sums again. */
INLINE ly_row_scale quantize_row(const float *row, size_t chunks, int32_t weight_offset, bool paired,
                                 char *out, size_t stride) {
    vi largest[4] = {0}; /* As integers, sizes keep their order, and a NaN is the largest. */
    for (size_t i = 0; i < chunks * LY_CHUNK_BYTES; i += (size_t)4 * LANES) {
        EACH (v, 4) {
            largest[v] = vi_max(largest[v], (vi)vf_abs(vf_load(row + i + v * LANES)));
        }
    }
    const float size = ly_float_of_bits(
        (uint32_t)vi_largest(vi_max(vi_max(largest[0], largest[1]), vi_max(largest[2], largest[3]))));
    float scale = scale_for(size, size);
    vf inverse = vf_all(1 / scale);
    vu total = {0};
    for (size_t chunk = 0; chunk < chunks; chunk++, out += stride) {
        UNROLL
        for (size_t i = 0; i < LY_CHUNK_BYTES; i += VECTOR_BYTES) {
            vi rounded[4];
            UNROLL
            for (size_t v = 0; v < 4; v++, row += LANES) {
                rounded[v] = round_scaled(row, inverse);
                total += (vu)rounded[v];
            }
            const vi bytes = vi_narrow(rounded[0], rounded[1], rounded[2], rounded[3]);
            if (paired) {
                for (size_t at = 0; at < VECTOR_BYTES; at += 8) {
                    memcpy(out + 2 * (i + at), (const char *)&bytes + at, 8);
                }
            } else {
                vi_store(out + i, bytes);
            }
        }
    }
    const uint32_t sum = vu_sum(total);
    return (ly_row_scale){scale, (int32_t)(0U - sum * (uint32_t)weight_offset)};
}

static inline ly_row_scale pack_for_signed(const float *row, size_t chunks, float weight_norm, char *out,
                                           size_t stride) {
    (void)weight_norm;
    return quantize_row(row, chunks, 0, false, out, stride);
}

static inline ly_row_scale pack_for_unsigned(const float *row, size_t chunks, float weight_norm, char *out,
                                             size_t stride) {
    (void)weight_norm;
    return quantize_row(row, chunks, 128, false, out, stride);
}

#endif
