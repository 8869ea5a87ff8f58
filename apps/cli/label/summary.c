/* Counting rows and labels, and showing the counts. */
#include "cli/label/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "cli/common/terminal.h"
#include "cli/label/outcome.h"

enum {
    FAILURES_SHOWN = 10,
    TALLIES_MOST = 16384, /* Rows that bring their own questions could otherwise add them without end. */
    TITLES_SHOWN = 20,
    LABELS_SHOWN = 100,
    NAME_COLUMNS = 40,
    BAR_COLUMNS = 20
};

typedef struct tally {
    uint64_t hash;
    size_t group; /* The index of the first tally with this title. */
    const char *title;
    const char *label;
    uint64_t count;
} tally;

static tally *tallies_of(const cli_summary *summary, size_t *count) {
    *count = summary->tallies.bytes / sizeof(tally);
    return (tally *)(void *)summary->tallies.data;
}

static layac_status count_label(cli_summary *summary, ly_span title, ly_span label) {
    size_t count = 0;
    tally *all = tallies_of(summary, &count);
    tally added = {ly_hash(label.data, label.bytes, ly_hash(title.data, title.bytes, 0)), .count = 1};
    for (size_t i = 0; i < count; i++) {
        if (all[i].hash == added.hash) {
            all[i].count++;
            return LAYAC_OK;
        }
    }
    if (count == TALLIES_MOST) {
        return LAYAC_OK;
    }
    while (added.group < count && strcmp(all[added.group].title, title.data) != 0) {
        added.group++;
    }
    added.title = ly_arena_copy(&summary->arena, title);
    added.label = ly_arena_copy(&summary->arena, label);
    if (!added.title || !added.label) {
        return ly_fail_memory();
    }
    ly_buffer_append(&summary->tallies, &added, sizeof added);
    return ly_buffer_status(&summary->tallies);
}

static layac_status count_answers(cli_summary *summary, const ly_json *answers, ly_arena *arena) {
    bool abstained = false;
    for (const ly_json_member *each = answers->members; each < answers->members + answers->count; each++) {
        layac_table_cell label = {"(abstained)", strlen("(abstained)")};
        if (ly_json_is_text(ly_json_get(&each->value, "doubt"), "abstained")) {
            abstained = true;
        } else {
            LY_TRY(cli_outcome_cell(arena, ly_json_get(&each->value, "answer"), &label));
        }
        LY_TRY(count_label(summary, each->key, (ly_span){label.text, label.bytes}));
    }
    summary->abstained += abstained;
    summary->answered += !abstained;
    return LAYAC_OK;
}

layac_status cli_summary_add(cli_summary *summary, const layac_table_row *row, const ly_json *outcome) {
    const ly_json *answers = ly_json_get(outcome, "answers");
    const ly_json *error = ly_json_get(outcome, "error");
    const ly_json *model = ly_json_get(outcome, "model");
    summary->rows++;
    if (!ly_json_is(answers, LY_JSON_OBJECT)) {
        summary->empty += !outcome;
        summary->failed += outcome != NULL;
        if (ly_json_is(error, LY_JSON_STRING) && summary->failed <= FAILURES_SHOWN) {
            cli_say("line %" PRIu64 ": %s", row->line, error->text.data);
        }
        return LAYAC_OK;
    }
    summary->scanned += ly_json_get(outcome, "scanned") != NULL;
    summary->narrowed += ly_json_get(outcome, "narrowed") != NULL;
    summary->cut += ly_json_get(outcome, "dropped") != NULL;
    ly_arena arena = {0};
    layac_status status = count_answers(summary, answers, &arena);
    ly_arena_free(&arena);
    return status == LAYAC_OK && ly_json_is(model, LY_JSON_STRING)
               ? count_label(summary, ly_span_of("Rows by model"), model->text)
               : status;
}

/* ---- Showing ---- */

