/* The product for few rows, on sm_90: a tile a block, and about a block a processor.
 *
 * Such a step lasts a few microseconds, so what counts is the time from the end of the kernel before. While
 * that one still runs, this one brings its weights into shared memory. Then it has only rows to fetch, and
 * the two blocks of a cluster may each take half of the columns and exchange their sums. */
#include "backend/cuda/kernels/epilogue.cuh"
#include "backend/cuda/kernels/hopper.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace {

enum { WARPS_MAX = 8, ROUND_BLOCKS = 4, PART_BYTES = WARP_LANES * sizeof(Piece) };

/* Offsets in shared memory, which starts with the ring of rows. No barrier is used twice. */
struct Floorplan {
    uint32_t weights;  /* Their ring. */
    uint32_t inbox;    /* The other block's sums: [warp][group]. */
    uint32_t received; /* A barrier for each warp, */
    uint32_t full;     /* and these two for each block of columns. */
    uint32_t used;
    uint32_t end;
};

Floorplan floorplan_of(const Tiling &tiling, int blocks) {
    Floorplan plan = {};
    plan.weights = tiling.row_stages * tiling.rows * BLOCK_ROW_BYTES;
    plan.inbox = plan.weights + tiling.weight_stages * tiling.features * BLOCK_ROW_BYTES;
    const int parts = divide_up(tiling.rows, 16) * tiling.features / GROUP_COLUMNS;
    /* A warpgroup multiplies 64 rows, however few the tile has. */
    plan.received = max(plan.inbox + (tiling.splits - 1) * parts * PART_BYTES,
                        plan.weights + WARPGROUP_ROWS * BLOCK_ROW_BYTES);
    plan.full = plan.received + (WARPS_MAX + 1) * BARRIER_BYTES;
    plan.used = plan.full + round_up(divide_up(blocks, tiling.splits), ROUND_BLOCKS) * BARRIER_BYTES;
    plan.end = 2 * plan.used - plan.full;
    return plan;
}

/* One block's share of the work. */
struct Share {
    const Linear &linear;
    const Tiling &tiling;
    const Floorplan &plan;
    uint32_t base;
    int first_row;
    int first_feature;
    int first_block;
    int blocks;
    int warps; /* That multiply. */
};

/* Copies a tile's blocks of columns, one after another, round a ring. */
struct Feed {
    const char *from;
    uint32_t plane_bytes;
    uint32_t bytes;
    Ring ring;
    uint32_t full;

    __device__ void copy_next() {
        copy_in(ring.at, from, bytes, full);
        from += plane_bytes;
        full += BARRIER_BYTES;
        ring.advance(bytes);
    }
};

/* A warp creates one barrier at a time, and each round costs a fence. So all warps take part. */
__device__ void create_barriers(const Share &share, int warp) {
    if (elected()) {
        barrier_create(share.base + share.plan.received + warp * BARRIER_BYTES, 1);
#pragma unroll 1
        for (int first = warp * ROUND_BLOCKS; first < share.blocks;
             first += (share.warps + 1) * ROUND_BLOCKS) {
#pragma unroll
            for (int block = first; block < first + ROUND_BLOCKS; block++) {
                barrier_create(share.base + share.plan.full + block * BARRIER_BYTES, 1);
                barrier_create(share.base + share.plan.used + block * BARRIER_BYTES, share.warps);
            }
        }
        publish_barriers();
    }
    __syncthreads();
}

__device__ void produce(const Share &share) {
    const Linear &linear = share.linear;
    const Floorplan &plan = share.plan;
    const int column = share.first_block * BLOCK_COLUMNS;
    Feed weights = {
        (const char *)(linear.layer.weights + half_index(linear.layer.features, share.first_feature, column)),
        (uint32_t)linear.layer.features * BLOCK_ROW_BYTES,
        (uint32_t)share.tiling.features * BLOCK_ROW_BYTES,
        {share.base + plan.weights, share.base + plan.inbox},
        share.base + plan.full};
    Feed rows = {(const char *)halves_at(linear.input, share.first_row, column),
                 (uint32_t)linear.input.capacity * BLOCK_ROW_BYTES,
                 (uint32_t)share.tiling.rows * BLOCK_ROW_BYTES,
                 {share.base, share.base + plan.weights},
                 share.base + plan.full};
    const uint32_t end = share.base + plan.full + share.blocks * BARRIER_BYTES;
#pragma unroll 1
    for (int i = min(share.blocks, share.tiling.weight_stages); i > 0; i--) {
        weights.copy_next();
    }
#pragma unroll 1
    for (int i = 0; i < share.blocks - share.tiling.weight_stages && blockIdx.z == 0; i++) {
        prefetch_to_l2(weights.from + i * weights.plane_bytes, weights.bytes);
    }
    await_previous_kernel();
#pragma unroll 1
    for (int i = min(share.blocks, share.tiling.row_stages); i > 0; i--) {
        rows.copy_next();
    }
#pragma unroll 1
    for (uint32_t used = share.base + plan.used; min(rows.full, weights.full) < end; used += BARRIER_BYTES) {
        barrier_wait(used, 0);
        if (rows.full < end) {
            rows.copy_next();
        }
        if (weights.full < end) {
            weights.copy_next();
        }
    }
}

