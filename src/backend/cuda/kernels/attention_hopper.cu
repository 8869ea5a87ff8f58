/* Attention on sm_90, for heads of 64 whose distances are those between rows. A warpgroup takes a tile of
 * queries, and for each of its heads walks the keys that they can see. In a large batch it has two heads, and
 * the second arrives while the first is worked on. In a batch of few, long sequences, a block's two
 * warpgroups take half of the keys each.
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

/* How blocks divide the work. */
struct Division {
    int heads; /* Of a block. These three are 1 or 2, and a block of two warpgroups has one head. */
    int warpgroups;
    int stages; /* Of a warpgroup. */
    bool early;
    bool backward;
    bool spends; /* In a batch too large for the L2 cache, the output should take the input's place there. */

    /* Shared memory has the queries of each head, and then the stages. */
    __host__ __device__ int stages_at(int warpgroup) const {
        return heads * QUERY_BYTES + warpgroup * stages * STAGE_BYTES;
    }
};

/* The first of two warpgroups has whole tiles of keys, so it needs no mask to keep out of the other's. */
__device__ KeyRange half_of(KeyRange range, int warpgroup) {
    const int middle =
        min(range.begin + divide_up(range.end - range.begin, 2 * TILE_KEYS) * TILE_KEYS, range.end);
    (warpgroup == 0 ? range.end : range.begin) = middle;
    return range;
}

/* A warpgroup's keys and values, on their way. */
struct Stages {
    const Attention &step;
    const Division &division;
    QueryTile tile;
    KeyRange range;
    int first_head;
    int warpgroup;
    uint32_t base = shared_base();
    int next_head = 0; /* What is fetched next. */
    int next_key = range.begin;

    __device__ uint32_t queries(int head) const {
        return base + head * QUERY_BYTES + tile.first % 8 * BLOCK_ROW_BYTES;
    }
    __device__ uint32_t start(int stage) const {
        return base + division.stages_at(warpgroup) + stage * STAGE_BYTES;
    }
    __device__ uint32_t keys(int stage) const {
        return start(stage) + range.begin % 8 * BLOCK_ROW_BYTES;
    }
    /* In the stage's last row, which no value reaches. */
    __device__ uint32_t full(int stage) const {
        return start(stage + 1) - BARRIER_BYTES;
    }
    /* With its number in a register, a block would reserve all sixteen barriers. */
    __device__ void sync() const {
        if (warpgroup == 0) {
            asm volatile("bar.sync 1, 128;" ::: "memory");
        } else {
            asm volatile("bar.sync 2, 128;" ::: "memory");
        }
    }
    __device__ bool has_more() const {
        return next_head < division.heads;
    }

    /* Values past the last key become zeros: a weight of 0 would not hide a NaN. All threads call it. */
    __device__ void clear_tail(int stage, int first_key) const {
        const int count = range.end - first_key;
#pragma unroll 1
        for (int at = count * BLOCK_ROW_BYTES + threadIdx.x % WARPGROUP_THREADS * 16;
             at < TILE_KEYS * BLOCK_ROW_BYTES; at += WARPGROUP_THREADS * 16) {
            store_shared(keys(stage) + KEY_BYTES + at, uint4{});
        }
    }

    __device__ int key_after(int key) const {
        return key + TILE_KEYS < range.end ? key + TILE_KEYS : range.begin;
    }

    __device__ void copy(uint32_t to, int third, int first, int bytes, int stage) const {
        const unsigned plane = third * step.heads + first_head + next_head;
        copy_in(to, step.input.halves + (plane * step.input.capacity + first) * BLOCK_COLUMNS, bytes,
                full(stage), division.spends);
    }

    /* The next keys and values, and with a head's first, its queries. All threads call it. */
    __device__ void fetch(int stage, int warp) {
        if (warp == 0 && elected()) {
            const int bytes = min(TILE_KEYS, range.end - next_key) * BLOCK_ROW_BYTES;
            const int asked = next_key == range.begin ? min(QUERY_TILE_ROWS, tile.end - tile.first) : 0;
            barrier_expect(full(stage), 2 * bytes + asked * BLOCK_ROW_BYTES);
            if (asked > 0) {
                copy(queries(next_head), 0, tile.first, asked * BLOCK_ROW_BYTES, stage);
            }
            copy(keys(stage), 1, next_key, bytes, stage);
            copy(keys(stage) + KEY_BYTES, 2, next_key, bytes, stage);
        }
        next_key = key_after(next_key);
        next_head += next_key == range.begin;
    }

    /* Fetches into a stage, once every warp has done with it. All threads call it. */
    __device__ void refill(int stage, int warp) {
        if (!has_more()) {
            return;
        }
        sync();
        const int key = next_key;
        fetch(stage, warp);
        if (range.end - key < TILE_KEYS && key > range.begin) {
            clear_tail(stage, key);
            publish_shared();
            sync();
        }
    }
};

