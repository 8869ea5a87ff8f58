/* The product for many rows, on sm_90: a block stays on each processor and works through tiles.
 *
 * The GPU runs this at its power limit, so it is shaped to move few bytes: the tile is as large as registers
 * allow, and the two blocks of a cluster take the same features of different rows and each fetch half of the
 * weights for both. */
#include "backend/cuda/kernels/epilogue.cuh"
#include "backend/cuda/kernels/hopper.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace {

enum {
    WARPS = 8, /* That multiply. */
    CLUSTER = 2,
    STAGES = 4,
    ROW_BYTES = THROUGHPUT_ROWS * BLOCK_ROW_BYTES,
    WEIGHT_BYTES = THROUGHPUT_FEATURES_MAX * BLOCK_ROW_BYTES,
    STAGE_BYTES = ROW_BYTES + WEIGHT_BYTES,
    OUTBOX_BYTES = 16 * BLOCK_ROW_BYTES, /* A warp has two. */
    BARRIERS_AT = STAGES * STAGE_BYTES + WARPS * 2 * OUTBOX_BYTES,
    SHARED_BYTES = BARRIERS_AT + 2 * STAGES * BARRIER_BYTES
};

struct Stages {
    uint32_t base;

    __device__ uint32_t rows(int stage) const {
        return base + stage * STAGE_BYTES;
    }
    __device__ uint32_t weights(int stage) const {
        return rows(stage) + ROW_BYTES;
    }
    __device__ uint32_t outboxes(int warp) const {
        return rows(STAGES) + warp * 2 * OUTBOX_BYTES;
    }
    __device__ uint32_t full(int stage) const {
        return base + BARRIERS_AT + stage * BARRIER_BYTES;
    }
    __device__ uint32_t empty(int stage) const {
        return full(STAGES + stage);
    }
};

/* This block's tiles, one after another. Features vary fastest, so rows are read from memory once. */
template <int FEATURES> struct Tile {
    bool backward;
    int across; /* The tiles in a row of them, */
    int down;   /* and the pairs in a column. */
    int index = blockIdx.x / CLUSTER;

    __device__ Tile(const Linear &linear, bool from_last)
        : backward(from_last), across(divide_up(linear.layer.features, FEATURES)),
          down(divide_up(linear.rows, CLUSTER * THROUGHPUT_ROWS)) {
    }
    __device__ bool exists() const {
        return index < across * down;
    }
    /* Past the last tile it is still a row of the buffer. */
    __device__ int row() const {
        const int pair = min((int)((unsigned)index / across), down - 1);
        return ((backward ? down - 1 - pair : pair) * CLUSTER + blockIdx.x % CLUSTER) * THROUGHPUT_ROWS;
    }
    __device__ int feature() const {
        return (unsigned)index % across * FEATURES;
    }
    __device__ void advance() {
        index += gridDim.x / CLUSTER;
    }
};

/* How many groups of the residual wait in registers during the product. Without rests, all do. */
template <typename Sum> constexpr int EARLY_GROUPS_MAX = std::is_same_v<Sum, int> ? 8 : 4;

__device__ void prefetch_residual(const Buffer &output, int row, int group) {
    const int column = group * GROUP_COLUMNS;
    if (row < output.capacity && column < output.width) {
        if (output.rests != nullptr) {
            prefetch_to_l2(rests_at(output, row, group, 0), ROW_BYTES / 2);
        }
        prefetch_to_l2(halves_at(output, row + group % 2 * THROUGHPUT_ROWS / 2, column & -BLOCK_COLUMNS),
                       ROW_BYTES / 2);
    }
}

