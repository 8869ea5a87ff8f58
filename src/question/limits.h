/* The limits on a request. Each is checked before the model reads anything. docs/requests.md states them. */
#ifndef LY_QUESTION_LIMITS_H
#define LY_QUESTION_LIMITS_H

#include "json/json.h"

enum {
    LY_REQUEST_BYTES_MOST = 256 << 20,
    LY_REQUEST_DEPTH_MOST = LY_JSON_DEPTH_MOST,
    LY_STATES_MOST = 1000000,
    LY_STATE_TOKENS_MOST = 131072, /* Of a state that is not cut: about 100,000 words. */
    LY_QUESTIONS_MOST = 65536,
    LY_OPTIONS_MOST = 65536,         /* Of one question. A single row holds far fewer. */
    LY_SCORED_QUESTIONS_MOST = 1024, /* In many_options.scores. */
    LY_ORDERS_MOST = 64,             /* Of stability. */
    /* States multiply questions, so a small request can ask for a huge response. This bounds an estimate. */
    LY_RESPONSE_BYTES_MOST = 1 << 30,
    LY_WARNINGS_MOST = 100 /* One more then says that the rest are left out. */
};

#endif
