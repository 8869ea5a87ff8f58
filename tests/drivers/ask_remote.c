/* ask_remote URL TIMEOUT_MS CANCEL_AFTER_MS THREADS [MODEL] < requests
 *
 * Each thread sends every line of the input through one shared remote. It prints a line for each call: the
 * response, or {"status", "code", "message"}. A CANCEL_AFTER_MS of 0 never cancels. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "layac_remote.h"
#include "json/json.h"

enum { THREADS_MAX = 16 };

static layac_remote *remote;
static ly_buffer input;
static double timeout_ms;
static double cancel_after_ms;

static bool is_late(void *started_ms) {
    return cancel_after_ms > 0 && ly_clock_ms() - *(double *)started_ms > cancel_after_ms;
}

static void print_failure(layac_status status) {
    ly_buffer out = {0};
    ly_buffer_putc(&out, '{');
    ly_json_put_integer(&out, "status", status);
    ly_json_put_string(&out, "code", layac_error_code());
    ly_json_put_string(&out, "message", layac_error_message());
    printf("%s}\n", out.data);
    ly_buffer_free(&out);
}

static void *ask_all(void *unused) {
    for (const char *line = ly_buffer_span(&input).data; *line;) {
        size_t bytes = strcspn(line, "\n");
        double started_ms = ly_clock_ms();
        layac_remote_call call = {sizeof call, timeout_ms, is_late, &started_ms};
        char *response = NULL;
        layac_status status = layac_remote_predict(remote, line, bytes, &call, &response);
        if (status == LAYAC_OK) {
            printf("%s\n", response);
        } else {
            print_failure(status);
        }
        layac_free(response);
        line += bytes + (line[bytes] == '\n');
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count < 5) {
        return 2;
    }
    timeout_ms = strtod(arguments[2], NULL);
    cancel_after_ms = strtod(arguments[3], NULL);
    size_t thread_count = ly_min(strtoul(arguments[4], NULL, 10), THREADS_MAX);
    for (int byte = getchar(); byte != EOF; byte = getchar()) {
        ly_buffer_putc(&input, (char)byte);
    }
    layac_remote_options options = {sizeof options, arguments[5]};
    layac_status status = layac_remote_open(arguments[1], &options, &remote);
    if (status != LAYAC_OK) {
        print_failure(status);
        thread_count = 0;
    }
    pthread_t threads[THREADS_MAX];
    for (size_t i = 0; i < thread_count; i++) {
        if (pthread_create(&threads[i], NULL, ask_all, NULL) != 0) {
            return 1;
        }
    }
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
    }
    layac_remote_free(remote);
    ly_buffer_free(&input);
    return 0;
}
