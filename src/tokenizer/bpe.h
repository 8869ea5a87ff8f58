/* Byte-pair encoding of one word. Private to tokenizer/.
 *
 * A long word is merged a window of symbols at a time, so that time is linear and memory constant. That is
 * exact, because a list of tokens is the encoding of its text if and only if each two neighbours are the
 * encoding of theirs. A window starts at one of the last tokens of the window before. If that token comes out
 * first again, every two neighbours have been seen side by side. If not, the window was too narrow. */
#ifndef LY_TOKENIZER_BPE_H
#define LY_TOKENIZER_BPE_H

#include "tokenizer/image.h"

typedef struct ly_symbol {
    uint32_t id;
    uint32_t first_id; /* Before any merge. */
    uint32_t start;    /* In the word. */
    uint32_t previous;
    uint32_t next;
    uint64_t merge; /* With the next symbol. */
} ly_symbol;

/* How far the characters of a word have become symbols. */
typedef struct ly_bpe_word {
    ly_span text;
    size_t read_bytes;
    size_t symbol_bytes;  /* Symbols are laid end to end, and the last one stops here. */
    size_t unknown_bytes; /* Read, and waiting in case more unknown characters follow. */
} ly_bpe_word;

/* Working memory that serves word after word. Start from {0}. */
typedef struct ly_bpe {
    size_t window; /* In symbols; 0 merges each word whole. */
    ly_bpe_word word;

    /* After a step, the word's next tokens are symbols[0] and each `next` from there that is below this. */
    size_t settled;
    bool has_more;
    bool is_too_narrow; /* The tokens given so far may be wrong. Start again with a wider window. */

    ly_symbol *symbols;
    size_t count;
    uint64_t *queue;
    size_t queued;
    size_t capacity; /* In symbols. */
} ly_bpe;

/* Takes a word that is not empty. Then call ly_bpe_step while `has_more`. */
void ly_bpe_begin(ly_bpe *bpe, ly_span word);

/* Merges one window. A character that nothing can stand for fails with LAYAC_ERROR_REQUEST, where the
 * reference would drop it in silence. */
layac_status ly_bpe_step(const ly_tokenizer *tokenizer, ly_bpe *bpe);

void ly_bpe_free(ly_bpe *bpe);

#endif
