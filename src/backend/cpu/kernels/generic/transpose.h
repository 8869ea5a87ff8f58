/* Transposing a square of 32-bit values in registers. */
#ifndef LY_KERNELS_GENERIC_TRANSPOSE_H
#define LY_KERNELS_GENERIC_TRANSPOSE_H

#define LANE_ZIP(i, half) ((half)*LANES / 2 + (i) / 2 + (i) % 2 * LANES)

/* Zipping the upper half of the rows into the lower, log2(LANES) times, transposes a square. */
INLINE void transpose_vectors(vf rows[LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vf zipped[LANES];
        UNROLL
        for (size_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], LANE_ZIP, 0);
            zipped[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], LANE_ZIP, 1);
        }
        UNROLL
        for (size_t i = 0; i < LANES; i++) {
            rows[i] = zipped[i];
        }
    }
}

#endif
