/* Writing the log. */
#include "server/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "server/lane.h"

enum { WAITING_BYTES_MOST = 4 << 20 };

typedef struct waiting_line {
    server_task task;
    ly_buffer text;
} waiting_line;

static server_lane writer;
static atomic_size_t waiting_bytes;
static _Atomic uint64_t dropped_lines;

layac_status server_log_start(void) {
    return server_lane_start(&writer, 1);
}

void server_log_stop(void) {
    server_lane_stop(&writer);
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

static void write_line(server_task *task) {
    waiting_line *line = (waiting_line *)task;
    fwrite(line->text.data, 1, line->text.bytes, stderr);
    waiting_bytes -= line->text.capacity;
    ly_buffer_free(&line->text);
    free(line);
}

void server_log_end(ly_buffer *line) {
    ly_buffer_puts(line, "}\n");
    waiting_line *waiting =
        line->failed || waiting_bytes > WAITING_BYTES_MOST ? NULL : malloc(sizeof *waiting);
    if (!waiting) {
        dropped_lines++;
        ly_buffer_free(line);
        return;
    }
    waiting_bytes += line->capacity;
    waiting->text = *line;
    *line = (ly_buffer){0};
    server_lane_post(&writer, &waiting->task, write_line);
}

void server_log_say(const char *level, const char *event, const char *message) {
    ly_buffer line = server_log_begin(level, event);
    ly_json_put_bytes(&line, "message", ly_span_of(message));
    server_log_end(&line);
}

uint64_t server_log_dropped_lines(void) {
    return dropped_lines;
}
