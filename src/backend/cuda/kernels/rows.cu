/* The steps that work on a row at a time: a block a row, and a piece a thread. They are over sooner than
 * the next kernel could start, so they let it start at once. */
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/plain.cuh"

namespace {

__device__ bool has_piece(const Buffer &buffer) {
    return threadIdx.x < buffer.blocks * (BLOCK_COLUMNS / PIECE_COLUMNS);
}

__device__ Piece load_piece(const Buffer &buffer, int row) {
    StoredPiece stored;
    stored.load<true>(buffer, row, threadIdx.x / 4, threadIdx.x % 4, has_piece(buffer));
    return stored.widen();
}

/* A piece of a plain row, with zeros past its end or if there is no row. */
__device__ Piece load_piece(Matrix matrix, size_t row, int width, int index) {
    Piece piece;
#pragma unroll
    for (int i = 0; i < PIECE_COLUMNS; i++) {
        const int column = index * PIECE_COLUMNS + i;
        piece.at[i] = column < width && matrix.values != nullptr ? value_at(matrix, row * width + column) : 0;
    }
    return piece;
}

__device__ void store_piece(const Buffer &buffer, const Piece &piece) {
    store_if(has_piece(buffer), halves_at(buffer, blockIdx.x, threadIdx.x * PIECE_COLUMNS),
             narrow_piece(piece));
    if (buffer.moments != nullptr) {
        store_rests(buffer, blockIdx.x, threadIdx.x / 4, threadIdx.x % 4, piece, has_piece(buffer));
        store_moments(buffer, blockIdx.x, threadIdx.x / 4, threadIdx.x % 4, piece, has_piece(buffer));
    }
}

/* A thread's columns of a norm's weight and bias. */
struct Normalizer {
    Piece weight;
    Piece bias;
    float epsilon;
    int width;

    __device__ Normalizer(const Norm &norm, int columns)
        : weight(load_piece({norm.weight, false}, 0, columns, threadIdx.x)),
          bias(load_piece({norm.bias, false}, 0, columns, threadIdx.x)), epsilon(norm.epsilon),
          width(columns) {
    }

    __device__ Piece apply(Piece piece) const {
        float sum = 0;
#pragma unroll
        for (float value : piece.at) {
            sum += value;
        }
        const float mean = block_sum(sum) / width;
        float squares = 0;
#pragma unroll
        for (int i = 0; i < PIECE_COLUMNS; i++) {
            piece.at[i] = (int)threadIdx.x * PIECE_COLUMNS + i < width ? piece.at[i] - mean : 0;
            squares += piece.at[i] * piece.at[i];
        }
        const float scale = rsqrtf(block_sum(squares) / width + epsilon);
#pragma unroll
        for (int i = 0; i < PIECE_COLUMNS; i++) {
            piece.at[i] = piece.at[i] * scale * weight.at[i] + bias.at[i];
        }
        return piece;
    }
};

__global__ void embed_kernel(Matrix table, const uint32_t *ids, Norm norm, Buffer output) {
    extern __shared__ float plain[];
    let_next_kernel_start();
    const Normalizer normalizer(norm, output.width);
    size_t row = ids[blockIdx.x];
    if (table.scales != nullptr) {
        unquantize(table, row, output.width, plain);
        table = {plain};
        row = 0;
    }
    const Piece piece = load_piece(table, row, output.width, threadIdx.x);
    await_previous_kernel();
    store_piece(output, normalizer.apply(piece));
}

__global__ void norm_kernel(Buffer input, Norm norm, Matrix added, const uint32_t *types, Buffer output) {
    let_next_kernel_start();
    Normalizer normalizer(norm, output.width);
    const Piece extra = load_piece(added, added.values ? types[blockIdx.x] : 0, output.width, threadIdx.x);
    normalizer.bias.add(extra);
    await_previous_kernel();
    store_piece(output, normalizer.apply(load_piece(input, blockIdx.x)));
}

__global__ void gather_kernel(Buffer input, const uint32_t *wanted, Buffer output) {
    let_next_kernel_start();
    const int row = wanted[blockIdx.x];
    await_previous_kernel();
    store_piece(output, load_piece(input, row));
}

__global__ void import_kernel(const float *values, Buffer output) {
    await_previous_kernel();
    store_piece(output, load_piece({values, false}, blockIdx.x, output.width, threadIdx.x));
}

/* Through shared memory, so that a row crosses the bus in long writes. */
__global__ void export_kernel(Buffer input, float *values) {
    extern __shared__ Piece pieces[];
    let_next_kernel_start();
    await_previous_kernel();
    pieces[threadIdx.x] = load_piece(input, blockIdx.x);
    __syncthreads();
    for (int column = threadIdx.x; column < input.width; column += blockDim.x) {
        values[(size_t)blockIdx.x * input.width + column] =
            pieces[column / PIECE_COLUMNS].at[column % PIECE_COLUMNS];
    }
}

__global__ void upload_kernel(const uint4 *from, uint4 *to, int count) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) {
        to[index] = from[index];
    }
}

Grid grid_over(const Buffer &buffer, int rows) {
    return {dim3(rows), divide_up(buffer.width, WARP_LANES * PIECE_COLUMNS) * WARP_LANES};
}

} // namespace

void embed_rows(Queue queue, Matrix table, const uint32_t *ids, Norm norm, Buffer output, int rows) {
    Grid grid = grid_over(output, rows);
    grid.shared_bytes = table.scales != nullptr ? output.width * sizeof(float) : 0;
    launch(queue, grid, embed_kernel, table, ids, norm, output);
}

void norm_rows(Queue queue, Buffer input, Norm norm, Matrix added, const uint32_t *types, Buffer output,
               int rows) {
    launch(queue, grid_over(output, rows), norm_kernel, input, norm, added, types, output);
}

void gather_rows(Queue queue, Buffer input, const uint32_t *wanted, Buffer output, int rows) {
    launch(queue, grid_over(output, rows), gather_kernel, input, wanted, output);
}

void import_rows(Queue queue, const float *values, Buffer output, int rows) {
    launch(queue, grid_over(output, rows), import_kernel, values, output);
}

void export_rows(Queue queue, Buffer input, float *values, int rows) {
    Grid grid = grid_over(input, rows);
    grid.shared_bytes = grid.threads * sizeof(Piece);
    launch(queue, grid, export_kernel, input, values);
}

void upload_words(cudaStream_t stream, const uint4 *from, uint4 *to, int count) {
    enum { THREADS = 128 };
    launch({stream, false}, {dim3(divide_up(count, THREADS)), THREADS}, upload_kernel, from, to, count);
}
