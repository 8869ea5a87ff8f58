/* Holding rows, and keeping the best few of many. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "label/job.h"

ly_place ly_item_place(const ly_item *item) {
    const char *file = item->row->file;
    ly_place place;
    snprintf(place.text, sizeof place.text, "line %" PRIu64 "%s%s", item->row->line, file ? " of " : "",
             file ? file : "");
    return place;
}

void ly_item_let_go(ly_label_job *job, ly_item *item) {
    if (--item->holders > 0) {
        return;
    }
    if (item->task) {
        ly_task_cache_let_go(&job->queue.cache, item->task);
    }
    ly_outcome_free(item->problem);
    layac_free(item->row);
    free(item);
}

typedef struct entry {
    double key;
    uint64_t order;
    ly_item *item;
} entry;

static entry *entries_of(const ly_best *best) {
    return (entry *)(void *)best->entries.data;
}

static int by_order(const void *a, const void *b) {
    return ((const entry *)a)->order < ((const entry *)b)->order ? -1 : 1;
}

static int by_key(const void *first, const void *second) {
    const entry *a = first;
    const entry *b = second;
    if (a->key == b->key) {
        return by_order(a, b);
    }
    return a->key < b->key ? -1 : 1;
}

void ly_best_settle(ly_label_job *job, ly_best *best, bool as_offered) {
    entry *entries = entries_of(best);
    if (best->count == 0) {
        return;
    }
    qsort(entries, best->count, sizeof *entries, by_key);
    size_t kept = 0;
    for (size_t i = 0; i < best->count; i++) {
        if (kept == best->most || (best->is_distinct && kept > 0 && entries[i].key == best->worst)) {
            ly_item_let_go(job, entries[i].item);
        } else {
            best->worst = entries[i].key;
            entries[kept++] = entries[i];
        }
    }
    best->count = kept;
    best->is_full = kept == best->most;
    ly_buffer_truncate(&best->entries, kept * sizeof *entries);
    if (as_offered) {
        qsort(entries, kept, sizeof *entries, by_order);
    }
}

/* It sorts only when a quarter more than it keeps have gathered. */
layac_status ly_best_offer(ly_label_job *job, ly_best *best, double key, ly_item *item) {
    const entry added = {key, best->offered++, item};
    if (best->is_full && key >= best->worst) {
        return LAYAC_OK;
    }
    ly_buffer_append(&best->entries, &added, sizeof added);
    if (!best->entries.failed) {
        item->holders++;
        best->count++;
    }
    if (best->count > best->most && best->count - best->most > best->most / 4) {
        ly_best_settle(job, best, false);
    }
    return ly_buffer_status(&best->entries);
}

ly_item *ly_best_at(const ly_best *best, size_t index) {
    return entries_of(best)[index].item;
}

void ly_best_free(ly_label_job *job, ly_best *best) {
    for (size_t i = 0; i < best->count; i++) {
        ly_item_let_go(job, ly_best_at(best, i));
    }
    ly_buffer_free(&best->entries);
}