/* Waits for the kernel before. The epilogue's loads are issued while the tensor cores are busy. */
template <typename End, typename Sum, int COUNT>
__device__ void multiply(const Share &share, int warp, End &epilogue, Sum (&sums)[COUNT]) {
    const Floorplan &plan = share.plan;
    const uint32_t first = tile_at(share.base + warp / 4 * WARPGROUP_ROWS * BLOCK_ROW_BYTES);
    Ring rows = {first, first + plan.weights / TILE_UNIT};
    Ring weights = {tile_at(share.base + plan.weights), tile_at(share.base + plan.inbox)};
    const uint32_t row_units = share.tiling.rows * (BLOCK_ROW_BYTES / TILE_UNIT);
    const uint32_t full = share.base + plan.full;
    const uint32_t used = share.base + plan.used - BARRIER_BYTES;
    const bool leader = threadIdx.x % WARP_LANES == 0;
    const auto start_block = [&](uint32_t at, auto fresh) {
        barrier_wait(full + at, 0);
        multiply_block<fresh>(sums, rows.at, weights.at);
        rows.advance(row_units);
        weights.advance(2 * COUNT * (BLOCK_ROW_BYTES / TILE_UNIT));
    };
    await_previous_kernel();
    start_block(0, std::true_type());
    epilogue.fetch_inputs();
#pragma unroll 1
    for (uint32_t at = BARRIER_BYTES; at < share.blocks * BARRIER_BYTES; at += BARRIER_BYTES) {
        start_block(at, std::false_type());
        products_wait<1>();
        if (leader) {
            barrier_arrive(used + at);
        }
    }
    epilogue.find_scales();
    products_wait<0>();
    pin(sums);
}

/* The first block finishes each warp's upper eight rows, and the second its lower eight. */
template <int COUNT> struct Exchange {
    uint32_t inbox;
    uint32_t received;
    uint32_t other_inbox;
    uint32_t other_received;
    bool active; /* The tile has some of the warp's rows. */

    __device__ Exchange(const Share &share, int warp)
        : inbox(share.base + share.plan.inbox +
                (warp * COUNT / 4 * WARP_LANES + threadIdx.x % WARP_LANES) * sizeof(float4)),
          received(share.base + share.plan.received + warp * BARRIER_BYTES),
          other_inbox(in_block(inbox, blockIdx.x ^ 1)), other_received(in_block(received, blockIdx.x ^ 1)),
          active(warp * 16 < share.tiling.rows) {
        if (threadIdx.x % WARP_LANES == 0) {
            barrier_expect(received, COUNT * WARP_LANES * sizeof(float));
        }
    }

    __device__ void send_half(const float (&sums)[2 * COUNT], float (&kept)[COUNT]) const {
        float sent[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const float upper = sums[i / 2 * 4 + i % 2];
            const float lower = sums[i / 2 * 4 + i % 2 + 2];
            sent[i] = blockIdx.x == 0 ? lower : upper;
            kept[i] = blockIdx.x == 0 ? upper : lower;
        }
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            send(other_inbox + i * WARP_LANES * sizeof(float),
                 {sent[i], sent[i + 1], sent[i + 2], sent[i + 3]}, other_received);
        }
    }

    __device__ void add_other_half(float (&kept)[COUNT]) const {
        barrier_wait(received, 0);
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            const float4 four = load_shared(inbox + i * WARP_LANES * sizeof(float));
            kept[i] += four.x;
            kept[i + 1] += four.y;
            kept[i + 2] += four.z;
            kept[i + 3] += four.w;
        }
    }
};

