/* Drawing progress. */
#include "cli/common/progress.h"

#include <inttypes.h>

#include "base/clock.h"
#include "cli/common/terminal.h"

enum { REDRAW_MS = 100, LOG_MS = 5000, BAR_COLUMNS = 20, TASK_COLUMNS = 28 };

static void append_figures(ly_buffer *out, const cli_progress *bar, uint64_t done, uint64_t total,
                           double seconds) {
    uint64_t scale = bar->counts_bytes ? 1000 * 1000 : 1;
    const char *unit = bar->counts_bytes ? "MB" : bar->unit;
    double rate = done > bar->first_done ? (double)(done - bar->first_done) / seconds : 0;
    if (total > 0) {
        ly_buffer_printf(out, " %3d%%", (int)(100.0 * (double)done / (double)total));
    }
    if (unit && done > 0) {
        char speed[32];
        snprintf(speed, sizeof speed, "%.1f", rate / (double)scale);
        ly_buffer_printf(out, "  %" PRIu64 " %s  %s %s/s", done / scale, unit, speed, unit);
    }
    if (total > 0 && rate > 0) {
        uint64_t left = (uint64_t)((double)(total - done) / rate) + 1;
        ly_buffer_printf(out, "  %" PRIu64 ":%02d left", left / 60, (int)(left % 60));
    }
}

static void draw(const cli_progress *bar, const cli_style *style, double share, ly_span figures) {
    ly_buffer line = {0};
    size_t room = style->columns - 1; /* A line that wraps cannot be redrawn. */
    room -= ly_min(room, cli_append_text(&line, ly_span_of(bar->task), ly_min(room, TASK_COLUMNS)));
    size_t columns = room > figures.bytes + 3 ? ly_min(room - figures.bytes - 3, BAR_COLUMNS) : 0;
    if (share >= 0 && columns > 0) {
        ly_buffer_printf(&line, " [%s", style->accent);
        size_t filled = cli_append_bar(&line, style, share, columns);
        ly_buffer_printf(&line, "%s%*s]", style->plain, (int)(columns - filled), "");
    }
    ly_buffer_append(&line, figures.data, ly_min(figures.bytes, room));
    cli_status_line(ly_buffer_span(&line).data);
    ly_buffer_free(&line);
}

bool cli_progress_report(void *user, const char *task, uint64_t done, uint64_t total) {
    cli_progress *bar = user;
    double now_ms = ly_clock_ms();
    if (total > 0 && done >= total) {
        bar->task[0] = '\0';
        cli_status_line("");
        return true;
    }
    bool is_new = strncmp(bar->task, task, sizeof bar->task - 1) != 0 || done < bar->first_done;
    if (!is_new && now_ms < bar->due_ms) {
        return true;
    }
    cli_style style = cli_style_of(stderr);
    bar->due_ms = now_ms + (style.live ? REDRAW_MS : LOG_MS);
    if (is_new) {
        snprintf(bar->task, sizeof bar->task, "%s", task);
        bar->first_done = done;
        bar->started_ms = now_ms;
        return true;
    }
    ly_buffer figures = {0};
    append_figures(&figures, bar, done, total, (now_ms - bar->started_ms) / 1e3);
    if (style.live) {
        draw(bar, &style, total > 0 ? (double)done / (double)total : -1, ly_buffer_span(&figures));
    } else {
        cli_say("%s%s", bar->task, ly_buffer_span(&figures).data);
    }
    ly_buffer_free(&figures);
    return true;
}