template <Ending ENDING, typename Sum, int FEATURES>
__device__ void produce(const Linear &linear, Stages stages, Tile<FEATURES> tile) {
    enum { GROUPS = FEATURES / GROUP_COLUMNS, MY_BYTES = FEATURES / CLUSTER * BLOCK_ROW_BYTES };
    constexpr bool INTEGERS = std::is_same_v<Sum, int>;
    const int my_first = blockIdx.x % CLUSTER * (FEATURES / CLUSTER);
    for (Cursor cursor; tile.exists(); tile.advance()) {
        const int row = tile.row();
        const int feature = tile.feature();
        const __half *rows = halves_at(linear.input, row, 0);
        const __half *weights = linear.layer.weights + (feature + my_first) * BLOCK_COLUMNS;
#pragma unroll 1
        for (int left = linear.input.blocks; left > 0; left--) {
            const uint32_t full = stages.full(cursor.stage);
            barrier_wait(stages.empty(cursor.stage), cursor.parity ^ 1);
            barrier_expect(full, ROW_BYTES + CLUSTER * MY_BYTES);
            copy_in(stages.rows(cursor.stage), rows, ROW_BYTES, full, ENDING == END_ADD);
            copy_in_to_both(stages.weights(cursor.stage) + my_first * BLOCK_ROW_BYTES, weights, MY_BYTES,
                            full);
            const int group = GROUPS - left + (INTEGERS ? 2 * STAGES : 0);
            if (ENDING == END_ADD && group >= (INTEGERS ? 0 : EARLY_GROUPS_MAX<Sum>)&&group < GROUPS) {
                prefetch_residual(linear.output, row, feature / GROUP_COLUMNS + group);
            }
            rows += linear.input.capacity * BLOCK_COLUMNS;
            weights += linear.layer.features * BLOCK_COLUMNS;
            cursor.advance(STAGES);
        }
    }
}

/* Gathers a warp's sixteen rows of a block of halves, which leave as one copy while the warp goes on. */
struct Outbox {
    uint32_t at;
    uint32_t both = 2 * at + OUTBOX_BYTES; /* The sum of the two places that it takes in turn. */

    __device__ void open() {
        at = both - at;
        copies_out_wait<1>();
        __syncwarp();
    }

    template <typename Halves> __device__ void put(bool, int row, int column, Halves halves) const {
        store_shared(at + half_index(0, row % 16U, column % BLOCK_COLUMNS) * sizeof(__half), halves);
    }

    __device__ void close(__half *to, int rows) const {
        publish_shared();
        __syncwarp();
        if (threadIdx.x % WARP_LANES == 0 && rows > 0) {
            copy_out(to, at, min(rows, 16) * BLOCK_ROW_BYTES);
        }
        copies_out_commit();
    }
};

/* One warp that multiplies. */
template <Ending ENDING, typename Sum> struct Consumer {
    const Linear &linear;
    Stages stages;
    int warp;
    Outbox outbox = {stages.outboxes(warp)};
    Cursor cursor;

    __device__ void release(int stage) const {
        if (threadIdx.x % WARP_LANES < CLUSTER) {
            barrier_arrive_in_block(stages.empty(stage), threadIdx.x % WARP_LANES);
        }
    }

    /* Returns the stage that it reads. */
    template <bool FRESH, int COUNT> __device__ int start_block(Sum (&sums)[COUNT]) {
        const int stage = cursor.stage;
        const uint32_t offset = stage * (STAGE_BYTES / TILE_UNIT);
        barrier_wait(stages.full(stage), cursor.parity);
        multiply_block<FRESH>(sums,
                              tile_at(stages.rows(0) + warp / 4 * WARPGROUP_ROWS * BLOCK_ROW_BYTES) + offset,
                              tile_at(stages.weights(0)) + offset);
        cursor.advance(STAGES);
        return stage;
    }

    /* Starts `count` more, and frees each stage once it has been read. Returns the one still in use. */
    template <int COUNT> __device__ int continue_blocks(Sum (&sums)[COUNT], int stage, int count) {
#pragma unroll 1
        for (; count > 0; count--) {
            const int next = start_block<false>(sums);
            products_wait<1>();
            release(stage);
            stage = next;
        }
        return stage;
    }

    /* All that the epilogue can do early, it does while the tensor cores are busy. */
    template <int GROUPS>
    __device__ void compute(int row, int feature, Positions<2> &positions, int next_row) {
        enum { BLOCK_GROUPS = ENDING == END_GEGLU ? 4 : 2 };
        constexpr bool INTEGERS = std::is_same_v<Sum, int>;
        constexpr int EARLY_GROUPS = GROUPS < EARLY_GROUPS_MAX<Sum> ? GROUPS : EARLY_GROUPS_MAX<Sum>;
        Sum sums[GROUPS * 16];
        int stage = start_block<true>(sums);
        Epilogue<ENDING, Sum, GROUPS> epilogue(linear, row, linear.rows, feature);
        epilogue.fetch_constants(positions);
        positions = epilogue.positions_from(next_row);
        /* Integers' residual is prefetched, and loaded late, when it holds up none of the first stages. */
        const int fetching = INTEGERS && ENDING == END_ADD ? max(linear.input.blocks - STAGES, 1) : 1;
        if constexpr (INTEGERS && ENDING == END_ADD) {
            stage = continue_blocks(sums, stage, fetching - 1);
        }
        epilogue.fetch_inputs(EARLY_GROUPS);
        stage = continue_blocks(sums, stage, linear.input.blocks - fetching);
        epilogue.find_scales();
        products_wait<0>();
        release(stage);
        pin(sums);
#pragma unroll
        for (int group = 0; group < GROUPS; group += BLOCK_GROUPS) {
            const int column = (feature / GROUP_COLUMNS + group) / BLOCK_GROUPS * BLOCK_COLUMNS;
            outbox.open();
            epilogue.template finish<BLOCK_GROUPS>(sums, group, outbox, epilogue.vectors());
            outbox.close(halves_at(linear.output, row, column),
                         column < linear.output.width ? linear.rows - row : 0);
            if (ENDING == END_ADD && group + EARLY_GROUPS < GROUPS) {
                epilogue.fetch_residual(group + EARLY_GROUPS, BLOCK_GROUPS);
            }
        }
    }

    template <int FEATURES> __device__ void run(Tile<FEATURES> tile) {
        int row = tile.row() + warp * 16;
        Positions<2> positions = Epilogue<ENDING, Sum, 1>(linear, 0, linear.rows, 0).positions_from(row);
        while (tile.exists()) {
            const int feature = tile.feature();
            tile.advance();
            const int next_row = tile.row() + warp * 16;
            if (ENDING == END_GEGLU && linear.layer.features - feature <= FEATURES / 2) {
                compute<THROUGHPUT_FEATURES_MAX / GROUP_COLUMNS / 2>(row, feature, positions, next_row);
            } else {
                compute<FEATURES / GROUP_COLUMNS>(row, feature, positions, next_row);
            }
            row = next_row;
        }
        copies_out_wait<0>();
    }
};

