/* What `layac serve` and `layac mcp` run. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "layac_fallback.h"
#include "layac_table.h"
#include "server/exchange.h"

typedef enum server_logging {
    SERVER_LOG_EVENTS,   /* Starting, reloading, stopping, and the server's own failures. */
    SERVER_LOG_REQUESTS, /* A line for each request too. */
    SERVER_LOG_TEXT      /* With what was asked and answered. */
} server_logging;

typedef struct server_settings {
    const char *host;
    const char *port;
    const char *key;       /* NULL: none is needed. */
    const char *admin_key; /* NULL: /admin is closed. */
    bool allows_no_key;    /* Also beyond the loopback. */
    const char *root_path; /* A prefix that paths may have, or NULL. */
    server_dialect dialect;
    bool strict;
    server_logging logging;
    int queue_max;
    int batch_tokens;
    int models_max; /* A load of more decision models fails; 0 for any number. */
    double upload_ms;
    double min_confidence;
    int token_budget;     /* The largest max_len and head_max_len. */
    int tournament_group; /* If not 0, more options than this meet in groups of this size. */
    server_source source;
    layac_fallback *fallback; /* May be NULL. */
    double overdue_ms;        /* After which the fallback is asked too; 0 for never. */
    layac_review *review;     /* May be NULL. */
} server_settings;

/* Serves HTTP until SIGTERM or SIGINT. Once in a process. */
layac_status server_run(const server_settings *settings);

/* Serves MCP on standard input and output, until the input ends. Unless it `preloads`, the models wait for
 * the first call. */
layac_status server_run_mcp(server_source source, bool preloads);

#endif
