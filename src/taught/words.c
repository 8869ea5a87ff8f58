/* Splitting text into words, and hashing them. */
#include "taught/words.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "text/script.h"
#include "unicode/character.h"

/* From here on come symbols, emoji, and mostly scripts that put no space between words. */
enum { FIRST_LONE_CHARACTER = 0x2190 };

/* Words that start with the same few letters are mostly forms of one. */
enum { STEM_POINTS = 5 };

/* Up to so many features have one value. More share that length among them. */
enum { FULL_FEATURES = 16 };

static void put_point(ly_buffer *points, uint32_t point) {
    const uint32_t *all = (const uint32_t *)(const void *)points->data;
    if (point != ' ' || points->bytes == 0 || all[points->bytes / sizeof point - 1] != ' ') {
        ly_buffer_append(points, &point, sizeof point);
    }
}

static void put_text(ly_buffer *points, ly_span text) {
    for (size_t at = 0; at < text.bytes;) {
        const uint32_t point = ly_character_next(text, &at);
        const bool is_alone = point >= FIRST_LONE_CHARACTER && !ly_character_is_space(point);
        if (is_alone) {
            put_point(points, ' ');
        }
        put_point(points, is_alone || ly_character_of(point).word ? ly_letter_lower(point) : ' ');
        if (is_alone) {
            put_point(points, ' ');
        }
    }
    put_point(points, ' ');
}

/* NOLINTNEXTLINE(misc-no-recursion): the reader bounds the depth. */
static void put_values(ly_buffer *points, const ly_json *value) {
    if (value->type == LY_JSON_LIST || value->type == LY_JSON_OBJECT) {
        for (size_t i = 0; i < value->count; i++) {
            put_values(points, value->type == LY_JSON_LIST ? &value->items[i] : &value->members[i].value);
        }
    } else if (value->type == LY_JSON_STRING) {
        put_text(points, value->text);
    } else if (value->type != LY_JSON_NULL) {
        ly_buffer written = {0};
        ly_json_write(&written, value);
        put_text(points, ly_buffer_span(&written));
        points->failed |= written.failed;
        ly_buffer_free(&written);
    }
}

void ly_words_read(const ly_json *state, ly_buffer *points) {
    ly_buffer_truncate(points, 0);
    put_point(points, ' ');
    put_values(points, state);
}

static int by_value(const void *left, const void *right) {
    const uint32_t a = *(const uint32_t *)left;
    const uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

size_t ly_sort_distinct(uint32_t *values, size_t count) {
    if (count == 0) {
        return 0;
    }
    qsort(values, count, sizeof *values, by_value);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (values[i] != values[kept - 1]) {
            values[kept++] = values[i];
        }
    }
    return kept;
}

void ly_words_hash(const ly_buffer *points, ly_buffer *hashes) {
    const uint32_t *text = (const uint32_t *)(const void *)points->data;
    const size_t first = hashes->bytes / sizeof *text;
    uint64_t previous = 0;
    for (size_t start = 1, end = 1; end < points->bytes / sizeof *text; end++) {
        if (text[end] == ' ') {
            const uint64_t word = ly_hash(text + start, ly_min(end - start, STEM_POINTS) * sizeof *text, 0);
            const uint32_t both[] = {(uint32_t)word, (uint32_t)ly_hash_word(word + 3 * previous)};
            ly_buffer_append(hashes, both, sizeof both);
            previous = word;
            start = end + 1;
        }
    }
    const size_t count = hashes->bytes / sizeof *text - first;
    if (count > 0) {
        const size_t kept = ly_sort_distinct((uint32_t *)(void *)hashes->data + first, count);
        ly_buffer_truncate(hashes, (first + kept) * sizeof *text);
    }
    hashes->failed |= points->failed;
}

layac_status ly_vocabulary_find(const ly_vocabulary *vocabulary, const ly_json *state, ly_arena *arena,
                                ly_word_features *features) {
    *features = (ly_word_features){0};
    if (vocabulary->count == 0) {
        return LAYAC_OK;
    }
    ly_buffer points = {0};
    ly_buffer hashes = {0};
    ly_words_read(state, &points);
    ly_words_hash(&points, &hashes);
    const size_t count = hashes.bytes / sizeof(uint32_t);
    uint32_t *indices = ly_arena_alloc(arena, ly_min(count, vocabulary->count) + 1, sizeof *indices);
    for (size_t i = 0; indices && i < count; i++) {
        const uint32_t *found = bsearch(hashes.data + i * sizeof *found, vocabulary->hashes,
                                        vocabulary->count, sizeof *found, by_value);
        if (found) {
            indices[features->count++] = (uint32_t)(found - vocabulary->hashes);
        }
    }
    features->indices = indices;
    features->value = 1 / sqrtf((float)ly_max(features->count, FULL_FEATURES));
    const layac_status status = indices ? ly_buffer_status(&hashes) : ly_fail_memory();
    ly_buffer_free(&points);
    ly_buffer_free(&hashes);
    return status;
}
