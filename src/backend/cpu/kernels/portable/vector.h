/* Vectors for any processor: the compiler maps them to what it may assume, or to plain arithmetic. */
#ifndef LY_KERNELS_PORTABLE_VECTOR_H
#define LY_KERNELS_PORTABLE_VECTOR_H

#define LANES 4

#include "backend/cpu/kernels/generic/vector.h"
#include "base/half.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return a * b + c;
}

INLINE vf vf_max(vf a, vf b) {
    vi first = a > b;
    return (vf)((first & (vi)a) | (~first & (vi)b));
}

INLINE vf vf_min(vf a, vf b) {
    return -vf_max(-a, -b);
}

INLINE vi vi_max(vi a, vi b) {
    vi first = a > b;
    return (first & a) | (~first & b);
}

INLINE vf vf_of_f16(const void *halves) {
    uint16_t in[LANES];
    float out[LANES];
    memcpy(in, halves, sizeof in);
    for (int i = 0; i < LANES; i++) {
        out[i] = ly_f16_to_float(in[i]);
    }
    return vf_load(out);
}

INLINE void vf_store_f16(void *halves, vf x) {
    uint16_t out[LANES];
    for (int i = 0; i < LANES; i++) {
        out[i] = ly_f16_of_float(x[i]);
    }
    memcpy(halves, out, sizeof out);
}

INLINE vi vi_narrow(vi a, vi b, vi c, vi d) {
    const vi values[] = {a, b, c, d};
    uint8_t bytes[VECTOR_BYTES];
    for (int i = 0; i < VECTOR_BYTES; i++) {
        bytes[i] = (uint8_t)values[i / LANES][i % LANES];
    }
    return vi_load(bytes);
}

#endif
