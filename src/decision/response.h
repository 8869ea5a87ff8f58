/* Writing the parts of a response, with upstream's members, order and rounding.
 *
 * Each function writes members into an object that the caller opens and closes, and may add its own to. */
#ifndef LY_DECISION_RESPONSE_H
#define LY_DECISION_RESPONSE_H

#include "decision/answer.h"

/* The "model" of every response, whatever the checkpoint. */
#define LY_RESPONSE_MODEL "laya-rl-agent"

/* A probability as a response gives it. */
double ly_response_round(double number);

/* From "type" to "action". */
void ly_response_put_answer(ly_buffer *out, const ly_answer *answer);

bool ly_response_abstains(const ly_answer *answer, const ly_thresholds *thresholds);

/* "abstention" and its companions, if thresholds are set. They follow the answer's other members. */
void ly_response_put_abstention(ly_buffer *out, const ly_answer *answer, const ly_thresholds *thresholds);

/* An item of "rows": "question", "ids", "markers" and "logits". */
void ly_response_put_row(ly_buffer *out, const ly_question *question, const ly_row *row, const float *logits);

/* What one state's rows cost, and lost. Start from {0}. */
typedef struct ly_usage {
    size_t input_tokens;
    size_t embedder_tokens;
    size_t windows; /* 0 unless scanning was asked for. */
    size_t state_tokens;
    size_t state_tokens_dropped;
    ly_buffer truncated; /* The items of "truncated_questions". */
    ly_buffer options;   /* The members of "options". */
} ly_usage;

/* Counts what a question lost: `dropped` tokens of the state, and the options that its prefix collapsed. */
void ly_usage_add(ly_usage *usage, const ly_prefix *prefix, size_t dropped);

/* Makes it ready for the next state, keeping its memory. */
void ly_usage_clear(ly_usage *usage);

void ly_usage_free(ly_usage *usage);

/* "input_tokens" and "output_tokens". */
void ly_response_put_token_counts(ly_buffer *out, size_t input_tokens);

/* All of "usage". With no rows, it is only the token counts. */
void ly_response_put_usage(ly_buffer *out, const ly_usage *usage);

/* Writes `"key": [items]` or `"key": {items}`, from JSON that was gathered aside. */
void ly_response_put_gathered(ly_buffer *out, const char *key, char bracket, const ly_buffer *items);

#endif
