/* A request on its way to a service, and what the service made of it: what both protocols share. */
#ifndef LY_REMOTE_EXCHANGE_H
#define LY_REMOTE_EXCHANGE_H

#include "base/error.h"
#include "json/json.h"

typedef enum ly_remote_type { LY_REMOTE_CHOICE, LY_REMOTE_SCORE, LY_REMOTE_NOUL } ly_remote_type;

typedef struct ly_remote_option {
    ly_span key;                /* In "probabilities": a label as text, a level's index, "false" or "true". */
    ly_json label;              /* Of a choice, with its JSON type. */
    const ly_json *description; /* Or NULL. */
    double probability;
} ly_remote_option;

typedef struct ly_remote_question {
    ly_span id;
    const ly_json *body;
    ly_remote_type type;
    ly_remote_option *options;
    size_t option_count;
    size_t chosen;
} ly_remote_question;

/* Start from {0}, and free the arena. */
typedef struct ly_exchange {
    ly_arena arena;
    const ly_json *state;
    ly_remote_question *questions;
    size_t question_count;

    /* From the reply. Each of the three may be NULL, or of any type. */
    const ly_json *model;
    const ly_json *input_tokens;
    const ly_json *output_tokens;
    bool one_hot;
} ly_exchange;

#define ly_fail_reply(...) ly_fail_as(LAYAC_ERROR_NETWORK, "invalid_reply", __VA_ARGS__)

layac_status ly_exchange_read_request(ly_exchange *exchange, ly_span request);

/* Once a protocol has set every `chosen` and `probability`. */
void ly_exchange_write_response(const ly_exchange *exchange, ly_buffer *out);

/* A string as it is, and any other value as JSON. */
void ly_exchange_write_text(ly_buffer *out, const ly_json *value);

/* Sets `chosen` to the option whose key is `text`, or else the only one that differs from it in case. */
layac_status ly_exchange_choose(ly_remote_question *question, ly_span text);

/* The same for a JSON value: 7 names the option "7". */
layac_status ly_exchange_choose_value(ly_remote_question *question, const ly_json *value);

/* ---- The protocols. `model` may be NULL. ---- */

void ly_jev_write(const ly_exchange *exchange, const char *model, ly_buffer *out);
layac_status ly_jev_read(ly_exchange *exchange, const ly_json *reply);

/* The parts of a chat request that some services refuse, as bits. */
typedef enum ly_chat_extra { LY_CHAT_TEMPERATURE = 1, LY_CHAT_SCHEMA = 2 } ly_chat_extra;

void ly_chat_write(const ly_exchange *exchange, const char *model, unsigned left_out, ly_buffer *out);
layac_status ly_chat_read(ly_exchange *exchange, const ly_json *reply);

#endif
