/* One HTTP request, from its body to its reply. It stays on its connection's thread. */
#ifndef SERVER_CALL_H
#define SERVER_CALL_H

#include "server/decode.h"
#include "server/exchange.h"
#include "server/service.h"

typedef struct server_call server_call;

typedef enum server_guard { SERVER_OPEN, SERVER_KEYED, SERVER_ADMIN } server_guard;

typedef struct server_route {
    const char *path;
    const char *method;
    layac_status (*act)(server_call *call); /* Writes the reply. */
    server_guard guard;
    bool has_body;
    bool is_probe;            /* Its successes are not logged. */
    const char *content_type; /* NULL for JSON. */
    server_dialect dialect;   /* SERVER_BY_NAME leaves it to the settings and the request. */
    bool batch;
    const char *file_start; /* Of a file that is built in. */
    const char *file_end;
} server_route;

struct server_call {
    server_service *service;
    server_peer *peer;
    const server_route *route; /* NULL if the path is unknown. */
    char id[33];
    double started_ms;
    bool is_trusted; /* It has the key, or needs none. */
    server_encoding encoding;
    ly_buffer body;
    size_t held_bytes; /* Of the service's memory budget. */
    server_version *version;
    const ly_json *sent; /* The body, in the exchange's arena. */
    server_exchange exchange;

    unsigned status;  /* 0 until it is settled. */
    const char *code; /* Of a failure, or NULL. */
    ly_buffer reply;
    double inference_ms;
    char version_id[sizeof((server_version *)0)->id];
    double watched_ms;
    ly_buffer facts; /* For the log: members, each after a comma. */
};

/* NULL if there is none. The path may start with `root`, which may be NULL. */
const server_route *server_route_find(const char *path, const char *root);

/* Changes the call's share of the memory budget to `bytes`, or refuses with "busy". */
layac_status server_call_hold(server_call *call, size_t bytes, bool is_small);
layac_status server_call_hold_more(server_call *call, size_t bytes);

/* Sets `version`. During the first load, it waits. */
layac_status server_call_take_version(server_call *call);

/* Whether the call's client has left. It looks only now and then. The second is the opposite, as progress. */
bool server_call_is_abandoned(void *call);
bool server_call_goes_on(void *call, const char *stage, uint64_t done, uint64_t total);

/* Has the route write the reply. If that has a body, the call first takes a place in the queue and a version.
 */
layac_status server_call_run(server_call *call);

/* Routes with a body: they read `sent`. */
layac_status server_call_answer(server_call *call);
layac_status server_call_embed(server_call *call);
layac_status server_call_rerank(server_call *call);

/* Sets the outcome: the reply as it is, or else the calling thread's latest failure. */
void server_call_settle(server_call *call, layac_status status);

/* Counts and logs a call that is settled. */
void server_call_report(server_call *call);

void server_call_free(server_call *call);

#endif
