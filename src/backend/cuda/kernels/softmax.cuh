/* The running softmax of one warp's sixteen queries, which both attention kernels share. */
#ifndef LY_CUDA_SOFTMAX_CUH
#define LY_CUDA_SOFTMAX_CUH

#include "backend/cuda/kernels/layout.cuh"

/* The keys that a tile of queries may see. */
struct KeyRange {
    int begin;
    int end;

    __device__ KeyRange(const Attention &step, const QueryTile &tile)
        : begin(step.positions != nullptr ? tile.begin : max(tile.begin, tile.first - step.window)),
          end(step.positions != nullptr ? tile.end
                                        : min(tile.end, tile.first + QUERY_TILE_ROWS + step.window)) {
    }
};

/* A lane has two queries, eight apart; value i of an array is of query i / 2 % 2. */
template <int WIDTH, bool PARALLEL> struct Queries {
    const Attention &step;
    int first;
    int end; /* Of the sequence. */
    float sums[WIDTH / 2] = {};
    float peaks[2] = {-1e30F, -1e30F}; /* Scaled. Finite, so that a tile with no visible key gives zeros. */
    float totals[2] = {};

    __device__ bool sees_by_position(int query, int key) const {
        if (key >= end || query >= end) {
            return false;
        }
        const uint32_t mine = step.spans != nullptr ? __ldg(step.spans + query) : 0;
        const uint32_t other = step.spans != nullptr ? __ldg(step.spans + key) : 0;
        const int distance = (int)__ldg(step.positions + query) - (int)__ldg(step.positions + key);
        return abs(distance) <= step.window && (mine == 0 || other == 0 || mine == other);
    }

    template <int COUNT> __device__ void mask(float (&scores)[COUNT], int first_key) const {
        const int last_key = first_key + 2 * COUNT - 1;
        if (!PARALLEL && last_key < end && max(last_key - first, first + 15 - first_key) <= step.window) {
            return;
        }
        const int key = first_key + threadIdx.x % 4 * 2;
#pragma unroll
        for (int h = 0; h < 2; h++) {
            const int query = first + threadIdx.x % WARP_LANES / 4 + 8 * h;
            const int lowest = query - step.window - key;
            const int highest = min(query + step.window, end - 1) - key;
#pragma unroll
            for (int i = 0; i < COUNT / 2; i++) {
                const int offset = i / 2 * 8 + i % 2;
                const bool seen =
                    PARALLEL ? sees_by_position(query, key + offset) : offset >= lowest && offset <= highest;
                float &score = scores[i / 2 * 4 + 2 * h + i % 2];
                score = seen ? score : -INFINITY;
            }
        }
    }

    /* Turns scores into weights in fp16, and rescales what has been summed. fmaxf skips a NaN; its weight
     * keeps it. */
    template <int COUNT>
    __device__ void weigh(float (&scores)[COUNT], int first_key, uint32_t (&weights)[COUNT / 2]) {
        const float scale = HALF_SCALE * HALF_SCALE * 1.44269504F * (WIDTH == 64 ? 0.125F : 0.17677670F);
        mask(scores, first_key);
#pragma unroll
        for (int h = 0; h < 2; h++) {
            float peak = -INFINITY;
#pragma unroll
            for (int i = 2 * h; i < COUNT; i += 4) {
                peak = fmaxf(peak, fmaxf(scores[i], scores[i + 1]));
            }
            peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, 1));
            peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, 2));
            peak = fmaxf(peaks[h], peak * scale);
            const float decay = power_of_two(peaks[h] - peak);
            peaks[h] = peak;
            totals[h] *= decay;
#pragma unroll
            for (int i = 2 * h; i < COUNT; i += 4) {
                const float even = power_of_two(fmaf(scores[i], scale, -peak));
                const float odd = power_of_two(fmaf(scores[i + 1], scale, -peak));
                totals[h] += even + odd;
                weights[i / 2] = bits_of(__floats2half2_rn(even, odd));
            }
#pragma unroll
            for (int i = 2 * h; i < WIDTH / 2; i += 4) {
                sums[i] *= decay;
                sums[i + 1] *= decay;
            }
        }
    }

    /* Takes in a query's peak and total over other keys. Returns what to multiply its own sums by, and the
     * other's. */
    __device__ float2 join(int query, float other_peak, float other_total) {
        const float peak = fmaxf(peaks[query], other_peak);
        const float2 decays = {power_of_two(peaks[query] - peak), power_of_two(other_peak - peak)};
        totals[query] = totals[query] * decays.x + other_total * decays.y;
        return decays;
    }

    /* Through 16 * WIDTH halves of shared memory, so that each store is sixteen bytes. */
    __device__ void store(__half *staging, int column) const {
        const int lane = threadIdx.x % WARP_LANES;
        const auto staged = [&](int row, int offset) {
            return staging + row * WIDTH + (offset ^ (row * 8 % WIDTH));
        };
        const float shares[2] = {__fdividef(1, quad_sum(totals[0])), __fdividef(1, quad_sum(totals[1]))};
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i += 2) {
            const int h = i / 2 % 2;
            *(uint32_t *)staged(lane / 4 + 8 * h, i / 4 * 8 + lane % 4 * 2) =
                narrow_pair(sums[i] * shares[h], sums[i + 1] * shares[h]);
        }
        __syncwarp();
        enum { CHUNKS = WIDTH / 8, STRIDE = WARP_LANES / CHUNKS };
        const int row = lane / CHUNKS;
        const int offset = lane % CHUNKS * 8;
        uint4 chunks[16 / STRIDE];
#pragma unroll
        for (int i = 0; i < 16; i += STRIDE) {
            chunks[i / STRIDE] = *(const uint4 *)staged(row + i, offset);
        }
#pragma unroll
        for (int i = 0; i < 16; i += STRIDE) {
            store_if(first + row + i < end, halves_at(step.output, first + row + i, column + offset),
                     chunks[i / STRIDE]);
        }
    }
};

#endif
