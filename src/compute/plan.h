/* The plan: a forward pass as a flat list of fused steps. It knows nothing of any model or device.
 *
 * Steps read and write buffers. A buffer has a row for each token of the batch, or for each wanted token.
 * backend/ref defines what each step means. */
#ifndef LY_COMPUTE_PLAN_H
#define LY_COMPUTE_PLAN_H

#include <stdint.h>

#include "weights/tensor.h"

typedef enum ly_step_kind {
    /* output = norm(weight[id]) */
    LY_STEP_EMBED,
    /* output = epilogue(weight * norm(input) + bias). The norm and the bias may be absent. */
    LY_STEP_LINEAR,
    /* The input's thirds are q, k and v, each of `heads` heads. A token attends within its sequence. */
    LY_STEP_ATTENTION,
    /* output = norm(input) + weight[the sequence's type], if there is a weight. May work in place. */
    LY_STEP_NORM,
    /* output = the wanted rows of input */
    LY_STEP_GATHER
} ly_step_kind;

typedef enum ly_epilogue {
    LY_EPILOGUE_NONE,
    LY_EPILOGUE_ROPE,  /* Rotates the heads of the first two thirds, pairing m with m + head_width / 2. */
    LY_EPILOGUE_GEGLU, /* GELU(first half) * second half, so the output is half as wide. */
    LY_EPILOGUE_GELU,  /* The erf form, as in GEGLU. */
    LY_EPILOGUE_RELU,
    LY_EPILOGUE_ADD /* Adds to the output: the residual. */
} ly_epilogue;

/* A layer norm. It is absent if its weight is. */
typedef struct ly_norm {
    ly_tensor weight;
    ly_tensor bias;
    float epsilon;
} ly_norm;

enum { LY_GLOBAL = -1 };

typedef struct ly_step {
    ly_step_kind kind;
    char name[64]; /* For messages and profiles. A LINEAR is named after its weight. */
    int input;     /* Buffers. EMBED has no input. */
    int output;
    ly_norm norm;
    ly_tensor weight; /* LINEAR: [outputs, inputs]. */
    ly_tensor bias;

    ly_epilogue epilogue;
    bool keep_float; /* LINEAR: sensitive, so it stays in floats at integer precisions. */
    bool keep_bf16;  /* LINEAR: less so. Set only for a back end that has both f32 and bf16 natively. */

    size_t heads; /* ATTENTION, and LINEAR with ROPE. */
    size_t head_width;
    double rope_base;
    int window;      /* ATTENTION: the greatest distance that a token sees, or LY_GLOBAL. */
    bool uses_spans; /* ATTENTION: tokens of different option spans do not see each other. */
} ly_step;

typedef struct ly_plan_buffer {
    size_t width;
    bool wanted; /* A row for each wanted token, not for each token. */
} ly_plan_buffer;

enum { LY_PLAN_BUFFERS_MAX = 16, LY_PLAN_OUTPUTS_MAX = 2 };

/* Its tensors are borrowed, and must outlive whatever is compiled from it. */
typedef struct ly_plan {
    ly_step *steps;
    size_t step_count;
    ly_plan_buffer buffers[LY_PLAN_BUFFERS_MAX];
    size_t buffer_count;
    int outputs[LY_PLAN_OUTPUTS_MAX]; /* Buffers of wanted rows, which a run hands to the host. */
    size_t output_count;
    size_t max_positions; /* No sequence is longer, and every position is below it. */
    bool parallel;        /* Its batches have positions and spans. */
} ly_plan;

/* Sequences laid end to end, with no padding. None is empty, and each has a wanted token. */
typedef struct ly_batch {
    size_t sequence_count;
    size_t token_count;
    size_t wanted_count;
    const uint32_t *ids;     /* [tokens], each a row of the embedding. */
    const uint32_t *offsets; /* [sequences + 1]: where each sequence starts, then token_count. */
    const uint32_t *types;   /* [sequences] */
    const uint32_t *wanted;  /* [wanted]: tokens of the batch, ascending. */
    /* The parallel layout; else NULL, and a token's position is its index in its sequence. */
    const uint32_t *positions; /* [tokens]: rotation and windows use these. */
    const uint32_t *spans;     /* [tokens]: 0 outside the options, else 1 + the option's slot. */
} ly_batch;

static inline size_t ly_plan_buffer_rows(const ly_plan *plan, int buffer, const ly_batch *batch) {
    return plan->buffers[buffer].wanted ? batch->wanted_count : batch->token_count;
}

/* As plain f32. */
static inline size_t ly_plan_buffer_bytes(const ly_plan *plan, int buffer, const ly_batch *batch) {
    return ly_plan_buffer_rows(plan, buffer, batch) * plan->buffers[buffer].width * sizeof(float);
}

/* The width of the widest buffer, and at least 1. */
static inline size_t ly_plan_widest(const ly_plan *plan) {
    size_t width = 1;
    for (size_t i = 0; i < plan->buffer_count; i++) {
        width = plan->buffers[i].width > width ? plan->buffers[i].width : width;
    }
    return width;
}

/* The cosine and sine for one position, head_width / 2 of each, with upstream's f32 rounding of the angle. */
void ly_rope_angles(double base, size_t head_width, size_t position, float *cosines, float *sines);

#endif
