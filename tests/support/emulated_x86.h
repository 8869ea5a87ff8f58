/* AVX-VNNI, AVX-512 and AMX for a processor that has only AVX2, which no emulator at hand offers. SIMDe
 * writes most instructions out, and this header adds those that it lacks. See LAYAC_EMULATE_X86. */
#ifndef LY_TESTS_EMULATED_X86_H
#define LY_TESTS_EMULATED_X86_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <stdlib.h>
#include <string.h>

#undef _mm512_madd_epi16 /* SIMDe 0.7.4 gives this alias four arguments. */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd
#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpwssd_avx_epi32 emulated_dpwssd
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, rounding) emulated_cvtps_ph(x)
#define __m512bh simde__m512bh

#define emulated_accumulate_narrow(sums, weights, inputs)                                                    \
    (vi) _mm512_add_epi16((__m512i)(sums), _mm512_maddubs_epi16((__m512i)(weights), (__m512i)(inputs)))

/* SIMDe has these two, but works a value at a time, which is too slow for the tests of whole models. */
static inline __m256i emulated_dpwssd(__m256i sums, __m256i a, __m256i b) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

static inline __m256i emulated_dpbusd(__m256i sums, __m256i unsigned_bytes, __m256i signed_bytes) {
    sums = emulated_dpwssd(sums, _mm256_srli_epi16(unsigned_bytes, 8), _mm256_srai_epi16(signed_bytes, 8));
    return emulated_dpwssd(sums, _mm256_srli_epi16(_mm256_slli_epi16(unsigned_bytes, 8), 8),
                           _mm256_srai_epi16(_mm256_slli_epi16(signed_bytes, 8), 8));
}

static inline simde__m512 emulated_cvtph_ps(__m256i halves) {
    float values[16];
    _mm256_storeu_ps(values, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)));
    _mm256_storeu_ps(values + 8, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)));
    return simde_mm512_loadu_ps(values);
}

static inline __m256i emulated_cvtps_ph(simde__m512 x) {
    float values[16];
    simde_mm512_storeu_ps(values, x);
    return _mm256_setr_m128i(_mm256_cvtps_ph(_mm256_loadu_ps(values), 0),
                             _mm256_cvtps_ph(_mm256_loadu_ps(values + 8), 0));
}

/* ---- AMX. Where the processor would fault, these abort. ---- */

typedef struct emulated_tile {
    size_t rows;
    size_t row_bytes;
    uint8_t bytes[16][64];
} emulated_tile;

static inline emulated_tile *emulated_tiles(void) {
    static _Thread_local emulated_tile tiles[8];
    return tiles;
}

static inline emulated_tile *emulated_tile_at(int index) {
    if (emulated_tiles()[index].rows == 0) {
        abort();
    }
    return &emulated_tiles()[index];
}

static inline void emulated_loadconfig(const void *config) {
    const uint8_t *bytes = config;
    for (size_t i = 0; i < 8; i++) {
        emulated_tiles()[i] = (emulated_tile){bytes[48 + i], bytes[16 + 2 * i] + 256U * bytes[17 + 2 * i]};
        if (bytes[0] != 1 || emulated_tiles()[i].rows > 16 || emulated_tiles()[i].row_bytes > 64) {
            abort();
        }
    }
}

static inline void emulated_loadd(emulated_tile *tile, const char *from, size_t stride) {
    for (size_t row = 0; row < tile->rows; row++) {
        memcpy(tile->bytes[row], from + row * stride, tile->row_bytes);
    }
}

static inline void emulated_stored(const emulated_tile *tile, char *to, size_t stride) {
    for (size_t row = 0; row < tile->rows; row++) {
        memcpy(to + row * stride, tile->bytes[row], tile->row_bytes);
    }
}

/* The first operand is signed, and the second unsigned. */
static inline void emulated_dpbsud(emulated_tile *sums, const emulated_tile *a, const emulated_tile *b) {
    if (sums->rows != a->rows || sums->row_bytes != b->row_bytes || a->row_bytes != 4 * b->rows) {
        abort();
    }
    for (size_t row = 0; row < sums->rows; row++) {
        for (size_t at = 0; at < sums->row_bytes; at += 4) {
            int32_t sum = 0;
            memcpy(&sum, &sums->bytes[row][at], sizeof sum);
            for (size_t i = 0; i < a->row_bytes; i++) {
                sum += (int8_t)a->bytes[row][i] * b->bytes[i / 4][at + i % 4];
            }
            memcpy(&sums->bytes[row][at], &sum, sizeof sum);
        }
    }
}

#undef _tile_zero
#undef _tile_loadd
#undef _tile_stored
#undef _tile_dpbsud
#define _tile_loadconfig emulated_loadconfig
#define _tile_release() memset(emulated_tiles(), 0, 8 * sizeof(emulated_tile))
#define _tile_zero(tile) memset(emulated_tile_at(tile)->bytes, 0, sizeof emulated_tiles()->bytes)
#define _tile_loadd(tile, from, stride) emulated_loadd(emulated_tile_at(tile), from, stride)
#define _tile_stored(tile, to, stride) emulated_stored(emulated_tile_at(tile), to, stride)
#define _tile_dpbsud(sums, a, b)                                                                             \
    emulated_dpbsud(emulated_tile_at(sums), emulated_tile_at(a), emulated_tile_at(b))

#endif
