/* A request in one of the three protocols, translated for the library, and its response translated back.
 * The protocols hold no decision logic: they choose defaults, apply limits and rename. */
#ifndef SERVER_EXCHANGE_H
#define SERVER_EXCHANGE_H

#include "base/error.h"
#include "server/models.h"
#include "json/json.h"

typedef enum server_dialect { SERVER_BY_NAME, SERVER_LAYA, SERVER_JEV, SERVER_OPENAI } server_dialect;

/* Set the first members and zero the rest. */
typedef struct server_exchange {
    server_dialect dialect; /* SERVER_BY_NAME gives way to what the request's "model" says. */
    bool batch;
    bool strict;           /* Leave out of the response whatever Jev does not send. */
    double min_confidence; /* For a request that has none; 0 for no threshold. */
    int token_budget;      /* As in server_settings; 0 for the usual. */
    int tournament_group;
    const server_version *version;

    ly_arena arena;
    const ly_json *sent;      /* The body. */
    const ly_json *body;      /* The same, in the shape of /v1/systemone. */
    const ly_json *questions; /* Those of the body, or else the taught ones. May be NULL. */
    const ly_json *states;
    size_t state_count;
    const char *model;  /* The name that the request pins, or NULL. */
    const char *notice; /* For the response's warnings, or NULL. */
    ly_buffer request;  /* For the library. */
} server_exchange;

#define server_refuse_as(code, ...) ly_fail_as(LAYAC_ERROR_REQUEST, code, __VA_ARGS__)
#define server_refuse(...) server_refuse_as("invalid_request", __VA_ARGS__)

/* Fills `request` from `sent`. */
layac_status server_exchange_read(server_exchange *exchange);

/* After that, one of these two. A route is a JSON object. */
layac_status server_exchange_create_job(const server_exchange *exchange, void *user, layac_job **job);
layac_status server_exchange_route(server_exchange *exchange, ly_buffer *out);

/* The library's response as a tree, in which a choice that was narrowed gives its other options 0. */
layac_status server_exchange_parse(server_exchange *exchange, const char *response, const ly_json **tree);

/* What the client calls the question that has this id in the library's response. */
const char *server_exchange_question_name(const server_exchange *exchange, ly_span id);

/* `job` gives the warnings, and may be NULL. */
void server_exchange_write(const server_exchange *exchange, const ly_json *response, const layac_job *job,
                           ly_buffer *out);

void server_exchange_free(server_exchange *exchange);

/* ---- Shared by the protocols ---- */

/* Jev's confidence in a choice or a score, from its rounded probabilities. */
double server_jev_confidence(const ly_json *answer);

/* "x_model_version", and "x_warnings" if there are any. */
void server_put_remarks(const server_exchange *exchange, const layac_job *job, ly_buffer *out);

/* OpenAI's Decisions: sets `body` from `sent`, and writes the response. */
layac_status server_decisions_read(server_exchange *exchange);
void server_decisions_write(const server_exchange *exchange, const ly_json *response, const layac_job *job,
                            ly_buffer *out);

/* The body of /v1/models, for both SDKs. */
void server_listing_write(const server_version *version, ly_buffer *out);

#endif
