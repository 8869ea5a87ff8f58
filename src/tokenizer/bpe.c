/* Byte-pair encoding. The symbols are a linked list; a heap yields the merge of lowest rank, leftmost first.
 */
#include "tokenizer/bpe.h"

#include <stdlib.h>

#include "base/error.h"
#include "unicode/character.h"

#define NO_MERGE UINT64_MAX
#define NO_SYMBOL UINT32_MAX

enum { CHARACTER_SYMBOLS_MAX = 5 }; /* Four bytes that fall back, and an unknown character that waited. */

void ly_bpe_free(ly_bpe *bpe) {
    free(bpe->symbols);
    free(bpe->queue);
    *bpe = (ly_bpe){0};
}

/* The queue starts with under one entry a symbol, and each merge takes one out and puts at most two in. */
static layac_status reserve(ly_bpe *bpe, size_t symbols) {
    if (symbols <= bpe->capacity) {
        return LAYAC_OK;
    }
    size_t capacity = ly_max(symbols, ly_max(2 * bpe->capacity, 32));
    free(bpe->symbols);
    free(bpe->queue);
    bpe->symbols = calloc(capacity, sizeof *bpe->symbols);
    bpe->queue = calloc(capacity, 2 * sizeof *bpe->queue);
    bpe->capacity = bpe->symbols && bpe->queue ? capacity : 0;
    return bpe->capacity > 0 ? LAYAC_OK : ly_fail_memory();
}

/* ---- A word's first symbols ---- */

static void place_symbol(ly_bpe *bpe, uint32_t id, size_t start) {
    uint32_t index = (uint32_t)bpe->count++;
    bpe->symbols[index] = (ly_symbol){id, id, (uint32_t)start, index - 1, index + 1, NO_MERGE};
}

static void add_symbol(ly_bpe *bpe, uint32_t id, size_t bytes) {
    place_symbol(bpe, id, bpe->word.symbol_bytes);
    bpe->word.symbol_bytes += bytes;
}

static bool add_fallback(const ly_image_header *header, ly_span character, ly_bpe *bpe) {
    for (size_t i = 0; i < character.bytes; i++) {
        if (header->fallback_ids[(uint8_t)character.data[i]] >= header->model_token_count) {
            return false;
        }
    }
    for (size_t i = 0; i < character.bytes; i++) {
        add_symbol(bpe, header->fallback_ids[(uint8_t)character.data[i]], 1);
    }
    return true;
}

static void add_unknown(const ly_image_header *header, ly_bpe *bpe) {
    if (bpe->word.unknown_bytes > 0) {
        add_symbol(bpe, header->unknown_id, bpe->word.unknown_bytes);
        bpe->word.unknown_bytes = 0;
    }
}

/* Reads until there are `wanted` symbols, or up to CHARACTER_SYMBOLS_MAX more. An unknown character waits in
 * case more follow. As in the reference, bytes that fall back overtake it. */
static layac_status add_characters(const ly_tokenizer *tokenizer, ly_bpe *bpe, size_t wanted) {
    const ly_image_header *header = tokenizer->header;
    ly_bpe_word *word = &bpe->word;
    while (word->read_bytes < word->text.bytes && bpe->count < wanted) {
        size_t start = word->read_bytes;
        uint32_t point = ly_character_next(word->text, &word->read_bytes);
        ly_span character = {word->text.data + start, word->read_bytes - start};
        uint32_t id =
            point < LY_DIRECT_POINTS ? header->direct_ids[point] : ly_image_model_id(tokenizer, character);
        bool known = id < header->model_token_count;
        if (!known && add_fallback(header, character, bpe)) {
            continue;
        }
        if (known || !header->fuse_unknown) {
            add_unknown(header, bpe);
        }
        if (known) {
            add_symbol(bpe, id, character.bytes);
        } else if (header->unknown_id < header->model_token_count) {
            word->unknown_bytes += character.bytes;
        } else {
            return ly_fail(LAYAC_ERROR_REQUEST, "the tokenizer has no token for U+%04X, and no unk_token",
                           point);
        }
    }
    bpe->has_more = word->read_bytes < word->text.bytes;
    if (!bpe->has_more) {
        add_unknown(header, bpe);
    }
    return LAYAC_OK;
}

/* ---- The queue: rank << 32 | left symbol. Entries that went stale are skipped when they come up. ---- */

static void push(ly_bpe *bpe, uint64_t entry) {
    size_t at = bpe->queued++;
    for (; at > 0 && bpe->queue[(at - 1) / 2] > entry; at = (at - 1) / 2) {
        bpe->queue[at] = bpe->queue[(at - 1) / 2];
    }
    bpe->queue[at] = entry;
}

