/* A checked question, with the text that the model reads. It belongs to no model.
 *
 * It is a plain value: to ask about some of the options, or in another order, copy it and point `options`
 * or `order` elsewhere. */
#ifndef LY_QUESTION_QUESTION_H
#define LY_QUESTION_QUESTION_H

#include "model/model.h"
#include "question/wording.h"

typedef struct ly_option {
    ly_json label; /* A choice's label, with its JSON type; a score's level, as a string. */
    ly_span key;   /* Its name among the probabilities. */
    ly_span text;  /* What the model reads. */
} ly_option;

typedef struct ly_question {
    ly_span id;
    ly_question_type type;
    ly_span instructions;
    const ly_option *options; /* Of a noul: false, then true. */
    size_t option_count;
    const uint32_t *order; /* The option that each slot of the row shows. NULL: their own order. */
} ly_question;

/* Reads one member of "questions". The question points into the member and the arena. A refusal starts
 * with the JSON path of the fault. */
layac_status ly_question_read(ly_arena *arena, const ly_json_member *member, ly_warnings *warnings,
                              ly_question *question);

/* Puts the question's path before that of a refusal. Returns `status`. */
layac_status ly_fail_in_question(layac_status status, const ly_question *question);

/* The question with only these options, in this order. It lives in the arena. */
layac_status ly_question_narrow(ly_arena *arena, const ly_question *whole, const size_t *kept, size_t count,
                                const ly_question **question);

/* Among the levels 1, 2 and 3, a gold answer of "1" is the first level, and never an index. */
bool ly_question_has_number_as_level(const ly_question *question);

static inline size_t ly_question_option_in(const ly_question *question, size_t slot) {
    return question->order ? question->order[slot] : slot;
}

static inline size_t ly_question_bucket(const ly_question *question) {
    return ly_bucket_of(question->type, question->option_count);
}

/* What a person calls an option. */
static inline ly_span ly_option_name(const ly_question *question, size_t option) {
    return question->type == LY_SCORE ? question->options[option].label.text : question->options[option].key;
}

/* LY_BUCKETS if no bucket has this name. */
size_t ly_bucket_named(ly_span name);

/* Appends a value as the model reads it: a string as it is, anything else as JSON. */
void ly_write_text(ly_buffer *out, const ly_json *value);

#endif
