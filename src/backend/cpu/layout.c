/* The arrangement of the packed image. */
#include "backend/cpu/image.h"

#include "base/span.h"

size_t ly_padded_width(size_t width) {
    return ly_round_up(width, LY_BLOCK_COLUMNS);
}

static size_t reserve(size_t *end, size_t bytes) {
    size_t start = *end;
    *end += ly_round_up(bytes, LY_CHUNK_BYTES);
    return start;
}

static ly_dtype stored_type(const ly_step *step, ly_precision precision) {
    if (ly_dtype_is_quantized(step->weight.dtype) && precision >= LY_PRECISION_INT8) {
        return step->weight.dtype;
    }
    if (step->keep_float || precision == LY_PRECISION_F32) {
        /* Widening f16 is exact, so it saves half the memory and changes no answer. */
        return step->weight.dtype == LY_F16 ? LY_F16 : LY_F32;
    }
    return precision == LY_PRECISION_BF16 || step->keep_bf16 ? LY_BF16 : LY_Q8;
}

ly_step_layout ly_layout_step(const ly_step *step, const ly_kernels *kernels, ly_precision precision,
                              size_t *end) {
    ly_step_layout layout = {0};
    layout.may_balance =
        step->kind == LY_STEP_LINEAR && stored_type(step, precision) == LY_Q8 && step->weight.dtype != LY_Q8;
    if (step->norm.weight.data || layout.may_balance) {
        const size_t width = layout.may_balance ? step->weight.columns : step->norm.weight.columns;
        const size_t bytes = ly_padded_width(width) * sizeof(float);
        layout.norm_weight = reserve(end, bytes);
        layout.norm_bias = reserve(end, bytes);
    }
    if (step->kind != LY_STEP_LINEAR) {
        return layout;
    }
    layout.stored = stored_type(step, precision);
    layout.gemm = ly_dtype_is_quantized(layout.stored) ? &kernels->int8
                  : layout.stored == LY_BF16           ? &kernels->bf16
                                                       : &kernels->f32;
    layout.chunks = ly_ceil_div(step->weight.columns * layout.gemm->value_bytes, LY_CHUNK_BYTES);
    layout.blocks = ly_ceil_div(step->weight.rows, LY_BLOCK_COLUMNS);
    layout.panel_bytes = layout.chunks * LY_CHUNK_BYTES * layout.gemm->panel_columns;
    layout.stored_panel_bytes =
        ly_dtype_row_bytes(layout.stored, layout.panel_bytes / layout.gemm->value_bytes);
    size_t outputs = layout.blocks * LY_BLOCK_COLUMNS;
    layout.bias = reserve(end, outputs * sizeof(float));
    layout.scales = reserve(end, outputs * sizeof(float));
    layout.group_norms = reserve(end, layout.blocks * sizeof(float));
    layout.panels = reserve(end, outputs / layout.gemm->panel_columns * layout.stored_panel_bytes);
    return layout;
}

bool ly_has_usual_heads(const ly_step *step) {
    return (step->head_width == LY_BLOCK_COLUMNS || step->head_width == LY_BLOCK_COLUMNS / 2) &&
           step->heads * step->head_width % LY_BLOCK_COLUMNS == 0;
}

size_t ly_layout_weight_row(const ly_step *step, size_t packed) {
    if (step->epilogue == LY_EPILOGUE_ROPE && ly_has_usual_heads(step)) {
        /* A head's queries, keys and values follow one another, so the thread that makes them can attend. */
        const size_t block = packed / LY_BLOCK_COLUMNS;
        return block % 3 * (step->weight.rows / 3) + block / 3 * LY_BLOCK_COLUMNS + packed % LY_BLOCK_COLUMNS;
    }
    if (step->epilogue != LY_EPILOGUE_GEGLU) {
        return packed < step->weight.rows ? packed : SIZE_MAX;
    }
    /* A block holds 32 values and then their 32 gates. */
    const size_t half_block = LY_BLOCK_COLUMNS / 2;
    const size_t outputs = step->weight.rows / 2;
    size_t output = packed / LY_BLOCK_COLUMNS * half_block + packed % half_block;
    return output < outputs ? output + packed / half_block % 2 * outputs : SIZE_MAX;
}
