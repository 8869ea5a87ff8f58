/* Laying rows end to end. */
#include "model/row.h"

#include "base/error.h"

#define BUFFERS_OF(batcher)                                                                                  \
    {                                                                                                        \
        &(batcher)->ids, &(batcher)->offsets, &(batcher)->types, &(batcher)->wanted, &(batcher)->positions,  \
            &(batcher)->spans                                                                                \
    }

static void append_words(ly_buffer *buffer, const uint32_t *words, size_t count) {
    ly_buffer_append(buffer, words, count * sizeof *words);
}

static void append_word(ly_buffer *buffer, size_t value) {
    uint32_t word = (uint32_t)value;
    append_words(buffer, &word, 1);
}

static void add_layout(ly_batcher *batcher, const ly_row *row) {
    size_t opening = row->pieces[LY_ROW_OPENING].count;
    size_t rest = ly_row_length(row) - opening;
    append_words(&batcher->positions, row->positions, opening);
    append_words(&batcher->spans, row->spans, opening);
    uint32_t *positions = ly_buffer_extend(&batcher->positions, rest * sizeof *positions);
    uint32_t *spans = ly_buffer_extend(&batcher->spans, rest * sizeof *spans);
    for (size_t i = 0; positions && spans && i < rest; i++) {
        positions[i] = row->positions[opening - 1] + 1 + (uint32_t)i;
        spans[i] = 0;
    }
}

void ly_batcher_add(ly_batcher *batcher, const ly_row *row) {
    size_t start = ly_tokens_in(&batcher->ids).count;
    append_word(&batcher->offsets, start);
    append_word(&batcher->types, row->type);
    for (size_t i = 0; i < LY_ROW_PIECES; i++) {
        append_words(&batcher->ids, row->pieces[i].ids, row->pieces[i].count);
    }
    for (size_t i = 0; i < row->wanted_count; i++) {
        append_word(&batcher->wanted, start + row->wanted[i]);
    }
    if (row->positions) {
        add_layout(batcher, row);
    }
}

layac_status ly_batcher_finish(ly_batcher *batcher, ly_batch *batch) {
    ly_tokens tokens = ly_tokens_in(&batcher->ids);
    append_word(&batcher->offsets, tokens.count);
    const ly_buffer *buffers[] = BUFFERS_OF(batcher);
    for (size_t i = 0; i < sizeof buffers / sizeof(void *); i++) {
        LY_TRY(ly_buffer_status(buffers[i]));
    }
    bool parallel = batcher->positions.bytes > 0;
    *batch = (ly_batch){
        .sequence_count = batcher->types.bytes / sizeof(uint32_t),
        .token_count = tokens.count,
        .wanted_count = batcher->wanted.bytes / sizeof(uint32_t),
        .ids = tokens.ids,
        .offsets = (const uint32_t *)batcher->offsets.data,
        .types = (const uint32_t *)batcher->types.data,
        .wanted = (const uint32_t *)batcher->wanted.data,
        .positions = parallel ? (const uint32_t *)batcher->positions.data : NULL,
        .spans = parallel ? (const uint32_t *)batcher->spans.data : NULL,
    };
    return LAYAC_OK;
}

void ly_batcher_clear(ly_batcher *batcher) {
    ly_buffer *buffers[] = BUFFERS_OF(batcher);
    for (size_t i = 0; i < sizeof buffers / sizeof(void *); i++) {
        ly_buffer_reset(buffers[i]);
    }
}

void ly_batcher_free(ly_batcher *batcher) {
    ly_buffer *buffers[] = BUFFERS_OF(batcher);
    for (size_t i = 0; i < sizeof buffers / sizeof(void *); i++) {
        ly_buffer_free(buffers[i]);
    }
}
