/* The instructions that every supported GPU has: copies that bypass registers, and a warp's products. */
#ifndef LY_CUDA_AMPERE_CUH
#define LY_CUDA_AMPERE_CUH

#include "backend/cuda/kernels/layout.cuh"

__device__ inline uint32_t shared_offset(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* Starts copying eight halves to shared memory; or zeros, if they are not `present`. */
__device__ inline void copy_chunk(__half *to, const __half *from, bool present = true) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_offset(to)), "l"(from),
                 "r"(present ? 16 : 0)
                 : "memory");
}

__device__ inline void copies_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for the whole block's copies, but for the latest commits. */
template <int STILL_RUNNING> __device__ inline void copies_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(STILL_RUNNING) : "memory");
    __syncthreads();
}

/* The same for the warp's. */
template <int STILL_RUNNING> __device__ inline void warp_copies_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(STILL_RUNNING) : "memory");
    __syncwarp();
}

/* Four matrices of 8 x 8 halves. Lane i gives the address of row i % 8 of matrix i / 8. */
struct Fragment {
    uint32_t at[4];
};

__device__ inline Fragment load_fragment(const __half *row) {
    Fragment f;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                 : "r"(shared_offset(row))
                 : "memory");
    return f;
}

__device__ inline Fragment load_fragment_transposed(const __half *row) {
    Fragment f;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                 : "r"(shared_offset(row))
                 : "memory");
    return f;
}

/* Adds a 16 x 16 x 16 product to eight sums. Each half of `right` is eight of the result's columns. */
__device__ inline void multiply_fragments(float *sums, const Fragment &left, const Fragment &right) {
#pragma unroll
    for (int i = 0; i < 2; i++) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[4 * i]), "+f"(sums[4 * i + 1]), "+f"(sums[4 * i + 2]), "+f"(sums[4 * i + 3])
            : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]), "r"(right.at[2 * i]),
              "r"(right.at[2 * i + 1]));
    }
}

/* The row and column of a 16 x 16 tile that a lane addresses: for a left operand or a transposed right one,
 */
__device__ inline int2 left_corner() {
    return {(int)threadIdx.x % 16, (int)threadIdx.x / 16 % 2 * 8};
}

/* and for a right operand whose rows are the result's columns. */
__device__ inline int2 right_corner() {
    return {(int)threadIdx.x % 8 + (int)threadIdx.x / 16 % 2 * 8, (int)threadIdx.x / 8 % 2 * 8};
}

#endif