static int in_shown_order(const void *first, const void *second) {
    const tally *a = first;
    const tally *b = second;
    return a->group != b->group   ? (a->group < b->group ? -1 : 1)
           : a->count != b->count ? (a->count > b->count ? -1 : 1)
                                  : strcmp(a->label, b->label);
}

static void write_group(const tally *labels, size_t count, const cli_style *style, ly_buffer *out) {
    uint64_t total = 0;
    size_t columns = 0;
    for (size_t i = 0; i < count; i++) {
        total += labels[i].count;
        columns = ly_max(columns, cli_append_text(NULL, ly_span_of(labels[i].label), NAME_COLUMNS));
    }
    ly_buffer_printf(out, "\n%s", style->bold);
    cli_append_text(out, ly_span_of(labels->title), (size_t)NAME_COLUMNS * 2);
    ly_buffer_printf(out, "%s\n", style->plain);
    for (size_t i = 0; i < ly_min(count, LABELS_SHOWN); i++) {
        double share = (double)labels[i].count / (double)total;
        ly_buffer_puts(out, "  ");
        size_t taken = cli_append_text(out, ly_span_of(labels[i].label), NAME_COLUMNS);
        ly_buffer_printf(out, "%*s %8" PRIu64 " %4ld%%  %s", (int)(columns - taken), "", labels[i].count,
                         lround(100 * share), style->accent);
        cli_append_bar(out, style, share, BAR_COLUMNS);
        ly_buffer_printf(out, "%s\n", style->plain);
    }
    if (count > LABELS_SHOWN) {
        ly_buffer_printf(out, "  and %zu more\n", count - LABELS_SHOWN);
    }
}

static void write_count(ly_buffer *out, uint64_t count, const char *what) {
    if (count > 0) {
        ly_buffer_printf(out, ", %" PRIu64 " %s", count, what);
    }
}

static void write_totals(const cli_summary *summary, ly_buffer *out) {
    double seconds = fmax(summary->seconds, 1e-6);
    ly_buffer_printf(
        out, "\n%" PRIu64 " row%s: %" PRIu64 " answered, %" PRIu64 " abstained, %" PRIu64 " failed",
        summary->rows, summary->rows == 1 ? "" : "s", summary->answered, summary->abstained, summary->failed);
    write_count(out, summary->empty, "with no text");
    ly_buffer_printf(out, "\n%" PRIu64 " scanned for their length", summary->scanned);
    write_count(out, summary->cut, "cut short");
    write_count(out, summary->narrowed, "with their options narrowed");
    write_count(out, summary->duplicates, summary->duplicates == 1 ? "duplicate" : "duplicates");
    write_count(out, summary->resumed, "resumed");
    long tenths = lround(seconds * 10);
    ly_buffer_printf(out, "\n%ld.%ld s, %ld rows/s, %ld tokens/s\n", tenths / 10, tenths % 10,
                     lround((double)(summary->rows - summary->resumed) / seconds),
                     lround((double)summary->tokens / seconds));
}

void cli_summary_show(cli_summary *summary) {
    cli_style style = cli_style_of(stderr);
    size_t count = 0;
    tally *all = tallies_of(summary, &count);
    if (count > 0) {
        qsort(all, count, sizeof *all, in_shown_order);
    }
    ly_buffer out = {0};
    size_t start = 0;
    for (size_t titles = 0; start < count && titles < TITLES_SHOWN; titles++) {
        size_t end = start + 1;
        while (end < count && all[end].group == all[start].group) {
            end++;
        }
        write_group(all + start, end - start, &style, &out);
        start = end;
    }
    ly_buffer_puts(&out, start < count ? "\nFurther questions are not shown.\n" : "");
    write_totals(summary, &out);
    cli_status_line("");
    fputs(ly_buffer_span(&out).data, stderr);
    ly_buffer_free(&out);
}

void cli_summary_free(cli_summary *summary) {
    ly_buffer_free(&summary->tallies);
    ly_arena_free(&summary->arena);
}
