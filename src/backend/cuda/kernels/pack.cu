/* Packs a LINEAR step's weights, a block of threads for each feature.
 *
 * Halves have the norm folded in. With gain g, shift s and the row x's mean m and deviation d, a weight row w
 * gives
 *     w . (g (x - m) / d + s)  =  (w g - mean(w g)) . x / d  +  w . s
 * so the product reads the residual as it is, and its epilogue divides by d.
 *
 * Integers are made as for the CPU: balanced, rotated, and rounded with a scale a row. Those of a quantized
 * file are taken as they are. */
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/plain.cuh"

namespace {

enum { THREADS = 256 };

/* This block's feature. Tensor cores give lane q of a quad features 2q and 2q + 1 of every eight. */
struct Feature {
    int piece = blockIdx.x / GROUP_COLUMNS * 4 + blockIdx.x % 8 / 2;
    int index =
        blockIdx.x % GROUP_COLUMNS / 8 * 2 + blockIdx.x % 2; /* In the piece (kernels/epilogue.cuh). */
    int row = piece * PIECE_COLUMNS + index;                 /* Of the plan's weight. */
    int columns;                                             /* 0 for padding. */

    __device__ Feature(const Layer &layer, int inputs) {
        const int pair = first_pair_of(piece / 4, piece % 4, layer.scales != nullptr) + index % 4;
        if (layer.ending == END_GEGLU) {
            row = pair < layer.outputs / 2 ? pair + index / 4 * (layer.outputs / 2) : layer.outputs;
        } else if (layer.ending == END_ROPE) {
            const int pairs = 1 << layer.pair_bits;
            row = pair + (pair & -pairs) + index / 4 * pairs;
        }
        columns = row < layer.outputs ? inputs : 0;
    }

    /* In an array with a value for each feature. */
    __device__ int place() const {
        return piece * PIECE_COLUMNS + index;
    }

    __device__ float bias(const Unpacked &from) const {
        return columns > 0 && from.bias != nullptr ? from.bias[row] : 0;
    }

