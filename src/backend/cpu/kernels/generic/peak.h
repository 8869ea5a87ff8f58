/* The most that a kernel's instruction can do: a loop of it that never leaves the registers. */
#ifndef LY_KERNELS_GENERIC_PEAK_H
#define LY_KERNELS_GENERIC_PEAK_H

#include "backend/cpu/kernels/generic/tile.h"

/* Makes the compiler forget what a register holds, so that it neither merges nor hoists the work. */
#if defined(__x86_64__) && !defined(LY_EMULATE_X86)
#define FORGET(x) __asm__ volatile("" : "+v"(x))
#elif defined(__aarch64__)
#define FORGET(x) __asm__ volatile("" : "+w"(x))
#else
#define FORGET(x) __asm__ volatile("" : "+m"(x))
#endif

/* Keeps `count` sums going, as a tile does. A lane makes `products` products at a time. Returns the
 * multiplications and additions that were done. */
INLINE size_t spin(size_t rounds, size_t count, size_t products, accumulate_fn accumulate) {
    vi weights = vi_all(0x3C113C07); /* Small and normal as f32 and as bf16. */
    vi inputs = vi_all(0x3C053C13);
    vi sums[TILE_ROWS_MAX * TILE_VECTORS_MAX];
    UNROLL
    for (size_t i = 0; i < count; i++) {
        sums[i] = vi_all((int32_t)i << 23);
    }
    for (size_t round = 0; round < rounds; round++) {
        UNROLL
        for (size_t i = 0; i < count; i++) {
            FORGET(weights);
            sums[i] = accumulate(sums[i], weights, inputs);
        }
    }
    UNROLL
    for (size_t i = 0; i < count; i++) {
        vi sum = sums[i];
        FORGET(sum);
    }
    return rounds * count * LANES * products * 2;
}

#endif
