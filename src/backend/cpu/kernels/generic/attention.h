/* Attention with a query in each lane.
 *
 * Scores are kept as [keys][queries] and the output as [head width][queries]. Keys and values are then read
 * in place, a number at a time, and the softmax never sums across lanes. It runs over the keys in short
 * runs, rescaling what it has summed so far, so no score matrix is stored. */
#ifndef LY_KERNELS_GENERIC_ATTENTION_H
#define LY_KERNELS_GENERIC_ATTENTION_H

#include "backend/cpu/kernels/generic/transpose.h"
#include "backend/cpu/kernels/generic/visible.h"

/* out[row] = out[row] * keep + sum over i of numbers[row * row_stride + i * step] * lanes[i]. Without
 * `keep`, out starts at 0. Rows of `lanes` and `out` are QUERIES floats. */
typedef struct product {
    const float *numbers;
    size_t row_stride;
    size_t step;
    const float *lanes;
    size_t depth;
    const vf *keep;
    float *out;
} product;

INLINE void product_rows(const product *work, size_t first, size_t rows, size_t vectors) {
    vf sums[FLOAT_ROWS][FLOAT_VECTORS];
    float *out = work->out + first * QUERIES;
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            sums[row][v] = work->keep ? vf_load(out + row * QUERIES + v * LANES) * work->keep[v] : vf_all(0);
        }
    }
    const float *numbers = work->numbers + first * work->row_stride;
    INNER_LOOP
    for (size_t i = 0; i < work->depth; i++, numbers += work->step) {
        vf lanes[FLOAT_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            lanes[v] = vf_load(work->lanes + i * QUERIES + v * LANES);
        }
        UNROLL
        for (size_t row = 0; row < rows; row++) {
            vf number = vf_all(numbers[row * work->row_stride]);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                sums[row][v] = vf_fma(number, lanes[v], sums[row][v]);
            }
        }
    }
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vf_store(out + row * QUERIES + v * LANES, sums[row][v]);
        }
    }
}

INLINE void product_run(const product *work, size_t rows, size_t vectors) {
    size_t row = 0;
    for (; row + FLOAT_ROWS <= rows; row += FLOAT_ROWS) {
        product_rows(work, row, FLOAT_ROWS, vectors);
    }
    for (; row + 4 <= rows; row += 4) {
        product_rows(work, row, 4, vectors);
    }
    for (; row + 2 <= rows; row += 2) {
        product_rows(work, row, 2, vectors);
    }
    if (row < rows) {
        product_rows(work, row, 1, vectors);
    }
}

INLINE void transpose_square(const float *from, size_t from_stride, float *to, size_t to_stride) {
    vf rows[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        rows[i] = vf_load(from + i * from_stride);
    }
    transpose_vectors(rows);
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        vf_store(to + i * to_stride, rows[i]);
    }
}

static void transpose(const float *from, size_t from_stride, size_t rows, size_t columns, float *to,
                      size_t to_stride) {
    const size_t square_rows = rows - rows % LANES;
    const size_t square_columns = columns - columns % LANES;
    for (size_t row = 0; row < square_rows; row += LANES) {
        for (size_t column = 0; column < square_columns; column += LANES) {
            transpose_square(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                             to_stride);
        }
    }
    for (size_t row = square_columns < columns ? 0 : square_rows; row < rows; row++) {
        for (size_t column = row < square_rows ? square_columns : 0; column < columns; column++) {
            to[column * to_stride + row] = from[row * from_stride + column];
        }
    }
}

/* Turns a run of scores into weights. Updates each query's top score and total weight, and returns by how
 * much what was summed before must shrink. */
INLINE vf weigh(float *scores, size_t keys, float scale, vf *top, vf *total) {
    vf new_top = *top;
    for (size_t key = 0; key < keys; key++) {
        new_top = vf_max(new_top, vf_load(scores + key * QUERIES));
    }
    vf keep = weight_of((*top - new_top) * scale);
    vf sum = vf_all(0);
    for (size_t key = 0; key < keys; key++) {
        vf weight = weight_of((vf_load(scores + key * QUERIES) - new_top) * scale);
        vf_store(scores + key * QUERIES, weight);
        sum += weight;
    }
    *top = new_top;
    *total = vf_fma(*total, keep, sum);
    return keep;
}

INLINE void attend_vectors(const ly_attention *work, const ly_query_run *run, size_t vectors) {
    const size_t stride = work->stride / sizeof(float);
    const size_t width = work->head_width;
    const float scale = (float)(M_LOG2E / sqrt((double)width));
    float *queries = work->work;
    float *output = queries + width * QUERIES;
    float *scores = output + width * QUERIES;
    memset(queries, 0, (2 * width + LY_ATTENTION_KEYS) * QUERIES * sizeof *queries);
    transpose((const float *)work->queries + run->first * stride, stride, run->count, width, queries,
              QUERIES);

    vf top[FLOAT_VECTORS];
    vf total[FLOAT_VECTORS];
    vf keep[FLOAT_VECTORS];
    for (size_t v = 0; v < vectors; v++) {
        top[v] = vf_all(NO_SCORE);
        total[v] = vf_all(0);
    }
    for (size_t first = run->first_key, keys = 0; first < run->end_key; first += keys) {
        keys = ly_min(run->end_key - first, LY_ATTENTION_KEYS - first % LY_ATTENTION_KEYS);
        const float *key_rows = (const float *)work->keys + first * stride;
        const float *value_rows = (const float *)work->values + first * stride;
        product_run(&(product){key_rows, stride, 1, queries, width, NULL, scores}, keys, vectors);
        if (work->positions) {
            hide_keys(work, run, first, first + keys, scores);
        }
        for (size_t v = 0; v < vectors; v++) {
            keep[v] = weigh(scores + v * LANES, keys, scale, &top[v], &total[v]);
        }
        product_run(&(product){value_rows, 1, stride, scores, keys, keep, output}, width, vectors);
    }
    for (size_t v = 0; v < vectors; v++) {
        vf share = 1 / total[v];
        for (float *at = output + v * LANES; at < scores; at += QUERIES) {
            vf_store(at, vf_load(at) * share);
        }
    }
    transpose(output, QUERIES, width, run->count, (float *)(work->output + run->first * work->output_stride),
              work->output_stride / sizeof(float));
}

static void attend(const ly_attention *work) {
    for (const ly_query_run *run = work->runs; run < work->runs + work->run_count; run++) {
        if (run->count <= QUERIES / 2) {
            attend_vectors(work, run, FLOAT_VECTORS / 2);
        } else {
            attend_vectors(work, run, FLOAT_VECTORS);
        }
    }
}

#endif