/* Two warpgroups multiply. The third lends them its registers, and one of its lanes copies. */
template <Ending ENDING, typename Sum, int FEATURES>
__global__ void __launch_bounds__(3 * WARPGROUP_THREADS, 1)
    throughput_kernel(const __grid_constant__ Linear linear, bool backward) {
    const Stages stages = {shared_base()};
    const int warp = warp_index();
    if (warp == 0 && elected()) {
#pragma unroll
        for (int stage = 0; stage < STAGES; stage++) {
            barrier_create(stages.full(stage), 1);
            barrier_create(stages.empty(stage), WARPS * CLUSTER);
        }
        publish_barriers();
    }
    __syncthreads();
    cluster_sync();
    await_previous_kernel();

    if (warp >= WARPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp == WARPS && elected()) {
            produce<ENDING, Sum, FEATURES>(linear, stages, {linear, backward});
        }
        __syncwarp();
        cluster_sync(); /* The other block may yet arrive on this one's barriers. */
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        Consumer<ENDING, Sum>{linear, stages, warp}.run(Tile<FEATURES>(linear, backward));
        cluster_sync();
    }
}

using Kernel = void (*)(Linear, bool);

template <Ending ENDING, typename Sum, int FEATURES = throughput_features_least(ENDING)>
Kernel kernel_of(int features) {
    if constexpr (FEATURES == THROUGHPUT_FEATURES_MAX) {
        return throughput_kernel<ENDING, Sum, FEATURES>;
    } else {
        return features == FEATURES ? throughput_kernel<ENDING, Sum, FEATURES>
                                    : kernel_of<ENDING, Sum, FEATURES + BLOCK_COLUMNS>(features);
    }
}

} // namespace

void linear_throughput(Queue queue, const Linear &linear, int features, int processors) {
    const int tiles =
        divide_up(linear.rows, CLUSTER * THROUGHPUT_ROWS) * divide_up(linear.layer.features, features);
    const Grid grid = {dim3(min(tiles, processors / CLUSTER) * CLUSTER), 3 * WARPGROUP_THREADS, SHARED_BYTES,
                       CLUSTER};
    with_ending_and_sum(linear.layer, [&](auto ending, auto sum) {
        launch(queue, grid, kernel_of<decltype(ending)::value, decltype(sum)>(features), linear,
               queue.backward);
    });
}
