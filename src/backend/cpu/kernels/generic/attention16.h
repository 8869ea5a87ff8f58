/* Attention in 16-bit integers, for an instruction that multiplies two pairs of them in each lane. The file
 * that includes this defines that as accumulate_pairs, and the rows of a register tile as PAIR_ROWS.
 *
 * As in attention.h, a query is a lane, so keys and values are never transposed. They are rounded 64 keys at
 * a time, into a few kilobytes that then serve every run of queries in the task. Each such block of queries,
 * keys or values has a scale of its own, and so have a query's weights within each block of keys: a weight
 * is rounded against the largest of its block, not against an attention sink elsewhere. */
#ifndef LY_KERNELS_GENERIC_ATTENTION16_H
#define LY_KERNELS_GENERIC_ATTENTION16_H

#include "backend/cpu/kernels/generic/transpose.h"
#include "backend/cpu/kernels/generic/visible.h"
#include "base/half.h"

/* The largest integers. With weights of up to 4,000, no sum of 64 products can then overflow 32 bits. */
enum { SCORE_FACTOR_MAX = 5792, VALUE_MAX = 8191 };

/* The eighth root of 4,000 * 2^x, for x from LOWEST_POWER, where the weight rounds to 0, up to 0. The weight
 * is off by at most 0.1 plus 0.03% of it. */
static const float WEIGHT_FIT[] = {0.000220127809F, 0.0102165283F, 0.243838F, 2.81994803F};
static const float LOWEST_POWER = -14;

enum { KEYS = LY_ATTENTION16_KEYS, WIDTH_MAX = LY_BLOCK_COLUMNS };

/* What a run of queries has summed so far. */
typedef struct run_state {
    vi queries[WIDTH_MAX / 2][FLOAT_VECTORS];
    vf output[WIDTH_MAX][FLOAT_VECTORS];
    vf top[FLOAT_VECTORS];
    vf total[FLOAT_VECTORS];
    float scale;
    bool started;
} run_state;

typedef struct key_block {
    int32_t keys[KEYS * WIDTH_MAX / 2];   /* [keys][width / 2] */
    int32_t values[KEYS / 2 * WIDTH_MAX]; /* [keys / 2][width] */
    vf scores[KEYS][FLOAT_VECTORS];
    vi weights[KEYS / 2][FLOAT_VECTORS];
    float key_scale;
    float value_scale;
    run_state runs[];
} key_block;

/* ---- Rounding ---- */

/* The low 16 bits of each lane of both. */
INLINE vi pair_up(vf low, vf high) {
    return (vi)(((vu)low & 0xFFFF) | (vu)high << 16);
}

/* Leaves the integer in the low bits. */
INLINE vf round_halves(const char *halves, vf inverse) {
    return vf_fma(vf_of_f16(halves), inverse, vf_all(ROUNDER));
}

/* The scale that maps the largest of some rows' halves to `most`; NaN if one is not finite. */
INLINE float scale_of_rows(const char *rows, size_t stride, size_t count, size_t width, float most) {
    vi largest = vi_all(0x00010001);
    for (size_t row = 0; row < count; row++) {
        UNROLL
        for (size_t i = 0; i < 2 * width; i += VECTOR_BYTES) {
            largest = vi_max_shorts(largest, vi_load(rows + row * stride + i) & 0x7FFF7FFF);
        }
    }
    largest = vi_max_shorts(largest, (vi)((vu)largest << 16));
    largest = LANES > 8 ? vi_max_shorts(largest, SWAP(largest, 8)) : largest;
    largest = vi_max_shorts(largest, SWAP(largest, 4));
    largest = vi_max_shorts(largest, SWAP(largest, 2));
    largest = vi_max_shorts(largest, SWAP(largest, 1));
    const float size = ly_f16_to_float((uint16_t)(largest[0] >> 16));
    return size / most + size * 0;
}

/* Two neighbouring vectors of a query or a key. Both are paired alike, so the order does not matter. */
INLINE vi round_pairs(const char *row, size_t word, vf inverse) {
    return pair_up(round_halves(row + 4 * word, inverse),
                   round_halves(row + 4 * word + VECTOR_BYTES / 2, inverse));
}

INLINE void start_run(const ly_attention *work, const ly_query_run *run, size_t width, run_state *state) {
    const char *rows = work->queries + run->first * work->stride;
    const float scale = scale_of_rows(rows, work->stride, run->count, width, SCORE_FACTOR_MAX);
    const vf inverse = vf_all(1 / scale);
    for (size_t v = 0; v * LANES < run->count; v++) {
        for (size_t word = 0; word < width / 2; word += LANES) {
            vf square[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++) { /* Spare lanes repeat the last query. */
                const char *row = rows + ly_min(v * LANES + i, run->count - 1) * work->stride;
                square[i] = (vf)round_pairs(row, word, inverse);
            }
            transpose_vectors(square);
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                state->queries[word + i][v] = (vi)square[i];
            }
        }
        state->top[v] = vf_all(NO_SCORE);
        state->total[v] = vf_all(0);
    }
    state->scale = scale * (float)(LY_HALF_SCALE * LY_HALF_SCALE * M_LOG2E / sqrt((double)width));
    state->started = false;
}

