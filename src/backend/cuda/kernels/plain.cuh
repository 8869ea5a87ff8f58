/* Reading, summing and rotating plain rows, a block of threads at a time. */
#ifndef LY_CUDA_PLAIN_CUH
#define LY_CUDA_PLAIN_CUH

#include "backend/cuda/kernels/layout.cuh"

__device__ inline float value_at(Matrix matrix, size_t index) {
    return matrix.is_half ? __half2float(((const __half *)matrix.values)[index])
                          : ((const float *)matrix.values)[index];
}

/* All threads of the block call it, and get the same sum. */
__device__ inline float block_sum(float value) {
    __shared__ float sums[WARP_LANES];
    value = warp_sum(value);
    __syncthreads();
    if (threadIdx.x % WARP_LANES == 0) {
        sums[threadIdx.x / WARP_LANES] = value;
    }
    __syncthreads();
    float total = 0;
    for (unsigned warp = 0; warp < blockDim.x / WARP_LANES; warp++) {
        total += sums[warp];
    }
    return total;
}

/* The rest is weights/rotation.c for a row in shared memory. All threads of the block call each function. */

__device__ inline int rotation_block(int width) {
    return 1 << (31 - __clz(width));
}

__device__ inline void flip(float *values, int block, const float *factors) {
    __syncthreads();
    for (int i = threadIdx.x; i < block; i += blockDim.x) {
        values[i] *= factors[i];
    }
    __syncthreads();
}

__device__ inline void hadamard(float *values, int block) {
    __syncthreads();
    for (int half = 1; half < block; half *= 2) {
        for (int pair = threadIdx.x; pair < block / 2; pair += blockDim.x) {
            float *low = values + pair + (pair & -half);
            const float difference = low[0] - low[half];
            low[0] += low[half];
            low[half] = difference;
        }
        __syncthreads();
    }
}

__device__ inline void rotate(float *row, int width, const float *factors) {
    const int block = rotation_block(width);
    flip(row, block, factors);
    hadamard(row, block);
    if (block < width) {
        flip(row + width - block, block, factors + block);
        hadamard(row + width - block, block);
    }
}

/* Writes the plain values of a row of bytes. */
__device__ inline void unquantize(Matrix matrix, size_t index, int width, float *row) {
    const int block = rotation_block(width);
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        row[i] = (float)((const int8_t *)matrix.values)[index * width + i] * matrix.scales[index];
    }
    if (block < width) {
        hadamard(row + width - block, block);
        flip(row + width - block, block, matrix.factors + block);
    }
    hadamard(row, block);
    flip(row, block, matrix.factors);
}

#endif
