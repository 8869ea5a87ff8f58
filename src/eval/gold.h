/* Gold answers as people write them. */
#ifndef LY_LEARN_GOLD_H
#define LY_LEARN_GOLD_H

#include "decision/question.h"

typedef struct ly_gold {
    size_t option;
    double level; /* Of a score. It may lie between two levels; `option` is then the nearer. */
    bool loose;   /* It differs from the option in case or in the space around it. */
} ly_gold;

/* A choice takes a label. A noul takes a boolean, yes, no, 1 or 0. A score takes a number from 0, or a string
 * that is a level's text or such a number. Anything else is refused, with the options in the message. */
layac_status ly_gold_read(const ly_question *question, const ly_json *value, ly_gold *gold);

/* See layac_eval_question. */
layac_status ly_gold_write_question(const char *name, const char *const *values, size_t count,
                                    ly_buffer *out);

#endif