/* Past the sequence's end, whole tiles are filled with its last key. */
INLINE void round_keys(const ly_attention *work, size_t first, size_t width, key_block *block) {
    const size_t stride = work->stride;
    const size_t count = ly_min(KEYS, work->length - first);
    const char *keys = work->keys + first * stride;
    const char *values = work->values + first * stride;
    block->key_scale = scale_of_rows(keys, stride, count, width, SCORE_FACTOR_MAX);
    block->value_scale = scale_of_rows(values, stride, count, width, VALUE_MAX);
    const vf key_inverse = vf_all(1 / block->key_scale);
    const vf value_inverse = vf_all(1 / block->value_scale);
    for (size_t key = 0; key < ly_round_up(count, PAIR_ROWS); key += 2) {
        const size_t even = ly_min(key, count - 1) * stride;
        const size_t odd = ly_min(key + 1, count - 1) * stride;
        int32_t *out = block->keys + key * width / 2;
        UNROLL
        for (size_t word = 0; word < width / 2; word += LANES) {
            vi_store(out + word, round_pairs(keys + even, word, key_inverse));
            vi_store(out + width / 2 + word, round_pairs(keys + odd, word, key_inverse));
        }
        UNROLL
        for (size_t i = 0; i < width; i += LANES) {
            vi_store(block->values + key / 2 * width + i,
                     pair_up(round_halves(values + even + 2 * i, value_inverse),
                             round_halves(values + odd + 2 * i, value_inverse)));
        }
    }
}

/* ---- One run of queries against a part of one block ---- */

/* sums[row] = the sum over i of words[row * row_stride + i * step] * lanes[i]. */
INLINE void multiply_pairs(const int32_t *words, size_t row_stride, size_t step, const vi *lanes,
                           size_t depth, size_t vectors, vi sums[PAIR_ROWS][FLOAT_VECTORS]) {
    UNROLL
    for (size_t i = 0; i < PAIR_ROWS * vectors; i++) {
        sums[i / vectors][i % vectors] = vi_all(0);
    }
    INNER_LOOP
    for (size_t i = 0; i < depth; i++, words += step, lanes += FLOAT_VECTORS) {
        vi loaded[FLOAT_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            loaded[v] = lanes[v];
        }
        UNROLL
        for (size_t row = 0; row < PAIR_ROWS; row++) {
            const vi word = vi_load_all(words + row * row_stride);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                sums[row][v] = accumulate_pairs(sums[row][v], loaded[v], word);
            }
        }
    }
}

INLINE void score_keys(key_block *block, const run_state *state, size_t first, size_t end, size_t width,
                       size_t vectors) {
    for (size_t key = first; key < end; key += PAIR_ROWS) {
        vi sums[PAIR_ROWS][FLOAT_VECTORS];
        multiply_pairs(block->keys + key * width / 2, width / 2, 1, state->queries[0], width / 2, vectors,
                       sums);
        UNROLL
        for (size_t i = 0; i < PAIR_ROWS * vectors; i++) {
            block->scores[key + i / vectors][i % vectors] =
                __builtin_convertvector(sums[i / vectors][i % vectors], vf);
        }
    }
}

/* Turns one vector's scores into weights, and updates the queries' top score and total weight. What was
 * summed before must shrink by `keep`, and what these weights sum to counts `share` times. */
INLINE void weigh_keys(key_block *block, run_state *state, size_t first, size_t end, size_t v, vf *keep,
                       vf *share) {
    vf tops[4] = {vf_all(NO_SCORE), vf_all(NO_SCORE), vf_all(NO_SCORE), vf_all(NO_SCORE)};
    for (size_t key = first; key < end; key += 4) {
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            tops[i] = vf_max(tops[i], block->scores[key + i][v]);
        }
    }
    const vf top = vf_max(vf_max(tops[0], tops[1]), vf_max(tops[2], tops[3]));
    const float scale = state->scale * block->key_scale;
    vi total = vi_all(0);
    for (size_t key = first; key < end; key += BUNDLE) {
        vf weights[BUNDLE];
        EACH (i, BUNDLE) {
            weights[i] = vf_max(vf_all(LOWEST_POWER), (block->scores[key + i][v] - top) * scale);
        }
        cubics_to_the_fourth(weights, WEIGHT_FIT);
        EACH (i, BUNDLE) {
            weights[i] = vf_fma(weights[i], weights[i], vf_all(ROUNDER));
        }
        EACH (i, BUNDLE / 2) {
            const vi pair = pair_up(weights[2 * i], weights[2 * i + 1]);
            block->weights[key / 2 + i][v] = pair;
            total = accumulate_pairs(total, pair, vi_all(0x00010001));
        }
    }
    const vf new_top = vf_max(state->top[v], top * scale);
    const vf weight = weight_of(top * scale - new_top);
    *keep = weight_of(state->top[v] - new_top);
    *share = weight * block->value_scale;
    state->top[v] = new_top;
    state->total[v] = vf_fma(state->total[v], *keep, __builtin_convertvector(total, vf) * weight);
}

