/* int8 products with Intel's AMX: Sapphire Rapids and later. The weights are those of avx512vnni.c, and so
 * are the sums, to the bit.
 *
 * A register is 16 rows of 64 bytes. Registers 0 to 3 are the sums of 32 rows by 32 columns, 4 and 5 are a
 * chunk of the input, and 6 and 7 a chunk of the panel. */
#include "backend/cpu/kernels/avx512/vector.h"

#include "backend/cpu/kernels/generic/tile.h"

enum { REGISTER_ROWS = 16, ROWS = 32, VECTORS = 2, WORD_ROW_BYTES = VECTORS * VECTOR_BYTES };

static const _Alignas(64) struct {
    uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} SHAPES = {
    .palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

/* For each task, since other code on the thread may use other shapes in between. */
static void begin(void) {
    _tile_loadconfig(&SHAPES);
}

static void end(void) {
    _tile_release();
}

INLINE void multiply_registers(const ly_tile *tile, bool both_halves) {
    const size_t sums_stride = LY_BLOCK_COLUMNS * sizeof(int32_t);
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (size_t chunk = 0; chunk < tile->chunks; chunk++) {
        const char *input = tile->input + chunk * ROWS * LY_CHUNK_BYTES;
        const char *panel = tile->panel + chunk * CHUNK_WORDS * WORD_ROW_BYTES;
        fetch_upcoming(tile, chunk);
        _tile_loadd(4, input, LY_CHUNK_BYTES);
        _tile_loadd(6, panel, WORD_ROW_BYTES);
        _tile_dpbsud(0, 4, 6);
        _tile_loadd(7, panel + VECTOR_BYTES, WORD_ROW_BYTES);
        _tile_dpbsud(1, 4, 7);
        if (both_halves) {
            _tile_loadd(5, input + (size_t)REGISTER_ROWS * LY_CHUNK_BYTES, LY_CHUNK_BYTES);
            _tile_dpbsud(2, 5, 6);
            _tile_dpbsud(3, 5, 7);
        }
    }
    _tile_stored(0, sums_at(tile, 0, 0), sums_stride);
    _tile_stored(1, sums_at(tile, 0, 1), sums_stride);
    if (both_halves) {
        _tile_stored(2, sums_at(tile, REGISTER_ROWS, 0), sums_stride);
        _tile_stored(3, sums_at(tile, REGISTER_ROWS, 1), sums_stride);
    }
}

static void multiply(const ly_tile *tile) {
    if (tile->rows > REGISTER_ROWS) {
        multiply_registers(tile, true);
    } else {
        multiply_registers(tile, false);
    }
}

static size_t peak(size_t rounds) {
    begin();
    for (size_t round = 0; round < rounds; round += 4) { /* One is as long as four of VNNI's rounds. */
        _tile_dpbsud(0, 4, 6);
        _tile_dpbsud(1, 4, 7);
        _tile_dpbsud(2, 5, 6);
        _tile_dpbsud(3, 5, 7);
    }
    end();
    return ly_ceil_div(rounds, 4) * ROWS * VECTORS * LANES * LY_CHUNK_BYTES * 2;
}

void ly_kernels_fill_amx(ly_kernels *kernels) {
    kernels->int8.tile_rows = ROWS;
    kernels->int8.begin = begin;
    kernels->int8.multiply = multiply;
    kernels->int8.end = end;
    kernels->int8.peak = peak;
}
