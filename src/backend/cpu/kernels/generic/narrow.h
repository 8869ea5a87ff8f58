/* Exact int8 products on x86 without VNNI, summed in 16 bits, on a tile of INT8_VECTORS vectors.
 *
 * vpmaddubsw multiplies unsigned by signed bytes and adds each pair of products, saturating. The usual
 * kernel widens every result with a second multiply, which halves its speed. This one adds eight results in
 * 16 bits and widens once. Three things keep that exact, all arranged when the input row is scaled:
 *
 *  - The weights are the unsigned operand. No pair of inputs sums beyond 128, so nothing saturates.
 *  - A 16-bit sum starts at -128 times the sum of its inputs, which cancels the weights' offset. It may
 *    wrap around on the way, but it ends on the true sum of its 16 products, modulo 2^16.
 *  - That true sum is at most the norm of its weights times the norm of its inputs (Cauchy-Schwarz), and
 *    the inputs are scaled to keep this within 32767.
 *
 * Each 16 inputs that are summed together have a scale of their own, a small whole multiple of the row's. The
 * widening multiply applies it for free, so these bounds cost no accuracy. */
#ifndef LY_KERNELS_GENERIC_NARROW_H
#define LY_KERNELS_GENERIC_NARROW_H

#include "backend/cpu/kernels/generic/peak.h"
#include "backend/cpu/kernels/generic/tile.h"
#include "weights/quantize.h"

/* A packed chunk of input is two groups, each followed by its two starting sums and its two multiples. */
enum {
    INT8_ROWS = 6,
    GROUP_WORDS = LY_QUANTIZED_GROUP / 4,
    GROUP_BYTES = LY_QUANTIZED_GROUP + 8,
    CHUNK_GROUPS = LY_CHUNK_BYTES / LY_QUANTIZED_GROUP,
    INPUT_CHUNK_BYTES = CHUNK_GROUPS * GROUP_BYTES
};

/* Two vectors of one row. In assembly, because compilers regroup integer additions until the sums no longer
 * fit in registers. Both products come before both sums, which Zen spreads better over its pipes. */
INLINE void accumulate_narrow(vi sums[2], const vi weights[2], vi inputs) {
#ifdef LY_EMULATE_X86
    sums[0] = emulated_accumulate_narrow(sums[0], weights[0], inputs);
    sums[1] = emulated_accumulate_narrow(sums[1], weights[1], inputs);
#else
    vi first;
    vi second;
    __asm__ volatile(
        "vpmaddubsw %6, %4, %2\n\tvpmaddubsw %6, %5, %3\n\tvpaddw %2, %0, %0\n\tvpaddw %3, %1, %1"
        : "+&v"(sums[0]), "+&v"(sums[1]), "=&v"(first), "=v"(second)
        : "v"(weights[0]), "v"(weights[1]), "v"(inputs));
#endif
}

INLINE void multiply_group(const char *input, const char *panel, size_t rows, char *totals) {
    vi sums[INT8_ROWS][INT8_VECTORS];
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        UNROLL
        for (size_t v = 0; v < INT8_VECTORS; v++) {
            sums[row][v] = vi_load_all(input + row * INPUT_CHUNK_BYTES + LY_QUANTIZED_GROUP);
        }
    }
    UNROLL
    for (size_t word = 0; word < GROUP_WORDS; word++) {
        vi weights[INT8_VECTORS];
        UNROLL
        for (size_t v = 0; v < INT8_VECTORS; v++, panel += VECTOR_BYTES) {
            weights[v] = vi_load(panel);
        }
        UNROLL
        for (size_t row = 0; row < rows; row++) {
            vi inputs = vi_load_all(input + row * INPUT_CHUNK_BYTES + 4 * word);
            UNROLL
            for (size_t v = 0; v < INT8_VECTORS; v += 2) {
                accumulate_narrow(&sums[row][v], &weights[v], inputs);
            }
        }
    }
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        const vi multiples = vi_load_all(input + row * INPUT_CHUNK_BYTES + LY_QUANTIZED_GROUP + 4);
        UNROLL
        for (size_t v = 0; v < INT8_VECTORS; v++) {
            char *total = totals + (row * LY_BLOCK_COLUMNS + v * LANES) * 4;
            vi_store(total, vi_load(total) + vi_add_halves(sums[row][v], multiples));
        }
    }
    __asm__ volatile("" ::: "memory"); /* The totals stay in memory: there are no registers left. */
}

INLINE void multiply_narrow(const ly_tile *tile, size_t rows, char *totals) {
    for (size_t row = 0; row < rows; row++) {
        memset(sums_at(tile, row, 0), 0, (size_t)INT8_VECTORS * VECTOR_BYTES);
    }
    const ly_tile work = *tile;
    const char *panel = work.panel;
    for (size_t chunk = 0; chunk < work.chunks; chunk++) {
        const char *input = work.input + chunk * INT8_ROWS * INPUT_CHUNK_BYTES;
        fetch_upcoming(tile, chunk);
        UNROLL
        for (size_t group = 0; group < CHUNK_GROUPS; group++) {
            multiply_group(input + group * GROUP_BYTES, panel, rows, totals);
            panel += (size_t)GROUP_WORDS * INT8_VECTORS * VECTOR_BYTES;
        }
    }
}

static void multiply_int8(const ly_tile *tile) {
    WITH_CONSTANT_ROWS(INT8_ROWS, multiply_narrow, tile, tile->sums);
}

INLINE vi accumulate_one_narrow(vi sums, vi weights, vi inputs) {
#ifdef LY_EMULATE_X86
    return emulated_accumulate_narrow(sums, weights, inputs);
#else
    vi products;
    __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                     : "+v"(sums), "=&v"(products)
                     : "v"(weights), "v"(inputs));
    return sums;
#endif
}

static size_t peak_int8(size_t rounds) {
    return spin(rounds, (size_t)INT8_ROWS * INT8_VECTORS, 4, accumulate_one_narrow);
}

#endif
