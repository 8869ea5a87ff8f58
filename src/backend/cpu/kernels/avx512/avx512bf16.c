/* bf16 products with AVX-512 BF16: Sapphire Rapids, Zen 4 and later. */
#include "backend/cpu/kernels/avx512/vector.h"

#include "backend/cpu/kernels/generic/peak.h"
#include "backend/cpu/kernels/generic/tile.h"

enum { ROWS = 12, VECTORS = 2 };

INLINE vi accumulate(vi sums, vi weights, vi inputs) {
    return (vi)_mm512_dpbf16_ps((__m512)sums, (__m512bh)weights, (__m512bh)inputs);
}

static void multiply(const ly_tile *tile) {
    multiply_tile(tile, ROWS, VECTORS, accumulate);
}

static size_t peak(size_t rounds) {
    return spin(rounds, (size_t)ROWS * VECTORS, 2, accumulate);
}

void ly_kernels_fill_avx512bf16(ly_kernels *kernels) {
    ly_gemm gemm = gemm_of(ROWS, VECTORS, 2);
    gemm.pack_input = kernels->bf16.pack_input;
    gemm.multiply = multiply;
    gemm.peak = peak;
    kernels->bf16 = gemm;
}
