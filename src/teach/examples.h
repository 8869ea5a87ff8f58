/* Labelled examples, checked and sorted by question. */
#ifndef LY_LEARN_TEACH_EXAMPLES_H
#define LY_LEARN_TEACH_EXAMPLES_H

#include "decision/request.h"

enum { LY_FOLDS = 5 };

typedef struct ly_example {
    uint64_t hash; /* Of its text. */
    size_t state;
    size_t gold;
    size_t fold; /* Each has its share of every option. Examples with the same text are in the same one. */
} ly_example;

/* One question's examples, in an order that looks random and does not depend on the input's. An example that
 * repeats both text and answer is there once, or it would vouch for itself. */
typedef struct ly_course {
    const ly_question *question;
    ly_example *examples;
    size_t count;
    size_t *counts; /* For each option. */
} ly_course;

/* Start from {0}. */
typedef struct ly_examples {
    ly_arena arena;
    ly_warnings notes;
    const ly_json *list;      /* "examples" */
    const ly_json *states;    /* One for each of those. */
    const ly_json *questions; /* An object with a member for each course. */
    ly_course *courses;
    const char *state_key; /* That which all states share, or "". */
    bool clean_mail;
    bool english;
} ly_examples;

/* See layac_teach. `lang` may be NULL. Free them also after a failure. */
layac_status ly_examples_read(ly_examples *examples, ly_span text, const char *lang);
void ly_examples_free(ly_examples *examples);

/* Where an example came from: its "source", or else its JSON path. */
ly_phrase ly_examples_source(const ly_examples *examples, size_t state);

#endif
