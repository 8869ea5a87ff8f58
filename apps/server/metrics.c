/* Counters and histograms. */
#include "server/metrics.h"

#include <inttypes.h>
#include <pthread.h>

#include "json/json.h"

enum { BOUNDS_MAX = 16, REQUEST_SERIES_MAX = 256 };

static const struct {
    const char *series;
    const char *help;
} counter_names[SERVER_COUNTERS] = {
    [SERVER_TOKENS] = {"layac_tokens_total", "Tokens computed."},
    [SERVER_ANSWERS_LOCAL] = {"layac_answers_total{source=\"local\"}", "Questions answered."},
    [SERVER_ANSWERS_FALLBACK] = {"layac_answers_total{source=\"fallback\"}"},
    [SERVER_ABSTENTIONS] = {"layac_abstentions_total", "Local answers below their threshold."},
    [SERVER_FOR_REVIEW] = {"layac_for_review_total", "Answers marked for a person."},
    [SERVER_REVIEW_ROWS_DROPPED] = {"layac_review_rows_dropped_total",
                                    "Rows past a request's share of the review file."},
    [SERVER_STATES_CUT] = {"layac_states_cut_total", "States that were not read whole."},
    [SERVER_TOKENS_CUT] = {"layac_tokens_cut_total", "Tokens of states that were not read."},
    [SERVER_RELOADS_DONE] = {"layac_reloads_total{outcome=\"done\"}", "Reloads of the models."},
    [SERVER_RELOADS_FAILED] = {"layac_reloads_total{outcome=\"failed\"}"},
    [SERVER_LOG_LINES_DROPPED] = {"layac_log_lines_dropped_total",
                                  "Lines lost to a stalled reader of the log."},
};

static const double seconds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                 0.5,   1,      2.5,   5,    10,    30,   0};
static const double rows[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 0};
static const double tokens[] = {32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 0};
static const double shares[] = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0};

static const struct {
    const char *name;
    const double *bounds; /* 0 ends them. */
    const char *help;
} histogram_names[SERVER_HISTOGRAMS] = {
    [SERVER_REQUEST_SECONDS] = {"layac_request_seconds", seconds,
                                "From a question's headers to the end of its answer."},
    [SERVER_INFERENCE_SECONDS] = {"layac_inference_seconds", seconds,
                                  "From a request's arrival at the batcher to its last row."},
    [SERVER_QUEUE_SECONDS] = {"layac_queue_seconds", seconds, "The wait for a batch that was running."},
    [SERVER_BATCH_ROWS] = {"layac_batch_rows", rows, "Rows in a batch."},
    [SERVER_BATCH_TOKENS] = {"layac_batch_tokens", tokens, "Tokens in a batch."},
    [SERVER_CONFIDENCE] = {"layac_confidence", shares, "The largest probability of each local answer."},
};

typedef struct histogram_counts {
    uint64_t counts[BOUNDS_MAX];
    double sum;
} histogram_counts;

typedef struct request_series {
    const char *route;
    unsigned status;
    uint64_t count;
} request_series;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t counters[SERVER_COUNTERS];
static histogram_counts histograms[SERVER_HISTOGRAMS];
static request_series requests[REQUEST_SERIES_MAX];

void server_count(server_counter counter, uint64_t amount) {
    pthread_mutex_lock(&lock);
    counters[counter] += amount;
    pthread_mutex_unlock(&lock);
}

void server_observe(server_histogram histogram, double value) {
    const double *bounds = histogram_names[histogram].bounds;
    size_t bucket = 0;
    while (bounds[bucket] > 0 && value > bounds[bucket]) {
        bucket++;
    }
    pthread_mutex_lock(&lock);
    histograms[histogram].counts[bucket]++;
    histograms[histogram].sum += value;
    pthread_mutex_unlock(&lock);
}

void server_count_request(const char *route, unsigned status) {
    pthread_mutex_lock(&lock);
    for (request_series *each = requests; each < requests + REQUEST_SERIES_MAX; each++) {
        if (!each->route || (each->route == route && each->status == status)) {
            *each = (request_series){route, status, each->count + 1};
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

void server_metrics_write_heading(ly_buffer *out, const char *series, const char *type, const char *help) {
    int bytes = (int)strcspn(series, "{");
    ly_buffer_printf(out, "# HELP %.*s %s\n# TYPE %.*s %s\n", bytes, series, help, bytes, series, type);
}

void server_metrics_write_one(ly_buffer *out, const char *series, const char *help, uint64_t value) {
    if (help) {
        server_metrics_write_heading(out, series, strstr(series, "_total") ? "counter" : "gauge", help);
    }
    ly_buffer_printf(out, "%s %" PRIu64 "\n", series, value);
}

static void write_histogram(ly_buffer *out, server_histogram histogram) {
    const char *name = histogram_names[histogram].name;
    const double *bounds = histogram_names[histogram].bounds;
    server_metrics_write_heading(out, name, "histogram", histogram_names[histogram].help);
    uint64_t count = 0;
    for (size_t i = 0; i == 0 || bounds[i - 1] > 0; i++) {
        count += histograms[histogram].counts[i];
        ly_buffer_printf(out, "%s_bucket{le=\"", name);
        if (bounds[i] > 0) {
            ly_json_write_double(out, bounds[i]);
        } else {
            ly_buffer_puts(out, "+Inf");
        }
        ly_buffer_printf(out, "\"} %" PRIu64 "\n", count);
    }
    ly_buffer_printf(out, "%s_count %" PRIu64 "\n%s_sum ", name, count, name);
    ly_json_write_double(out, histograms[histogram].sum);
    ly_buffer_putc(out, '\n');
}

void server_metrics_write(ly_buffer *out) {
    pthread_mutex_lock(&lock);
    server_metrics_write_heading(out, "layac_requests_total", "counter",
                                 "Requests. 499 means that the client left.");
    for (const request_series *each = requests; each < requests + REQUEST_SERIES_MAX && each->route; each++) {
        ly_buffer_printf(out, "layac_requests_total{route=\"%s\",status=\"%u\"} %" PRIu64 "\n", each->route,
                         each->status, each->count);
    }
    for (size_t i = 0; i < SERVER_COUNTERS; i++) {
        server_metrics_write_one(out, counter_names[i].series, counter_names[i].help, counters[i]);
    }
    for (server_histogram i = 0; i < SERVER_HISTOGRAMS; i++) {
        write_histogram(out, i);
    }
    pthread_mutex_unlock(&lock);
}
