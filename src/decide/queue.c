/* A queue of rows for each model. */
#include "decide/queue.h"

#include <stdlib.h>

#include "base/error.h"

typedef struct waiting {
    struct waiting *next;
    ly_row row;
} waiting;

typedef struct lane {
    const layac_model *model;
    waiting *first;
    waiting *last;
} lane;

static size_t count_lanes(const ly_row_queue *queue) {
    return queue->lanes.bytes / sizeof(lane);
}

static lane *lane_at(const ly_row_queue *queue, size_t index) {
    return (lane *)queue->lanes.data + index;
}

/* A run ends here, so that no lane starves and holds its states in memory. */
static size_t longest_run(const lane *of) {
    enum { BATCHES = 2 };
    return BATCHES * ly_model_traits_of(of->model)->facts.batch_tokens;
}

layac_status ly_row_queue_put(ly_row_queue *queue, const ly_row *row) {
    size_t index = 0;
    while (index < count_lanes(queue) && lane_at(queue, index)->model != row->model) {
        index++;
    }
    if (index == count_lanes(queue)) {
        ly_buffer_append(&queue->lanes, &(lane){row->model}, sizeof(lane));
        LY_TRY(ly_buffer_status(&queue->lanes));
    }
    waiting *added = malloc(sizeof *added);
    if (!added) {
        return ly_fail_memory();
    }
    *added = (waiting){NULL, *row};
    lane *its = lane_at(queue, index);
    *(its->first ? &its->last->next : &its->first) = added;
    its->last = added;
    queue->tokens += ly_row_length(row);
    return LAYAC_OK;
}

bool ly_row_queue_wants_more(const ly_row_queue *queue) {
    if (queue->tokens == 0) {
        return true;
    }
    const lane *current = lane_at(queue, queue->current);
    return !current->first && ly_max(queue->tokens, queue->run_tokens) < longest_run(current);
}

void ly_row_queue_take(ly_row_queue *queue, ly_row *row) {
    if (queue->tokens == 0) {
        return;
    }
    lane *current = lane_at(queue, queue->current);
    while (!current->first || (queue->run_tokens > 0 && queue->run_tokens >= longest_run(current))) {
        queue->current = (queue->current + 1) % count_lanes(queue);
        queue->run_tokens = 0;
        current = lane_at(queue, queue->current);
    }
    waiting *taken = current->first;
    current->first = taken->next;
    *row = taken->row;
    free(taken);
    queue->tokens -= ly_row_length(row);
    queue->run_tokens += ly_row_length(row);
}

void ly_row_queue_free(ly_row_queue *queue) {
    for (size_t i = 0; i < count_lanes(queue); i++) {
        for (waiting *each = lane_at(queue, i)->first; each;) {
            waiting *next = each->next;
            free(each);
            each = next;
        }
    }
    ly_buffer_free(&queue->lanes);
}
