/* What /metrics reports, in Prometheus's text format. Any thread may count. docs/deploy.md lists them. */
#ifndef SERVER_METRICS_H
#define SERVER_METRICS_H

#include "base/buffer.h"

typedef enum server_counter {
    SERVER_TOKENS,
    SERVER_ANSWERS_LOCAL,
    SERVER_ANSWERS_FALLBACK,
    SERVER_ABSTENTIONS,
    SERVER_FOR_REVIEW,
    SERVER_REVIEW_ROWS_DROPPED,
    SERVER_STATES_CUT,
    SERVER_TOKENS_CUT,
    SERVER_RELOADS_DONE,
    SERVER_RELOADS_FAILED,
    SERVER_LOG_LINES_DROPPED,
    SERVER_COUNTERS
} server_counter;

typedef enum server_histogram {
    SERVER_REQUEST_SECONDS,
    SERVER_INFERENCE_SECONDS,
    SERVER_QUEUE_SECONDS,
    SERVER_BATCH_ROWS,
    SERVER_BATCH_TOKENS,
    SERVER_CONFIDENCE,
    SERVER_HISTOGRAMS
} server_histogram;

void server_count(server_counter counter, uint64_t amount);
void server_observe(server_histogram histogram, double value);

/* `route` must last as long as the process. */
void server_count_request(const char *route, unsigned status);

/* Writes all of the above. */
void server_metrics_write(ly_buffer *out);

/* Writes a value that is kept elsewhere. `series` is a name, perhaps with labels. With a NULL `help` it goes
 * on with the metric before. A name that ends in _total is a counter's. */
void server_metrics_write_one(ly_buffer *out, const char *series, const char *help, uint64_t value);

void server_metrics_write_heading(ly_buffer *out, const char *series, const char *type, const char *help);

#endif