static uint64_t pop(ly_bpe *bpe) {
    uint64_t *queue = bpe->queue;
    uint64_t least = queue[0];
    size_t count = --bpe->queued;
    uint64_t moved = queue[count];
    size_t at = 0;
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        child += queue[child + 1] < queue[child]; /* At worst it reads `moved`, which ends the loop. */
        if (moved <= queue[child]) {
            break;
        }
        queue[at] = queue[child];
        at = child;
    }
    queue[at] = moved;
    return least;
}

/* ---- Merging ---- */

static uint32_t merged_id(uint64_t merge) {
    return merge >> LY_ID_BITS & LY_NO_ID;
}

static uint64_t queue_entry(uint64_t merge, uint32_t left) {
    return merge >> 2 * LY_ID_BITS << 32 | left;
}

static uint64_t find_merge(const ly_tokenizer *tokenizer, uint32_t left, uint32_t right) {
    const ly_image_header *header = tokenizer->header;
    const uint32_t *bucket = tokenizer->buckets + ly_image_bucket(header, left, right);
    for (size_t i = bucket[0], end = ly_min(bucket[1], header->merge_count); i < end; i++) {
        uint64_t merge = tokenizer->merges[i];
        if ((merge & LY_NO_ID) == right && merged_id(merge) < header->model_token_count) {
            return merge;
        }
    }
    return NO_MERGE;
}

/* Looks up the merge of a symbol with the next, and queues it. */
static void offer(const ly_tokenizer *tokenizer, ly_bpe *bpe, uint32_t index) {
    ly_symbol *left = &bpe->symbols[index];
    left->merge =
        left->next < bpe->count ? find_merge(tokenizer, left->id, bpe->symbols[left->next].id) : NO_MERGE;
    if (left->merge != NO_MERGE) {
        push(bpe, queue_entry(left->merge, index));
    }
}

static void merge_all(const ly_tokenizer *tokenizer, ly_bpe *bpe) {
    ly_symbol *symbols = bpe->symbols;
    for (uint32_t index = 0; index + 1 < bpe->count; index++) {
        offer(tokenizer, bpe, index);
    }
    while (bpe->queued > 0) {
        uint64_t entry = pop(bpe);
        uint32_t index = (uint32_t)entry;
        ly_symbol *left = &symbols[index];
        if (left->merge == NO_MERGE || queue_entry(left->merge, index) != entry) {
            continue;
        }
        ly_symbol *right = &symbols[left->next];
        right->merge = NO_MERGE;
        left->id = merged_id(left->merge);
        left->next = right->next;
        if (left->next < bpe->count) {
            symbols[left->next].previous = index;
        }
        offer(tokenizer, bpe, index);
        if (left->previous != NO_SYMBOL) {
            offer(tokenizer, bpe, left->previous);
        }
    }
}

/* ---- Windows ---- */

void ly_bpe_begin(ly_bpe *bpe, ly_span word) {
    bpe->word = (ly_bpe_word){.text = word};
    bpe->count = 0;
    bpe->settled = 0;
    bpe->has_more = true;
    bpe->is_too_narrow = false;
}

/* Takes the tokens that were not settled apart again, at the start of the window. */
static void carry_over(ly_bpe *bpe) {
    size_t end = bpe->count;
    bpe->count = 0;
    for (size_t i = bpe->settled; i < end; i++) {
        place_symbol(bpe, bpe->symbols[i].first_id, bpe->symbols[i].start);
    }
}

/* The last eighth of a window is merged again, with what follows it. */
static size_t find_unsettled(const ly_bpe *bpe) {
    size_t index = 0;
    while (bpe->symbols[index].next <= bpe->window - bpe->window / 8) {
        index = bpe->symbols[index].next;
    }
    return index;
}

layac_status ly_bpe_step(const ly_tokenizer *tokenizer, ly_bpe *bpe) {
    size_t bytes = bpe->word.text.bytes;
    if (bytes >= NO_SYMBOL) {
        return ly_fail(LAYAC_ERROR_REQUEST, "a word of 4 GiB or more cannot be tokenized");
    }
    size_t wanted = bpe->window > 0 ? ly_min(bpe->window, bytes) : bytes;
    LY_TRY(reserve(bpe, wanted + CHARACTER_SYMBOLS_MAX));
    uint32_t expected_id = bpe->settled > 0 ? bpe->symbols[bpe->settled].id : LY_NO_ID;
    carry_over(bpe);
    LY_TRY(add_characters(tokenizer, bpe, wanted));
    merge_all(tokenizer, bpe);
    bpe->settled = bpe->has_more ? find_unsettled(bpe) : bpe->count;
    bpe->is_too_narrow = bpe->settled == 0 || (expected_id != LY_NO_ID && bpe->symbols[0].id != expected_id);
    return LAYAC_OK;
}
