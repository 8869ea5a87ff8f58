/* Trying one integer kernel against another, on a small product that stays in the cache. */
#include "backend/cpu/contest.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/span.h"

/* The rows end in a part of a tile, whatever its size. */
enum { ROWS = 75, ROOM_ROWS = 96, CHUNKS = 8, DEPTH = CHUNKS * LY_CHUNK_BYTES, TIMINGS = 10 };

typedef struct product {
    char panel[DEPTH * LY_BLOCK_COLUMNS];
    char input[ROOM_ROWS * DEPTH];
    int32_t sums[2][ROOM_ROWS][LY_BLOCK_COLUMNS];
} product;

/* Returns the least time that it took. */
static double multiply(const ly_gemm *gemm, product *work, int32_t sums[][LY_BLOCK_COLUMNS]) {
    for (size_t row = 0; row < ROWS; row++) {
        char *tile = work->input + row / gemm->tile_rows * gemm->tile_rows * DEPTH;
        for (size_t i = 0; i < DEPTH; i += sizeof(uint64_t)) {
            const uint64_t values = ly_hash_word(row * DEPTH + i);
            const size_t line = i / LY_CHUNK_BYTES * gemm->tile_rows + row % gemm->tile_rows;
            memcpy(tile + line * LY_CHUNK_BYTES + i % LY_CHUNK_BYTES, &values, sizeof values);
        }
    }
    double least_ms = INFINITY;
    for (size_t timing = 0; timing < TIMINGS; timing++) {
        const double start_ms = ly_clock_ms();
        ly_gemm_begin(gemm);
        for (size_t row = 0; row < ROWS; row += gemm->tile_rows) {
            gemm->multiply(&(ly_tile){.input = work->input + row * DEPTH,
                                      .panel = work->panel,
                                      .chunks = CHUNKS,
                                      .rows = ly_min(gemm->tile_rows, ROWS - row),
                                      .sums = sums[row]});
        }
        ly_gemm_end(gemm);
        least_ms = fmin(least_ms, ly_clock_ms() - start_ms);
    }
    return least_ms;
}

ly_contest ly_contest_hold(const ly_gemm *holder, const ly_gemm *challenger) {
    product *work = aligned_alloc(LY_CHUNK_BYTES, sizeof *work);
    if (!work) {
        return (ly_contest){0};
    }
    memset(work, 0, sizeof *work);
    for (size_t i = 0; i < sizeof work->panel; i += sizeof(uint64_t)) {
        const uint64_t weights = ly_hash_word(~i);
        memcpy(work->panel + i, &weights, sizeof weights);
    }
    const double holder_ms = multiply(holder, work, work->sums[0]);
    const double challenger_ms = multiply(challenger, work, work->sums[1]);
    const ly_contest result = {.equal = memcmp(work->sums[0], work->sums[1], ROWS * sizeof **work->sums) == 0,
                               .faster = challenger_ms < holder_ms};
    free(work);
    return result;
}
