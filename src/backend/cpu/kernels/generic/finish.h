/* The epilogues of a matrix product, on a tile of sums that has only just been stored. */
#ifndef LY_KERNELS_GENERIC_FINISH_H
#define LY_KERNELS_GENERIC_FINISH_H

#include "backend/cpu/kernels/generic/math.h"

/* Outputs of 16 bits are made only from integer sums. */
typedef enum finish_kind { FLOATS_TO_FLOATS, INTEGERS_TO_FLOATS, INTEGERS_TO_HALVES } finish_kind;

enum { BLOCK_VECTORS = LY_BLOCK_COLUMNS / LANES };

/* A block's scales and biases, in registers where there are enough. */
typedef struct columns {
    vf scales[BLOCK_VECTORS];
    vf biases[BLOCK_VECTORS];
} columns;

/* From the vector `first_halved` on, the values come out divided by LY_HALF_SCALE. */
INLINE void load_columns(const ly_finish *block, size_t first_halved, columns *out) {
    EACH (v, BLOCK_VECTORS) {
        const float factor = v >= first_halved ? 1 / LY_HALF_SCALE : 1;
        out->scales[v] = vf_load(block->column_scales + v * LANES) * factor;
        out->biases[v] = vf_load(block->bias + v * LANES) * factor;
    }
}

INLINE vf linear_value(const ly_finish *block, const columns *all, size_t row, size_t v, finish_kind kind) {
    const vi sums = vi_load((const int32_t *)block->sums + row * LY_BLOCK_COLUMNS + v * LANES);
    if (kind == FLOATS_TO_FLOATS) {
        return (vf)sums + all->biases[v];
    }
    const ly_row_scale scale = block->row_scales[row];
    const vf value = __builtin_convertvector((vi)((vu)sums + (uint32_t)scale.offset), vf) * scale.scale;
    return vf_fma(value, all->scales[v], all->biases[v]);
}

/* Where the output of a row's vector `v` goes. */
INLINE char *output_at(const ly_finish *block, size_t row, size_t v, finish_kind kind) {
    return block->output + row * block->output_stride +
           v * VECTOR_BYTES / (kind == INTEGERS_TO_HALVES ? 2 : 1);
}

INLINE void finish_as(ly_finish block, ly_epilogue epilogue, finish_kind kind) {
    const size_t vectors = epilogue == LY_EPILOGUE_GEGLU ? BLOCK_VECTORS / 2 : BLOCK_VECTORS;
    const bool halved_first = kind == INTEGERS_TO_HALVES && epilogue != LY_EPILOGUE_GELU;
    columns all;
    load_columns(&block, halved_first ? 0 : BLOCK_VECTORS, &all);
    for (size_t row = 0; row < block.rows; row++) {
        vf values[BLOCK_VECTORS];
        EACH (v, vectors) {
            values[v] = linear_value(&block, &all, row, v, kind);
            if (epilogue == LY_EPILOGUE_GEGLU) {
                values[v] = vf_gelu(values[v]) * linear_value(&block, &all, row, vectors + v, kind);
            } else if (epilogue == LY_EPILOGUE_GELU) {
                values[v] = vf_gelu(values[v]) * (kind == INTEGERS_TO_HALVES ? 1 / LY_HALF_SCALE : 1);
            } else if (epilogue == LY_EPILOGUE_RELU) {
                values[v] = vf_max(vf_all(0), values[v]);
            } else if (epilogue == LY_EPILOGUE_ADD) {
                values[v] += vf_load(output_at(&block, row, v, kind));
            }
        }
        EACH (v, vectors) {
            if (kind == INTEGERS_TO_HALVES) {
                vf_store_f16(output_at(&block, row, v, kind), values[v]);
            } else {
                vf_store(output_at(&block, row, v, kind), values[v]);
            }
        }
    }
}

/* GEGLU to halves. A bundle is one row of the block or two; an odd last row is done twice. */
INLINE void finish_gates(ly_finish block) {
    enum { VECTORS = BLOCK_VECTORS / 2 };
    columns all;
    load_columns(&block, VECTORS, &all);
    for (size_t first = 0; first < block.rows; first += BUNDLE / VECTORS) {
        const size_t rows[] = {first, ly_min(first + 1, block.rows - 1)};
        vf values[BUNDLE];
        vf gates[BUNDLE];
        EACH (i, BUNDLE) {
            values[i] = linear_value(&block, &all, rows[i / VECTORS], i % VECTORS, INTEGERS_TO_HALVES);
        }
        gelu_coarsely(values);
        EACH (i, BUNDLE) {
            gates[i] =
                linear_value(&block, &all, rows[i / VECTORS], VECTORS + i % VECTORS, INTEGERS_TO_HALVES);
        }
        EACH (i, BUNDLE) {
            vf_store_f16(output_at(&block, rows[i / VECTORS], i % VECTORS, INTEGERS_TO_HALVES),
                         values[i] * gates[i]);
        }
    }
}

/* ROPE to halves, for heads of twice `half` vectors. */
INLINE void finish_heads(ly_finish block, size_t half) {
    columns all;
    load_columns(&block, 0, &all);
    for (size_t row = 0; row < block.rows; row++) {
        const float *angles = block.angles + 2 * half * LANES * block.positions[row];
        vf values[BLOCK_VECTORS];
        EACH (pair, BLOCK_VECTORS / 2) {
            const size_t v = pair / half * 2 * half + pair % half;
            const vf cosine = vf_load(angles + pair % half * LANES);
            const vf sine = vf_load(angles + (half + pair % half) * LANES);
            const vf a = linear_value(&block, &all, row, v, INTEGERS_TO_HALVES);
            const vf b = linear_value(&block, &all, row, v + half, INTEGERS_TO_HALVES);
            values[v] = vf_fma(a, cosine, -(b * sine));
            values[v + half] = vf_fma(b, cosine, a * sine);
        }
        EACH (v, BLOCK_VECTORS) {
            vf_store_f16(output_at(&block, row, v, INTEGERS_TO_HALVES), values[v]);
        }
    }
}

INLINE void finish_sums(const ly_finish *block, finish_kind kind) {
    if (block->epilogue == LY_EPILOGUE_GEGLU && kind == INTEGERS_TO_HALVES) {
        finish_gates(*block);
    } else if (block->epilogue == LY_EPILOGUE_GEGLU) {
        finish_as(*block, LY_EPILOGUE_GEGLU, kind);
    } else if (block->epilogue == LY_EPILOGUE_GELU) {
        finish_as(*block, LY_EPILOGUE_GELU, kind);
    } else if (block->epilogue == LY_EPILOGUE_RELU) {
        finish_as(*block, LY_EPILOGUE_RELU, kind);
    } else if (block->epilogue == LY_EPILOGUE_ADD && kind != INTEGERS_TO_HALVES) {
        finish_as(*block, LY_EPILOGUE_ADD, kind);
    } else {
        finish_as(*block, LY_EPILOGUE_NONE, kind);
    }
}

static void finish(const ly_finish *block) {
    if (block->angles && block->head_width == LY_BLOCK_COLUMNS) {
        finish_heads(*block, BLOCK_VECTORS / 2);
    } else if (block->angles) {
        finish_heads(*block, BLOCK_VECTORS / 4);
    } else if (block->halves) {
        finish_sums(block, INTEGERS_TO_HALVES);
    } else if (block->row_scales) {
        finish_sums(block, INTEGERS_TO_FLOATS);
    } else {
        finish_sums(block, FLOATS_TO_FLOATS);
    }
}

#endif
