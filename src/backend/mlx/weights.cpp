/* Every array is evaluated as it is made, so that no more than one matrix is in f32 at a time. */
#include "backend/mlx/weights.h"

#include <cmath>
#include <cstring>
#include <mlx/transforms.h>

extern "C" {
#include "weights/quantize.h"
#include "weights/rotation.h"
}

namespace {

constexpr int GROUP_MIN = 32, GROUP_MAX = 128; /* The sizes of group that MLX has kernels for. */
constexpr int BYTE_OF_ZERO = 128;

template <typename T> mx::array copy_of(const std::vector<T> &values, mx::Shape shape, mx::Dtype type) {
    mx::array result(mx::allocator::malloc(values.size() * sizeof(T)), std::move(shape), type);
    std::memcpy(result.data<char>(), values.data(), result.nbytes());
    return result;
}

mx::array evaluated(mx::array value) {
    mx::eval(value);
    return value;
}

Maybe floats_of(const ly_tensor &tensor) {
    if (!tensor.data) {
        return {};
    }
    std::vector<float> values(tensor.rows * tensor.columns);
    for (size_t row = 0; row < tensor.rows; row++) {
        ly_tensor_read_row(&tensor, row, &values[row * tensor.columns]);
    }
    const int rows = int(tensor.rows), columns = int(tensor.columns);
    return array_of(values, {rows, columns});
}

Maybe vector_of(const ly_tensor &tensor) {
    const Maybe row = floats_of(tensor);
    return row ? Maybe(evaluated(mx::flatten(*row))) : row;
}

/* A row as rotated integers. Returns its scale. */
float integers_of(const ly_tensor &tensor, size_t row, int8_t *integers) {
    if (ly_dtype_is_quantized(tensor.dtype)) {
        return ly_quantized_read_row(&tensor, row, integers);
    }
    std::vector<float> values(tensor.columns);
    ly_tensor_read_row(&tensor, row, values.data());
    ly_rotation_apply(values.data(), values.size());
    return ly_quantize_q8(values.data(), values.size(), false, integers);
}

mx::array widening_table() {
    std::vector<uint8_t> pairs;
    for (int byte = 0; byte < 256; byte++) {
        pairs.push_back(uint8_t(ly_q4_levels[byte & 15] + BYTE_OF_ZERO));
        pairs.push_back(uint8_t(ly_q4_levels[byte >> 4] + BYTE_OF_ZERO));
    }
    return copy_of(pairs, {256}, mx::uint16);
}

} // namespace

mx::array array_of(const std::vector<float> &values, mx::Shape shape) {
    return copy_of(values, std::move(shape), mx::float32);
}

Matrix::Matrix(const ly_step &step, ly_precision precision)
    : type(precision == LY_PRECISION_F32 || step.keep_float ? mx::float32 : mx::float16) {
    const ly_tensor &tensor = step.weight;
    const bool integers = precision == LY_PRECISION_INT8 || precision == LY_PRECISION_INT4;
    if (!integers || step.keep_float || tensor.columns % GROUP_MIN != 0) {
        values = evaluated(mx::astype(*floats_of(tensor), type));
        return;
    }
    keep_integers(tensor, precision == LY_PRECISION_INT4 && tensor.dtype == LY_Q4);
    const size_t block = ly_rotation_block(tensor.columns);
    std::vector<float> factors(2 * block);
    ly_rotation_factors(block, factors.data());
    for (size_t pass = 0; pass < (block < tensor.columns ? 2 : 1); pass++) {
        const float *first = &factors[pass * block];
        rotation_factors[pass] = array_of({first, first + block}, {int(block)});
    }
}

/* The 16 levels of LY_Q4 are not evenly spaced, as those of MLX's 4-bit product are, and rounding them again
 * would change the model. So they stay indices, and are widened to bytes for each product. */
void Matrix::keep_integers(const ly_tensor &tensor, bool four_bits) {
    const size_t row_bytes = four_bits ? tensor.columns / 2 : tensor.columns;
    std::vector<uint8_t> bytes(tensor.rows * row_bytes);
    std::vector<float> row_scales(tensor.rows);
    std::vector<int8_t> integers(tensor.columns);
    for (size_t row = 0; row < tensor.rows; row++) {
        row_scales[row] = integers_of(tensor, row, integers.data());
        const uint8_t *stored = static_cast<const uint8_t *>(tensor.data) + row * tensor.row_bytes;
        for (size_t i = 0; i < row_bytes; i++) {
            bytes[row * row_bytes + i] = four_bits ? stored[i] : uint8_t(integers[i] + BYTE_OF_ZERO);
        }
    }
    const int rows = int(tensor.rows), columns = int(tensor.columns);
    if (four_bits) {
        values = copy_of(bytes, {rows, columns / 2}, mx::uint8);
        widening = widening_table();
    } else {
        values = copy_of(bytes, {rows, columns / 4}, mx::uint32);
    }
    int group = GROUP_MAX;
    while (columns % group != 0) {
        group /= 2;
    }
    const mx::array each_row = mx::astype(array_of(row_scales, {rows, 1}), type);
    scales = evaluated(mx::contiguous(mx::broadcast_to(each_row, {rows, columns / group})));
    offsets = evaluated(*scales * mx::array(-BYTE_OF_ZERO, type));
}

/* As ly_rotation_apply, in f32. */
mx::array Matrix::rotate(mx::array input) const {
    const int block = rotation_factors[0]->shape(0), width = input.shape(-1);
    const auto mix = [this](const mx::array &part, int pass) {
        return mx::hadamard_transform(part * *rotation_factors[pass], 1.0F);
    };
    if (block == width) {
        return mix(input, 0);
    }
    const auto first = mx::split(input, mx::Shape{block}, -1);
    const auto mixed = mx::split(mix(first[0], 0), mx::Shape{width - block}, -1);
    return mx::concatenate({mixed[0], mix(mx::concatenate({mixed[1], first[1]}, -1), 1)}, -1);
}

mx::array Matrix::multiply(const mx::array &input) const {
    if (!scales) {
        return mx::matmul(mx::astype(input, type), mx::transpose(*values));
    }
    const mx::array rotated = mx::astype(rotate(mx::astype(input, mx::float32)), type);
    mx::array bytes = *values;
    if (widening) { /* It waits for the input, or MLX could widen every matrix before it uses the first. */
        bytes = mx::view(mx::take(mx::depends({*widening}, {rotated})[0], bytes), mx::uint32);
    }
    return mx::quantized_matmul(rotated, bytes, *scales, offsets, true, input.shape(-1) / scales->shape(1),
                                8);
}

StepWeights::StepWeights(const ly_step &step, ly_precision precision)
    : norm_weight(vector_of(step.norm.weight)), norm_bias(vector_of(step.norm.bias)),
      bias(vector_of(step.bias)) {
    if (step.kind == LY_STEP_NORM) {
        type_vectors = floats_of(step.weight);
    }
    if (step.kind == LY_STEP_LINEAR) {
        matrix.emplace(step, precision);
    }
    if (step.epilogue == LY_EPILOGUE_ROPE) { /* Rounded as in ly_rope_angles. */
        std::vector<float> values(step.head_width / 2);
        for (size_t m = 0; m < values.size(); m++) {
            values[m] = float(std::pow(step.rope_base, float(2 * m) / float(step.head_width)));
        }
        wavelengths = array_of(values, {int(values.size())});
    }
}
