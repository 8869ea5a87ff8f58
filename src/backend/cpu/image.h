/* The packed image: each step's weights, in the order and number format that its kernel reads them. */
#ifndef LY_BACKEND_CPU_IMAGE_H
#define LY_BACKEND_CPU_IMAGE_H

#include "backend/cpu/kernels.h"
#include "compute/backend.h"

/* Where one step's data lies, in bytes from the start of the image. Vectors are f32, padded with zeros. */
typedef struct ly_step_layout {
    bool may_balance; /* Then it has these two vectors even with no norm: they scale and shift its input. */
    size_t norm_weight;
    size_t norm_bias;

    /* The rest is for LINEAR. Its outputs are in packed order: see ly_layout_weight_row. */
    const ly_gemm *gemm;
    ly_dtype stored; /* LY_F16 and LY_Q4 are widened to the kernel's type, a panel at a time. */
    size_t chunks;
    size_t blocks;
    size_t panel_bytes;        /* As the kernel reads it, */
    size_t stored_panel_bytes; /* and in the image. */
    size_t panels;
    size_t bias;
    size_t scales;
    size_t group_norms; /* The largest ly_quantized_group_norm of each block. */
} ly_step_layout;

/* Lays a step out at `*end`, and moves that past it. */
ly_step_layout ly_layout_step(const ly_step *step, const ly_kernels *kernels, ly_precision precision,
                              size_t *end);

/* Whether the heads are a block wide or half a block, and fill whole blocks. */
bool ly_has_usual_heads(const ly_step *step);

/* The row of the weight that a packed output comes from, or SIZE_MAX for padding. */
size_t ly_layout_weight_row(const ly_step *step, size_t packed);

/* The floats to allow for a row: whole blocks. */
size_t ly_padded_width(size_t width);

/* A product that reads (input - centre) / divisor, with its weights and bias changed to match. */
typedef struct ly_balance {
    const float *centres;
    const float *divisors;
} ly_balance;

/* These fill a step's part of a zeroed image, in this order. `balance` may be NULL. */
void ly_image_pack_norm(const ly_step *step, const ly_step_layout *layout, char *image);
layac_status ly_image_pack_weight(const ly_step *step, const ly_step_layout *layout,
                                  const ly_kernels *kernels, const ly_balance *balance, size_t threads,
                                  char *image);

#endif