INLINE void add_values(const key_block *block, run_state *state, size_t first, size_t end, size_t width,
                       size_t vectors, const vf *keep, const vf *share) {
    const bool started = state->started;
    for (size_t column = 0; column < width; column += PAIR_ROWS) {
        vi sums[PAIR_ROWS][FLOAT_VECTORS];
        multiply_pairs(block->values + first / 2 * width + column, 1, width, block->weights[first / 2],
                       (end - first) / 2, vectors, sums);
        UNROLL
        for (size_t i = 0; i < PAIR_ROWS * vectors; i++) {
            const size_t v = i % vectors;
            vf *output = &state->output[column + i / vectors][v];
            const vf added = __builtin_convertvector(sums[i / vectors][v], vf) * share[v];
            *output = started ? vf_fma(*output, keep[v], added) : added;
        }
    }
    state->started = true;
}

/* `start` is the block's first key. */
INLINE void attend_block(const ly_attention *work, size_t index, size_t start, size_t width, size_t vectors) {
    key_block *block = work->work;
    run_state *state = &block->runs[index];
    const ly_query_run *run = &work->runs[index];
    const size_t first = (ly_max(run->first_key, start) - start) / PAIR_ROWS * PAIR_ROWS;
    const size_t seen = ly_min(run->end_key - start, KEYS);
    const size_t end = ly_round_up(seen, PAIR_ROWS);
    score_keys(block, state, first, end, width, vectors);
    if (work->positions) {
        hide_keys(work, run, start + first, start + seen, (float *)block->scores[first]);
    }
    for (size_t i = seen * FLOAT_VECTORS; i < end * FLOAT_VECTORS; i++) {
        block->scores[i / FLOAT_VECTORS][i % FLOAT_VECTORS] = vf_all(-INFINITY);
    }
    vf keep[FLOAT_VECTORS];
    vf share[FLOAT_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        weigh_keys(block, state, first, end, v, &keep[v], &share[v]);
    }
    add_values(block, state, first, end, width, vectors, keep, share);
}

/* ---- The task ---- */

INLINE void finish_run(const ly_attention *work, const ly_query_run *run, size_t width,
                       const run_state *state) {
    const size_t stride = work->output_stride;
    for (size_t v = 0; v * LANES < run->count; v++) {
        const vf share = 1 / state->total[v];
        const size_t rows = run->count - v * LANES;
        char *out = work->output + (run->first + v * LANES) * stride;
        for (size_t column = 0; column < width; column += LANES) {
            vf square[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                square[i] = state->output[column + i][v] * share;
            }
            transpose_vectors(square);
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                if (i < rows) {
                    vf_store_f16(out + i * stride + 2 * column, square[i]);
                }
            }
        }
    }
}

INLINE void attend_at_width(const ly_attention *work, size_t width) {
    key_block *block = work->work;
    size_t first_key = work->length;
    size_t end_key = 0;
    for (size_t i = 0; i < work->run_count; i++) {
        start_run(work, &work->runs[i], width, &block->runs[i]);
        first_key = ly_min(first_key, work->runs[i].first_key);
        end_key = ly_max(end_key, work->runs[i].end_key);
    }
    for (size_t start = first_key / KEYS * KEYS; start < end_key; start += KEYS) {
        round_keys(work, start, width, block);
        for (size_t i = 0; i < work->run_count; i++) {
            const ly_query_run *run = &work->runs[i];
            if (run->end_key <= start || run->first_key >= start + KEYS) {
                continue;
            }
            if (run->count <= LANES) {
                attend_block(work, i, start, width, 1);
            } else {
                attend_block(work, i, start, width, FLOAT_VECTORS);
            }
            if (run->end_key <= start + KEYS) {
                finish_run(work, run, width, &block->runs[i]);
            }
        }
    }
}

static void attend16(const ly_attention *work) {
    if (work->head_width == WIDTH_MAX) {
        attend_at_width(work, WIDTH_MAX);
    } else {
        attend_at_width(work, WIDTH_MAX / 2);
    }
}

static void fill_attention16(ly_kernels *kernels) {
    _Static_assert(FLOAT_VECTORS == 2, "a run is one vector of queries or two");
    _Static_assert(PAIR_ROWS % BUNDLE == 0, "a tile of keys is whole bundles");
    kernels->attend16 = attend16;
    kernels->attention16_bytes = sizeof(key_block) + LY_ATTENTION_RUNS_MAX * sizeof(run_state);
}

#endif
