/* Kernels on one row: layer norm, rotation, RoPE. */
#ifndef LY_KERNELS_GENERIC_ROWS_H
#define LY_KERNELS_GENERIC_ROWS_H

#include <math.h>

#include "weights/rotation.h"

enum { CHAINS = 64, CHAIN_VECTORS = CHAINS / LANES };

/* The sum of (x - centre), or of its square. It is added up in 64 chains, which hide the latency of adding,
 * in the same order at any vector width. */
INLINE float moment(const float *row, size_t width, float centre, bool squared) {
    vf sums[CHAIN_VECTORS];
    EACH (v, CHAIN_VECTORS) {
        sums[v] = vf_all(0);
    }
    size_t i = 0;
    for (; i + CHAINS <= width; i += CHAINS) {
        EACH (v, CHAIN_VECTORS) {
            vf x = vf_load(row + i + v * LANES) - centre;
            sums[v] = squared ? vf_fma(x, x, sums[v]) : sums[v] + x;
        }
    }
    EACH (fold, (size_t)__builtin_ctz(CHAIN_VECTORS)) {
        EACH (v, CHAIN_VECTORS / 2 >> fold) {
            sums[v] += sums[v + (CHAIN_VECTORS / 2 >> fold)];
        }
    }
    float sum = vf_sum(sums[0]);
    for (; i < width; i++) {
        sum += squared ? (row[i] - centre) * (row[i] - centre) : row[i] - centre;
    }
    return sum;
}

/* A value of the row is (stored - mean) * factor, before its weight and bias. */
typedef struct source {
    const char *row;
    const float *weight;
    const float *bias;
    vf mean;
    vf factor;
} source;

INLINE vf read_vector(const source *from, size_t at, bool halves, bool weighted) {
    const vf centred = halves ? vf_of_f16(from->row + 2 * at) : vf_load(from->row + 4 * at) - from->mean;
    const vf x = centred * from->factor;
    return weighted ? vf_fma(x, vf_load(from->weight + at), vf_load(from->bias + at)) : x;
}

#define LANE_SIGN(i, distance) ((i) & (distance) ? -1.0F : 1.0F)
#define BUTTERFLIES(x, count, distance)                                                                      \
    EACH (i, (distance) < LANES ? (count) : 0) {                                                             \
        (x)[i] = vf_fma((x)[i], (vf){EACH_LANE(LANE_SIGN, distance)}, SWAP((x)[i], distance));               \
    }

enum { SWEEP_STAGES = LANES == 8 ? 3 : 4, SWEEP_VECTORS = 1 << SWEEP_STAGES };

/* One sweep of the transform, over `count` vectors at a time that are `gap` floats apart. The first sweep
 * has the factors, and does the stages within each vector too. It may read its values `from` elsewhere. */
INLINE void hadamard_sweep(float *values, size_t block, size_t gap, size_t count, const float *factors,
                           const source *from, bool halves) {
    for (size_t start = 0; start < block; start += count * gap) {
        for (size_t at = start; at < start + gap; at += LANES) {
            vf x[SWEEP_VECTORS];
            EACH (i, count) {
                x[i] = from ? read_vector(from, at + i * gap, halves, true) : vf_load(values + at + i * gap);
                x[i] = factors ? x[i] * vf_load(factors + at + i * gap) : x[i];
            }
            if (factors) {
                BUTTERFLIES(x, count, 1)
                BUTTERFLIES(x, count, 2)
                BUTTERFLIES(x, count, 4)
                BUTTERFLIES(x, count, 8)
            }
            EACH (stage, SWEEP_STAGES) {
                EACH (i, count) {
                    size_t other = i | (size_t)1 << stage;
                    if (other != i && other < count) {
                        /* Between them, the two kinds of instruction keep more of the processor busy. */
                        vf difference = factors ? x[i] - x[other] : vf_fma(x[other], vf_all(-1), x[i]);
                        x[i] += x[other];
                        x[other] = difference;
                    }
                }
            }
            EACH (i, count) {
                vf_store(values + at + i * gap, x[i]);
            }
        }
    }
}

static void later_sweeps(float *values, size_t block) {
    size_t gap = (size_t)SWEEP_VECTORS * LANES;
    for (; gap * 8 <= block; gap *= 8) {
        hadamard_sweep(values, block, gap, 8, NULL, NULL, false);
    }
    if (gap * 4 == block) {
        hadamard_sweep(values, block, gap, 4, NULL, NULL, false);
    } else if (gap * 2 == block) {
        hadamard_sweep(values, block, gap, 2, NULL, NULL, false);
    }
}

__attribute__((nonnull)) static void rotate_block(float *values, size_t block, const float *factors) {
    hadamard_sweep(values, block, LANES, SWEEP_VECTORS, factors, NULL, false);
    later_sweeps(values, block);
}

INLINE void read_row_as(const ly_row_reading *reading, source from, bool halves, float *out) {
    const size_t width = reading->width;
    const float *factors = reading->factors;
    const size_t block = (size_t)1 << (63 - __builtin_clzll(width)); /* ly_rotation_block */
    const bool in_vectors = block >= (size_t)SWEEP_VECTORS * LANES;
    const bool fused = factors && in_vectors && from.weight;
    for (size_t i = fused ? block : 0; i < width; i += LANES) {
        vf_store(out + i, read_vector(&from, i, halves, from.weight));
    }
    for (size_t i = width; i % LY_BLOCK_COLUMNS; i++) {
        out[i] = 0;
    }
    if (!factors) {
        return;
    }
    if (!in_vectors) {
        ly_rotation_apply(out, width);
        return;
    }
    if (fused) {
        hadamard_sweep(out, block, LANES, SWEEP_VECTORS, factors, &from, halves);
        later_sweeps(out, block);
    } else {
        rotate_block(out, block, factors);
    }
    if (block < width) {
        rotate_block(out + width - block, block, factors + block);
    }
}

static void read_row(const ly_row_reading *reading, float *out) {
    source from = {reading->row, reading->weight, reading->bias, vf_all(0), vf_all(1)};
    if (reading->halves) {
        from.factor = vf_all(LY_HALF_SCALE);
        read_row_as(reading, from, true, out);
        return;
    }
    if (reading->normed) {
        const float share = 1 / (float)reading->width;
        const float mean = moment(reading->row, reading->width, 0, false) * share;
        const float variance = moment(reading->row, reading->width, mean, true) * share;
        from.mean = vf_all(mean);
        /* A variance that overflowed would zero the row, and pass for an answer. */
        from.factor = vf_all(1 / sqrtf(variance + reading->epsilon) + variance * 0);
    }
    read_row_as(reading, from, false, out);
}

static void rope(float *row, size_t heads, size_t head_width, const float *angles) {
    const size_t half = head_width / 2;
    for (float *low = row; low < row + heads * head_width; low += head_width) {
        size_t m = 0;
        for (; m + LANES <= half; m += LANES) {
            vf cosine = vf_load(angles + m);
            vf sine = vf_load(angles + half + m);
            vf a = vf_load(low + m);
            vf b = vf_load(low + half + m);
            vf_store(low + m, a * cosine - b * sine);
            vf_store(low + half + m, b * cosine + a * sine);
        }
        for (; m < half; m++) {
            float a = low[m];
            float b = low[half + m];
            low[m] = a * angles[m] - b * angles[half + m];
            low[half + m] = b * angles[m] + a * angles[half + m];
        }
    }
}

#endif
