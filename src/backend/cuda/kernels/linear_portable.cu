/* The product on any GPU from sm_80 on: four warps in a square, and two stages. */
#include "backend/cuda/kernels/ampere.cuh"
#include "backend/cuda/kernels/epilogue.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace {

enum { THREADS = 128, TILE_ROWS = 64, TILE_FEATURES = 128, WARP_ROWS = 32, WARP_FEATURES = 64 };

struct Stage {
    __half rows[TILE_ROWS * BLOCK_COLUMNS];
    __half weights[TILE_FEATURES * BLOCK_COLUMNS];
};

template <int COUNT> __device__ void copy_tile(__half (&to)[COUNT], const __half *from) {
#pragma unroll
    for (int i = 0; i < COUNT; i += THREADS * 8) {
        copy_chunk(to + i + threadIdx.x * 8, from + i + threadIdx.x * 8);
    }
}

__device__ void multiply(const Stage &stage, int row, int feature, float (&sums)[2][WARP_FEATURES / 2]) {
    const int2 left = left_corner();
    const int2 right = right_corner();
#pragma unroll
    for (int column = 0; column < BLOCK_COLUMNS; column += 16) {
        const Fragment upper = load_fragment(stage.rows + half_index(0, row + left.x, column + left.y));
        const Fragment lower = load_fragment(stage.rows + half_index(0, row + 16 + left.x, column + left.y));
#pragma unroll
        for (int i = 0; i < WARP_FEATURES; i += 16) {
            const Fragment weights =
                load_fragment(stage.weights + half_index(0, feature + i + right.x, column + right.y));
            multiply_fragments(sums[0] + i / 2, upper, weights);
            multiply_fragments(sums[1] + i / 2, lower, weights);
        }
    }
}

template <Ending ENDING>
__global__ void __launch_bounds__(THREADS) portable_kernel(const __grid_constant__ Linear linear) {
    __shared__ __align__(128) Stage stages[2];
    const int across = divide_up(linear.layer.features, TILE_FEATURES);
    const int first_row = blockIdx.x / across * TILE_ROWS;
    const int first_feature = blockIdx.x % across * TILE_FEATURES;
    const int row = threadIdx.x / WARP_LANES % 2 * WARP_ROWS;
    const int feature = threadIdx.x / WARP_LANES / 2 * WARP_FEATURES;
    const auto fetch = [&](int block) {
        if (block < linear.input.blocks) {
            const int column = block * BLOCK_COLUMNS;
            copy_tile(stages[block % 2].rows, halves_at(linear.input, first_row, column));
            copy_tile(stages[block % 2].weights,
                      linear.layer.weights + half_index(linear.layer.features, first_feature, column));
        }
        copies_commit();
    };

    await_previous_kernel();
    float sums[2][WARP_FEATURES / 2] = {};
    fetch(0);
    for (int block = 0; block < linear.input.blocks; block++) {
        copies_wait<0>();
        fetch(block + 1);
        multiply(stages[block % 2], row, feature, sums);
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
        Epilogue<ENDING, float, WARP_FEATURES / GROUP_COLUMNS> epilogue(linear, first_row + row + 16 * i,
                                                                        linear.rows, first_feature + feature);
        epilogue.fetch_constants(epilogue.positions_from(first_row + row + 16 * i));
        epilogue.fetch_inputs();
        epilogue.find_scales();
        epilogue.finish(sums[i]);
    }
}

} // namespace

void linear_portable(Queue queue, const Linear &linear) {
    const dim3 blocks(divide_up(linear.layer.features, TILE_FEATURES) * divide_up(linear.rows, TILE_ROWS));
    with_ending(linear.layer.ending, [&](auto ending) {
        launch(queue, {blocks, THREADS}, portable_kernel<decltype(ending)::value>, linear);
    });
}
