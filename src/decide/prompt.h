/* The tokens that a decision model reads: a question's prefix, then as much of a state as there is room for.
 *
 *     [CLS] type question: instructions [SEP] [MASK] option [MASK] option ... [SEP] state [SEP]
 *
 * Each half is tokenized once, and any prefix joins any body of the same model. */
#ifndef LY_DECIDE_PROMPT_H
#define LY_DECIDE_PROMPT_H

#include "model/row.h"
#include "question/request.h"

/* Fills in the checkpoint's values, and refuses an embedder, or a max_len beyond the positions. */
layac_status ly_budget_resolve(const layac_model *model, ly_budget *budget);

typedef struct ly_prefix {
    const ly_question *question;
    ly_row row;  /* With an empty body. Its wanted tokens are CLS, then the marker of each slot. */
    size_t room; /* For the body. */

    /* What the budgets cost. */
    size_t instruction_tokens_dropped;
    size_t options_cut;       /* How many lost tokens, */
    size_t first_option_cut;  /* and the first that did. */
    size_t option_cap;        /* The tokens left to each option when they share head_max_len; else 0. */
    size_t distinct_options;  /* How many the model can tell apart, */
    size_t twins[2];          /* and two that it cannot. */
    const size_t *first_twin; /* For each slot, the first that reads the same. NULL if all differ. */
} ly_prefix;

/* The prefix lives in the arena, and borrows the model and the question. The budget is resolved. If a marker
 * would lie past max_len, it fails with LAYAC_ERROR_REQUEST and the code "max_tokens_exceeded". */
layac_status ly_prefix_build(ly_arena *arena, layac_model *model, const ly_question *question,
                             ly_budget budget, ly_prefix *prefix);

/* The worst case of rows that each show up to `*slots` of a question's options. The prefix has no row; its
 * room is the least of theirs, and its twins read the same even with a row to themselves. With `keep_apart`,
 * it lowers `*slots` until sharing head_max_len makes no more twins. Rows with no room are refused. */
layac_status ly_prefix_survey(ly_arena *arena, layac_model *model, const ly_question *question,
                              ly_budget budget, bool keep_apart, size_t *slots, ly_prefix *prefix);

/* Warns of what the model will not see of the question. */
void ly_prefix_warn(const ly_prefix *prefix, ly_warnings *warnings);

typedef struct ly_body {
    ly_tokens tokens;
    bool keep_end;  /* A list is a conversation, whose newest turns matter most. */
    size_t omitted; /* Tokens past the end that is not kept, which no row could hold. */
} ly_body;

static inline size_t ly_body_length(const ly_body *body) {
    return body->tokens.count + body->omitted;
}

/* As ly_tokenizer_encode, but the mask string reads as a space, so that no text can pose as a marker. */
layac_status ly_prompt_encode(const layac_model *model, ly_span text, ly_buffer *ids, ly_buffer *starts);

/* The same as ly_tokenizer_encode_part. */
layac_status ly_prompt_encode_part(const layac_model *model, ly_span text, size_t most, bool keep_end,
                                   ly_buffer *ids, size_t *total);

/* How many of the body's tokens find no room after the prefix. */
static inline size_t ly_prompt_dropped(const ly_prefix *prefix, const ly_body *body) {
    return ly_body_length(body) - ly_min(body->tokens.count, prefix->room);
}

ly_row ly_prompt_row(const ly_prefix *prefix, const ly_body *body);

#endif
