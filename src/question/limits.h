/* The limits on a request. Each is checked before the model reads anything. docs/requests.md states them. */
#ifndef LY_QUESTION_LIMITS_H
#define LY_QUESTION_LIMITS_H

#include "json/json.h"

enum {
    LY_REQUEST_BYTES_MAX = 256 << 20,
    LY_REQUEST_DEPTH_MAX = LY_JSON_DEPTH_MAX,
    LY_STATES_MAX = 1000000,
    LY_STATE_TOKENS_MAX = 131072, /* Of a state that is not cut: about 100,000 words. */
    LY_QUESTIONS_MAX = 65536,
    LY_OPTIONS_MAX = 65536,         /* Of one question. A single row holds far fewer. */
    LY_SCORED_QUESTIONS_MAX = 1024, /* In many_options.scores. */
    LY_ORDERS_MAX = 64,             /* Of stability. */
    /* States multiply questions, so a small request can ask for a huge response. This bounds an estimate. */
    LY_RESPONSE_BYTES_MAX = 1 << 30,
    LY_WARNINGS_MAX = 100 /* One more then says that the rest are left out. */
};

#endif