template <int KEYS>
__device__ void attend(HeadQueries &queries, uint32_t asked, uint32_t keys, int first_key) {
    float scores[KEYS / 2];
    multiply_block<true>(scores, tile_at(asked), tile_at(keys));
    products_wait<0>();
    pin(scores);

    uint32_t weights[KEYS / 4];
    queries.weigh(scores, first_key, weights);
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

/* Gives the first warpgroup what the second has found, through the second's first stage. */
__device__ void gather_halves(HeadQueries &queries, const Stages &stages) {
    enum { FOURS = BLOCK_COLUMNS / 8, STRIDE = WARPGROUP_THREADS * sizeof(float4) };
    const uint32_t at =
        stages.base + stages.division.stages_at(1) + threadIdx.x % WARPGROUP_THREADS * sizeof(float4);
    if (stages.warpgroup == 1) {
        stages.sync();
#pragma unroll
        for (int i = 0; i < FOURS; i++) {
            const float *four = queries.sums + 4 * i;
            store_shared(at + i * STRIDE, float4{four[0], four[1], four[2], four[3]});
        }
        store_shared(at + FOURS * STRIDE,
                     float4{queries.peaks[0], queries.peaks[1], queries.totals[0], queries.totals[1]});
    }
    __syncthreads();
    if (stages.warpgroup == 0) {
        const float4 other = load_shared(at + FOURS * STRIDE);
        const float2 upper = queries.join(0, other.x, other.z);
        const float2 lower = queries.join(1, other.y, other.w);
#pragma unroll
        for (int i = 0; i < FOURS; i++) {
            const float4 four = load_shared(at + i * STRIDE);
            float *sums = queries.sums + 4 * i;
            sums[0] = sums[0] * upper.x + four.x * upper.y;
            sums[1] = sums[1] * upper.x + four.y * upper.y;
            sums[2] = sums[2] * lower.x + four.z * lower.y;
            sums[3] = sums[3] * lower.x + four.w * lower.y;
        }
    }
}

/* Waits for the kernel before. */
__device__ void begin(Stages &stages, int warp) {
    const bool two = stages.division.stages == 2;
    if (warp == 0 && elected()) {
        barrier_create(stages.full(0), 1);
        if (two) {
            barrier_create(stages.full(1), 1);
        }
    }
    stages.clear_tail(0, stages.range.begin);
    if (two) {
        stages.clear_tail(1, stages.key_after(stages.range.begin));
    }
    publish_shared();
    stages.sync();
    await_previous_kernel();
    stages.fetch(0, warp);
    if (two && stages.has_more()) {
        stages.fetch(1, warp);
    }
}

template <int WARPGROUPS>
__global__ void __launch_bounds__(WARPGROUPS *WARPGROUP_THREADS, 4 / WARPGROUPS)
    hopper_attention_kernel(const __grid_constant__ Attention step,
                            const __grid_constant__ Division division) {
    if (division.early) {
        let_next_kernel_start();
    }
    const unsigned first = (division.backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * division.heads;
    const QueryTile tile = step.tiles[first / step.heads];
    const int warp = warp_index() % 4;
    const int warpgroup = WARPGROUPS == 2 ? warp_index() / 4 : 0;
    const KeyRange whole(step, tile);
    const bool halved = WARPGROUPS == 2 && whole.end - whole.begin > TILE_KEYS;
    const KeyRange range = halved ? half_of(whole, warpgroup) : whole;
    if (tile.first >= tile.end || (warpgroup == 1 && !halved)) { /* The former is a graph's spare tile. */
        return;
    }
    Stages stages = {step, division, tile, range, (int)(first % step.heads), warpgroup};
    begin(stages, warp);
    Cursor cursor;
#pragma unroll 1
    for (int head = 0; head < division.heads; head++) {
        const uint32_t asked = stages.queries(head);
        HeadQueries queries = {step, tile.first + warp * 16, tile.end};
#pragma unroll 1
        for (int key = range.begin; key < range.end; key += TILE_KEYS, cursor.advance(division.stages)) {
            barrier_wait(stages.full(cursor.stage), cursor.parity);
            if (range.end - key > 32) {
                attend<TILE_KEYS>(queries, asked, stages.keys(cursor.stage), key);
            } else {
                attend<32>(queries, asked, stages.keys(cursor.stage), key);
            }
            stages.refill(cursor.stage, warp);
        }
        if (halved) {
            gather_halves(queries, stages);
        }
        if (warpgroup == 0 && queries.first < tile.end) {
            queries.store((__half *)__cvta_shared_to_generic(asked + warp * 16 * BLOCK_ROW_BYTES),
                          (stages.first_head + head) * BLOCK_COLUMNS);
        }
    }
}

} // namespace

void attention_hopper(Queue queue, const Attention &step, Placement placement) {
    const bool many = step.tile_count * step.heads > MANY_BLOCKS;
    const int keys = min(step.longest, QUERY_TILE_ROWS + 2 * step.window);
    const int heads = many && step.heads % 2 == 0 ? 2 : 1;
    const int warpgroups = step.may_halve && !many && keys > 2 * TILE_KEYS ? 2 : 1;
    const int stages = heads > 1 || keys > TILE_KEYS ? 2 : 1;
    const Division division = {heads, warpgroups, stages, placement.early, queue.backward, many};
    const size_t shared_bytes =
        placement.alone ? SHARED_BYTES_MAX / 2 + 1024 : division.stages_at(warpgroups);
    launch(queue, {dim3(step.heads / heads * step.tile_count), warpgroups * WARPGROUP_THREADS, shared_bytes},
           warpgroups == 2 ? hopper_attention_kernel<2> : hopper_attention_kernel<1>, step, division);
}
