/* A lesson: how one question was taught to be answered. */
#ifndef LY_STRATEGY_TAUGHT_LESSON_H
#define LY_STRATEGY_TAUGHT_LESSON_H

#include "decision/answer.h"
#include "taught/head.h"

/* Cheapest first. */
typedef enum ly_method {
    LY_METHOD_EMBEDDER,
    LY_METHOD_MODEL,
    LY_METHOD_CALIBRATED,
    LY_METHOD_BLEND,
    LY_METHODS
} ly_method;

const char *ly_method_name(ly_method method);

/* The opinions on an option. Each is a logit. */
enum { LY_OPINION_LINEAR, LY_OPINION_NEAR, LY_OPINION_MODEL, LY_OPINIONS };

/* Every method is a softmax of weighted opinions plus a bias. */
typedef struct ly_mix {
    float weights[LY_OPINIONS];
    float *biases; /* For each option, or NULL. */
} ly_mix;

/* Each opinion is [options]. One whose weight is 0 may be NULL. */
void ly_mix_apply(const ly_mix *mix, const float *const opinions[LY_OPINIONS], size_t options,
                  double *probabilities);

/* The decision model's opinion on each option of `question`, from an answer that may cover only some. */
void ly_opinion_of_answer(const ly_question *question, const ly_answer *answer, float *opinion);

typedef struct ly_lesson {
    ly_question question;
    ly_method method;
    ly_mix mix;
    ly_head head; /* Its width is 0 if there is none. Every method uses it to spot unfamiliar text. */
    float least_familiarity;
    double max_error; /* 0: there is no threshold. */
    double threshold;
    bool unreachable; /* No threshold meets max_error. */
} ly_lesson;

/* Replaces an answer with the lesson's, which lives in the arena. `answer` comes in as the decision model's
 * unless the method is LY_METHOD_EMBEDDER. `gist` is needed if the lesson has a head. */
layac_status ly_lesson_answer(const ly_lesson *lesson, const ly_question *asked, const float *gist,
                              ly_arena *arena, ly_answer *answer);

#endif
