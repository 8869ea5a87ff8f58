/* The loop of a matrix product on Arm, whose instructions can take the input from one lane of a register. One
 * load then serves four words, and no broadcast competes with the products.
 *
 * The file that includes this defines BY_LANE: its instruction, up to the lane's index. It is written in
 * assembly because the tile needs 31 registers, and compilers spill as soon as they reorder it. */
#ifndef LY_KERNELS_NEON_LANES_H
#define LY_KERNELS_NEON_LANES_H

#include "backend/cpu/kernels/generic/tile.h"

enum { LANE_ROWS = 6, LANE_VECTORS = 4 };

#define ACCUMULATE_LANE(lane)                                                                                \
    case lane:                                                                                               \
        __asm__ volatile(BY_LANE "[" #lane "]" : "+w"(sums) : "w"(weights), "w"(inputs));                    \
        break

INLINE vi accumulate_lane(vi sums, vi weights, vi inputs, size_t lane) {
    switch (lane) {
        ACCUMULATE_LANE(0);
        ACCUMULATE_LANE(1);
        ACCUMULATE_LANE(2);
        ACCUMULATE_LANE(3);
    }
    return sums;
}

INLINE void multiply_lane_rows(const ly_tile *tile, size_t rows, const char *panel) {
    vi sums[LANE_ROWS][LANE_VECTORS] = {0};
    for (size_t chunk = 0; chunk < tile->chunks; chunk++) {
        const char *input = tile->input + chunk * LANE_ROWS * LY_CHUNK_BYTES;
        fetch_upcoming(tile, chunk);
        INNER_LOOP
        for (const char *end = input + LY_CHUNK_BYTES; input < end; input += VECTOR_BYTES) {
            vi inputs[LANE_ROWS];
            UNROLL
            for (size_t row = 0; row < rows; row++) {
                inputs[row] = vi_load(input + row * LY_CHUNK_BYTES);
            }
            UNROLL
            for (size_t i = 0; i < (size_t)LANES * LANE_VECTORS; i++, panel += VECTOR_BYTES) {
                const vi weights = vi_load(panel);
                UNROLL
                for (size_t row = 0; row < rows; row++) {
                    vi *sum = &sums[row][i % LANE_VECTORS];
                    *sum = accumulate_lane(*sum, weights, inputs[row], i / LANE_VECTORS);
                }
            }
        }
    }
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        UNROLL
        for (size_t v = 0; v < LANE_VECTORS; v++) {
            vi_store(sums_at(tile, row, v), sums[row][v]);
        }
    }
}

static void multiply_by_lane(const ly_tile *tile) {
    WITH_CONSTANT_ROWS(LANE_ROWS, multiply_lane_rows, tile, tile->panel);
}

#endif
