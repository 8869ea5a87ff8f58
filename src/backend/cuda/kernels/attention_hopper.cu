/* Attention on sm_90, for heads of 64 whose distances are those between rows. A block is one warpgroup. It
 * takes one head of a tile of queries, and walks the keys that they can see.
 *
 * A head is a block of the buffer, so its rows are one plain copy. They land as far past a multiple of eight
 * rows as they were in the buffer, which keeps the order of their chunks right. */
#include "backend/cuda/kernels/hopper.cuh"
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/softmax.cuh"

namespace {

enum {
    TILE_KEYS = 96,
    MANY_BLOCKS = 1024,
    QUERY_BYTES = (QUERY_TILE_ROWS + 8) * BLOCK_ROW_BYTES,
    KEY_BYTES = (TILE_KEYS + 8) * BLOCK_ROW_BYTES,
    STAGE_BYTES = 2 * KEY_BYTES /* Keys, then values. */
};

using HeadQueries = Queries<BLOCK_COLUMNS, false>;

/* Shared memory has the queries, one or two stages, and a barrier for each stage. */
struct Stages {
    const Attention &step;
    KeyRange range;
    uint32_t base;
    uint32_t barriers;

    __device__ uint32_t keys(int stage) const {
        return base + QUERY_BYTES + stage * STAGE_BYTES + range.begin % 8 * BLOCK_ROW_BYTES;
    }
    __device__ uint32_t full(int stage) const {
        return barriers + stage * BARRIER_BYTES;
    }
    /* In a batch too large for the L2 cache, the output should take the input's place there. */
    __device__ bool spends() const {
        return gridDim.x > MANY_BLOCKS;
    }
    __device__ const __half *rows(int third, int first) const {
        return step.input.halves +
               ((third * step.heads + blockIdx.x % step.heads) * step.input.capacity + first) * BLOCK_COLUMNS;
    }

    /* Values past the last key become zeros: a weight of 0 would not hide a NaN. All threads call it. */
    __device__ void clear_tail(int stage, int first_key) const {
        const int count = range.end - first_key;
#pragma unroll 1
        for (int at = count * BLOCK_ROW_BYTES + threadIdx.x * 16;
             count > 0 && at < TILE_KEYS * BLOCK_ROW_BYTES; at += WARPGROUP_THREADS * 16) {
            store_shared(keys(stage) + KEY_BYTES + at, uint4{});
        }
        publish_shared();
    }

    __device__ void fetch(int stage, int first_key, uint32_t other_bytes = 0) const {
        const int bytes = min(TILE_KEYS, range.end - first_key) * BLOCK_ROW_BYTES;
        if (bytes > 0) {
            barrier_expect(full(stage), 2 * bytes + other_bytes);
            copy_in(keys(stage), rows(1, first_key), bytes, full(stage), spends());
            copy_in(keys(stage) + KEY_BYTES, rows(2, first_key), bytes, full(stage), spends());
        }
    }
};

template <int KEYS>
__device__ void attend(HeadQueries &queries, uint32_t asked, uint32_t keys, int first_key) {
    float scores[KEYS / 2];
    multiply_block<true>(scores, tile_at(asked), tile_at(keys));
    products_wait<0>();
    pin(scores);

    uint32_t weights[KEYS / 4] = {};
    if (queries.first < queries.end) {
        queries.weigh(scores, first_key, weights);
    }
    pin(queries.sums);
    products_begin();
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
        weigh_sixteen(queries.sums, weights + key / 4,
                      tile_at(keys + KEY_BYTES) + key * BLOCK_ROW_BYTES / TILE_UNIT);
    }
    products_commit();
    products_wait<0>();
    pin(queries.sums);
}

__global__ void __launch_bounds__(WARPGROUP_THREADS, 4)
    hopper_attention_kernel(const __grid_constant__ Attention step, int stage_count, bool early,
                            bool backward) {
    if (early) {
        let_next_kernel_start();
    }
    const QueryTile tile = step.tiles[(backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x) / step.heads];
    const uint32_t base = shared_base();
    const Stages stages = {step, {step, tile}, base, base + QUERY_BYTES + stage_count * STAGE_BYTES};
    const uint32_t asked = base + tile.first % 8 * BLOCK_ROW_BYTES;
    const int warp = warp_index();
    if (tile.first >= tile.end) { /* A graph's spare tile. */
        return;
    }
    if (warp == 0 && elected()) {
        barrier_create(stages.full(0), 1);
        barrier_create(stages.full(1), 1);
    }
    stages.clear_tail(0, stages.range.begin);
    if (stage_count == 2) {
        stages.clear_tail(1, stages.range.begin + TILE_KEYS);
    }
    __syncthreads();
    await_previous_kernel();
    if (warp == 0 && elected()) {
        const uint32_t bytes = min(QUERY_TILE_ROWS, tile.end - tile.first) * BLOCK_ROW_BYTES;
        copy_in(asked, stages.rows(0, tile.first), bytes, stages.full(0), stages.spends());
        stages.fetch(0, stages.range.begin, bytes);
        if (stage_count == 2) {
            stages.fetch(1, stages.range.begin + TILE_KEYS);
        }
    }

    HeadQueries queries = {step, tile.first + warp * 16, tile.end};
    Cursor cursor;
#pragma unroll 1
    for (int key = stages.range.begin; key < stages.range.end;
         key += TILE_KEYS, cursor.advance(stage_count)) {
        barrier_wait(stages.full(cursor.stage), cursor.parity);
        if (stages.range.end - key > 32) {
            attend<TILE_KEYS>(queries, asked, stages.keys(cursor.stage), key);
        } else {
            attend<32>(queries, asked, stages.keys(cursor.stage), key);
        }
        if (stages.range.end - stages.range.begin <= stage_count * TILE_KEYS) {
            continue;
        }
        __syncthreads(); /* This stage is free, and the other's tail is clear. */
        stages.clear_tail(cursor.stage, key + stage_count * TILE_KEYS);
        if (warp == 0 && elected()) {
            stages.fetch(cursor.stage, key + stage_count * TILE_KEYS);
        }
        if (stage_count == 1) {
            __syncthreads();
        }
    }
    queries.store((__half *)__cvta_shared_to_generic(asked + warp * 16 * BLOCK_ROW_BYTES),
                  blockIdx.x % step.heads * BLOCK_COLUMNS);
}

} // namespace

void attention_hopper(Queue queue, const Attention &step, Placement placement) {
    /* With one stage, a processor holds four blocks and not three, and they hide each other's waits. */
    const int stages = step.longest > TILE_KEYS && step.tile_count * step.heads <= MANY_BLOCKS ? 2 : 1;
    const size_t shared_bytes = placement.alone ? SHARED_BYTES_MOST / 2 + 1024
                                                : QUERY_BYTES + stages * STAGE_BYTES + 2 * BARRIER_BYTES;
    launch(queue, {dim3(step.tile_count * step.heads), WARPGROUP_THREADS, shared_bytes},
           hopper_attention_kernel, step, stages, placement.early, queue.backward);
}