template <Ending ENDING, typename Sum, int GROUPS, int SPLITS>
__device__ void consume(const Share &share, int warp) {
    using End = Epilogue<ENDING, Sum, GROUPS, 2 / SPLITS>;
    const int row = share.first_row + warp * 16 + (SPLITS == 2 ? blockIdx.x * 8 : 0);
    End epilogue(share.linear, row, min(share.first_row + share.tiling.rows, share.linear.rows),
                 share.first_feature);
    epilogue.fetch_constants(epilogue.positions_from(row));
    Sum sums[GROUPS * 16];
    if constexpr (SPLITS == 2) {
        const Exchange<End::SUMS> exchange(share, warp);
        cluster_wait();
        multiply(share, warp, epilogue, sums);
        if (exchange.active) {
            float kept[End::SUMS];
            exchange.send_half(sums, kept);
            exchange.add_other_half(kept);
            epilogue.finish(kept);
        }
    } else {
        multiply(share, warp, epilogue, sums);
        epilogue.finish(sums);
    }
}

/* One or two warpgroups multiply, and a last warp copies. */
template <Ending ENDING, typename Sum, int GROUPS, int SPLITS>
__global__ void __launch_bounds__((WARPS_MAX + 1) * WARP_LANES)
    latency_kernel(const __grid_constant__ Linear linear, const __grid_constant__ Tiling tiling,
                   const __grid_constant__ Floorplan plan) {
    if (tiling.early) {
        let_next_kernel_start();
    }
    const int first_block = SPLITS == 2 ? linear.input.blocks * blockIdx.x / 2 : 0;
    const int end_block = SPLITS == 2 ? linear.input.blocks * (blockIdx.x + 1) / 2 : linear.input.blocks;
    const Share share = {linear,
                         tiling,
                         plan,
                         shared_base(),
                         (int)blockIdx.z * tiling.rows,
                         (int)blockIdx.y * GROUPS * GROUP_COLUMNS,
                         first_block,
                         end_block - first_block,
                         (int)blockDim.x / WARP_LANES - 1};
    const int warp = warp_index();
    create_barriers(share, warp);
    if (SPLITS == 2) {
        cluster_arrive();
    }
    if (warp < share.warps) {
        consume<ENDING, Sum, GROUPS, SPLITS>(share, warp);
        return;
    }
#pragma unroll 1
    for (int block = threadIdx.x % WARP_LANES; block < share.blocks; block += WARP_LANES) {
        barrier_expect(share.base + plan.full + block * BARRIER_BYTES,
                       (tiling.rows + tiling.features) * BLOCK_ROW_BYTES);
    }
    if (elected()) {
        produce(share);
    }
    if (SPLITS == 2) {
        __syncwarp();
        cluster_wait();
    }
}

using Kernel = void (*)(Linear, Tiling, Floorplan);

template <Ending ENDING, typename Sum, int SPLITS,
          int GROUPS = latency_groups_most(ENDING, SPLITS, std::is_same_v<Sum, int>)>
Kernel kernel_of(int groups) {
    if constexpr (GROUPS == 0) {
        return nullptr;
    } else {
        return groups == GROUPS ? latency_kernel<ENDING, Sum, GROUPS, SPLITS>
                                : kernel_of<ENDING, Sum, SPLITS, GROUPS - 1>(groups);
    }
}

} // namespace

size_t latency_shared_bytes(const Tiling &tiling, int blocks) {
    return floorplan_of(tiling, blocks).end;
}

void linear_latency(Queue queue, const Linear &linear, const Tiling &tiling) {
    const Floorplan plan = floorplan_of(tiling, linear.input.blocks);
    const dim3 blocks(tiling.splits, divide_up(linear.layer.features, tiling.features),
                      divide_up(linear.rows, tiling.rows));
    const int threads = divide_up(tiling.rows, WARPGROUP_ROWS) * WARPGROUP_THREADS + WARP_LANES;
    const int groups = tiling.features / GROUP_COLUMNS;
    with_ending_and_sum(linear.layer, [&](auto ending, auto sum) {
        using Sum = decltype(sum);
        constexpr Ending ENDING = decltype(ending)::value;
        launch(queue, {blocks, threads, plan.end, (unsigned)tiling.splits},
               tiling.splits == 2 ? kernel_of<ENDING, Sum, 2>(groups) : kernel_of<ENDING, Sum, 1>(groups),
               linear, tiling, plan);
    });
}
