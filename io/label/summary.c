/* Tallies of labels, in a list that is searched by hash. */
#include "label/summary.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "label/columns.h"

/* Rows that bring their own questions could otherwise add tallies without end. */
enum { FAILURES_TOLD = 10, TALLIES_MAX = 16384 };

typedef struct tally {
    layac_label_count shown;
    uint64_t hash;
    size_t group; /* The index of the first tally with this title. */
} tally;

static tally *tallies_of(const ly_summary *summary, size_t *count) {
    *count = summary->tallies.bytes / sizeof(tally);
    return (tally *)(void *)summary->tallies.data;
}

static layac_status count_label(ly_summary *summary, ly_span title, ly_span label) {
    size_t count = 0;
    tally *all = tallies_of(summary, &count);
    tally added = {.hash = ly_hash(label.data, label.bytes, ly_hash(title.data, title.bytes, 0))};
    for (size_t i = 0; i < count; i++) {
        if (all[i].hash == added.hash) {
            all[i].shown.count++;
            return LAYAC_OK;
        }
    }
    if (count == TALLIES_MAX) {
        return LAYAC_OK;
    }
    while (added.group < count && !ly_span_is(title, all[added.group].shown.title)) {
        added.group++;
    }
    added.shown =
        (layac_label_count){ly_arena_copy(&summary->arena, title), ly_arena_copy(&summary->arena, label), 1};
    if (!added.shown.title || !added.shown.label) {
        return ly_fail_memory();
    }
    ly_buffer_append(&summary->tallies, &added, sizeof added);
    return ly_buffer_status(&summary->tallies);
}

/* Each tag that is given counts by itself. */
static layac_status count_reply(ly_summary *summary, const ly_reply *reply) {
    if (reply->doubt >= LAYAC_DOUBT_ABSTAINED) {
        return count_label(summary, reply->id, ly_span_of("(abstained)"));
    }
    ly_reply single = *reply;
    for (single.count = 1; single.verdicts < reply->verdicts + reply->count; single.verdicts++) {
        ly_buffer_truncate(&summary->label, 0);
        ly_reply_write(&single, "", &summary->label);
        if (summary->label.bytes > 0) {
            LY_TRY(count_label(summary, reply->id, ly_buffer_span(&summary->label)));
        }
    }
    return ly_buffer_status(&summary->label);
}

layac_status ly_summary_add(ly_summary *summary, const ly_label_job *job, const ly_item *item) {
    layac_label_summary *totals = &summary->totals;
    const ly_outcome *outcome = ly_item_outcome(item);
    totals->rows += !item->row->blank;
    totals->resumed += item->task && item->is_stored;
    if (!outcome) {
        totals->empty += !item->row->blank;
        return LAYAC_OK;
    }
    if (outcome->error) {
        if (++totals->failed <= FAILURES_TOLD) {
            ly_label_tell(&job->options, "%s: %s", ly_item_place(item).text, outcome->error);
        }
        return LAYAC_OK;
    }
    bool abstained = false;
    for (ly_reply reply = {0}; ly_reply_next(outcome, &reply);) {
        abstained |= reply.doubt >= LAYAC_DOUBT_ABSTAINED;
        LY_TRY(count_reply(summary, &reply));
    }
    totals->abstained += abstained;
    totals->answered += !abstained;
    totals->scanned += outcome->scanned;
    totals->narrowed += outcome->narrowed;
    totals->cut += outcome->tokens_dropped > 0;
    return outcome->model ? count_label(summary, ly_span_of("Rows by model"), ly_span_of(outcome->model))
                          : LAYAC_OK;
}

static int in_shown_order(const void *first, const void *second) {
    const tally *a = first;
    const tally *b = second;
    if (a->group != b->group) {
        return a->group < b->group ? -1 : 1;
    }
    if (a->shown.count != b->shown.count) {
        return a->shown.count > b->shown.count ? -1 : 1;
    }
    return strcmp(a->shown.label, b->shown.label);
}

layac_status ly_summary_finish(ly_summary *summary) {
    size_t count = 0;
    tally *all = tallies_of(summary, &count);
    layac_label_count *counts = ly_arena_alloc(&summary->arena, count + 1, sizeof *counts);
    if (!counts) {
        return ly_fail_memory();
    }
    if (count > 0) {
        qsort(all, count, sizeof *all, in_shown_order);
    }
    for (size_t i = 0; i < count; i++) {
        counts[i] = all[i].shown;
    }
    summary->totals.counts = counts;
    summary->totals.count_count = count;
    return LAYAC_OK;
}

void layac_label_summary_free(layac_label_summary *totals) {
    ly_summary *summary = (ly_summary *)totals;
    if (summary) {
        ly_buffer_free(&summary->tallies);
        ly_buffer_free(&summary->label);
        ly_arena_free(&summary->arena);
        free(summary);
    }
}