    /* Each thread may then read the columns that it is a multiple of THREADS from. */
    __device__ void read(const Unpacked &from, float *weights) const {
        if (columns > 0 && from.weight.scales != nullptr) {
            return unquantize(from.weight, row, columns, weights);
        }
        for (int column = threadIdx.x; column < columns; column += THREADS) {
            weights[column] = value_at(from.weight, (size_t)row * columns + column);
        }
    }
};

__device__ __half narrow(float value, bool *overflowed) {
    if (isfinite(value) && __hisinf(__float2half(value))) {
        *overflowed = true;
    }
    return __ushort_as_half((uint16_t)narrow_pair(value, 0));
}

__device__ float value_or(const float *values, int index, float absent) {
    return values != nullptr ? values[index] : absent;
}

__global__ void halves_kernel(Unpacked from, Layer layer, bool *overflowed) {
    extern __shared__ float weights[];
    const Feature feature(layer, from.inputs);
    feature.read(from, weights);
    float gained = 0;
    float shifted = 0;
    for (int column = threadIdx.x; column < feature.columns && layer.normed; column += THREADS) {
        shifted += weights[column] * value_or(from.norm.bias, column, 0);
        weights[column] *= from.norm.weight[column];
        gained += weights[column];
    }
    const float mean = block_sum(gained) / from.inputs;
    const float shift = block_sum(shifted);

    for (int column = threadIdx.x; column < round_up(from.inputs, BLOCK_COLUMNS); column += THREADS) {
        layer.weights[half_index(layer.features, blockIdx.x, column)] =
            narrow(column < feature.columns ? (weights[column] - mean) * HALF_SCALE : 0, overflowed);
    }
    if (threadIdx.x == 0 && layer.bias != nullptr) {
        layer.bias[feature.place()] = shift + feature.bias(from);
    }
}

/* Replaces a rotated row with its integers, and returns their scale: NaN if a value is not finite. */
__device__ float quantize(float *row, int columns) {
    __shared__ unsigned largest; /* The bits of a float's size are in its order, with NaN last. */
    largest = __float_as_uint(1e-30F);
    __syncthreads();
    unsigned mine = 0;
    for (int column = threadIdx.x; column < columns; column += THREADS) {
        mine = max(mine, __float_as_uint(fabsf(row[column])));
    }
    atomicMax(&largest, mine);
    __syncthreads();
    const float scale = __uint_as_float(largest) / 127;
    for (int column = threadIdx.x; column < columns; column += THREADS) {
        row[column] = rintf(row[column] / scale);
    }
    return isfinite(scale) ? scale : NAN;
}

__global__ void integers_kernel(Unpacked from, Layer layer) {
    extern __shared__ float weights[];
    const Feature feature(layer, from.inputs);
    float scale = 0;
    float centred = 0;
    if (feature.columns > 0 && from.weight.scales != nullptr) {
        for (int column = threadIdx.x; column < feature.columns; column += THREADS) {
            weights[column] =
                ((const int8_t *)from.weight.values)[(size_t)feature.row * from.inputs + column];
        }
        scale = from.weight.scales[feature.row];
    } else if (feature.columns > 0) {
        feature.read(from, weights);
        for (int column = threadIdx.x; column < feature.columns; column += THREADS) {
            centred += weights[column] * value_or(from.centres, column, 0);
            weights[column] *= value_or(from.divisors, column, 1);
        }
        centred = block_sum(centred);
        rotate(weights, feature.columns, from.weight.factors);
        scale = quantize(weights, feature.columns);
    }
    for (int column = threadIdx.x; column < round_up(from.inputs, INTEGER_BLOCK_COLUMNS); column += THREADS) {
        auto *pair = (int8_t *)(layer.weights + half_index(layer.features, blockIdx.x, column / 2));
        pair[column % 2] = (int8_t)(column < feature.columns ? weights[column] : 0);
    }
    if (threadIdx.x == 0) {
        const bool is_gate = layer.ending == END_GEGLU && feature.index >= PIECE_COLUMNS / 2;
        const float share =
            is_gate || layer.ending == END_ROPE || layer.ending == END_ADD ? 1 / HALF_SCALE : 1;
        layer.scales[feature.place()] = scale * share;
        layer.bias[feature.place()] = (centred + feature.bias(from)) * share;
    }
}

/* The tensor cores' part of a pass already divides by the root of CHUNK_COLUMNS. */
__global__ void rounding_kernel(Unpacked from, Rounding rounding, bool *overflowed) {
    __half *const gains = rounding.constants;
    __half *const shifts = gains + from.inputs;
    __half *const signs = shifts + from.inputs;
    const float undivided = sqrtf(CHUNK_COLUMNS);
    for (int column = threadIdx.x; column < from.inputs; column += THREADS) {
        float factor = 1 / value_or(from.divisors, column, 1);
        if (column < rounding.block) {
            factor *= from.weight.factors[column] * undivided;
            signs[column] = __float2half(from.weight.factors[rounding.block + column] * undivided);
        }
        const float shift = value_or(from.norm.bias, column, 0) - value_or(from.centres, column, 0);
        gains[column] = narrow(value_or(from.norm.weight, column, 1) * factor, overflowed);
        shifts[column] = narrow(shift * factor / HALF_SCALE, overflowed);
    }
}

Grid grid_over(const Unpacked &from, const Layer &layer) {
    return {dim3(layer.features), THREADS, from.inputs * sizeof(float)};
}

} // namespace

void pack_halves(cudaStream_t stream, const Unpacked &from, const Layer &layer, bool *overflowed) {
    launch({stream, false}, grid_over(from, layer), halves_kernel, from, layer, overflowed);
}

void pack_integers(cudaStream_t stream, const Unpacked &from, const Layer &layer, const Rounding &rounding,
                   bool *overflowed) {
    launch({stream, false}, grid_over(from, layer), integers_kernel, from, layer);
    launch({stream, false}, {dim3(1), THREADS}, rounding_kernel, from, rounding, overflowed);
}
