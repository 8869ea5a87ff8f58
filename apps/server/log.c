/* Writing the log. */
#include "server/log.h"

#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "server/metrics.h"
#include "server/thread.h"

/* The writer rests after each write, so that a busy server wakes it once for many lines. */
enum { WAITING_BYTES_MAX = 4 << 20, REST_MS = 5 };

static pthread_t writer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static ly_buffer waiting;
static bool is_stopping;

static void *write_lines(void *user) {
    pthread_mutex_lock(&lock);
    while (!is_stopping || waiting.bytes > 0) {
        if (waiting.bytes == 0) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        ly_buffer lines = waiting;
        waiting = (ly_buffer){0};
        pthread_mutex_unlock(&lock);
        fwrite(lines.data, 1, lines.bytes, stderr);
        ly_buffer_free(&lines);
        poll(NULL, 0, REST_MS);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
    return user;
}

layac_status server_log_start(void) {
    return server_thread_start(&writer, write_lines, NULL);
}

void server_log_stop(void) {
    pthread_mutex_lock(&lock);
    is_stopping = true;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(writer, NULL);
}

ly_buffer server_log_begin(const char *level, const char *event) {
    struct timespec now;
    struct tm parts;
    char time[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time, sizeof time, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    ly_buffer line = {0};
    ly_buffer_printf(&line, "{\"time\": \"%s.%03ldZ\"", time, now.tv_nsec / 1000000);
    ly_json_put_string(&line, "level", level);
    ly_json_put_string(&line, "event", event);
    return line;
}

void server_log_end(ly_buffer *line) {
    ly_buffer_puts(line, "}\n");
    pthread_mutex_lock(&lock);
    if (!line->failed && waiting.bytes < WAITING_BYTES_MAX) {
        ly_buffer_append(&waiting, line->data, line->bytes);
        waiting.failed = false; /* Only this line is lost. */
        pthread_cond_signal(&changed);
    } else {
        server_count(SERVER_LOG_LINES_DROPPED, 1);
    }
    pthread_mutex_unlock(&lock);
    ly_buffer_free(line);
}

void server_log_say(const char *level, const char *event, const char *message) {
    ly_buffer line = server_log_begin(level, event);
    ly_json_put_bytes(&line, "message", ly_span_of(message));
    server_log_end(&line);
}
