/* Rows that a job has made and not yet handed out. A batch holds rows of one model and ends where the job's
 * next row is another's, so the queue hands them out in long runs of one model. Start from {0}. */
#ifndef LY_DECIDE_QUEUE_H
#define LY_DECIDE_QUEUE_H

#include "model/row.h"
#include "question/wording.h"

typedef struct ly_row_queue {
    ly_buffer lanes; /* One for each model. */
    size_t current;
    size_t run_tokens; /* Taken from the current lane since it became that. */
    size_t tokens;     /* Waiting, in all lanes. */
} ly_row_queue;

layac_status ly_row_queue_put(ly_row_queue *queue, const ly_row *row);

/* Whether to start more work before taking a row: the run could go on, but its lane is empty. */
bool ly_row_queue_wants_more(const ly_row_queue *queue);

/* Leaves the row as it is if there is none. The rows of one model keep their order. */
void ly_row_queue_take(ly_row_queue *queue, ly_row *row);

void ly_row_queue_free(ly_row_queue *queue);

/* Where the work on one state sends what it makes. All but the count belong to the job. */
typedef struct ly_sender {
    ly_row_queue *queue;
    ly_warnings *warnings;
    bool *warned;    /* By question: whether the job has told of what a narrowed row lost. */
    ly_arena *arena; /* For results. */
    size_t rows_out; /* Sent, and not yet fed back. */
} ly_sender;

/* The row comes back with the sender as its `owner`, and with `part` and `index`. */
static inline layac_status ly_send(ly_sender *sender, ly_row row, void *part, size_t index) {
    row.owner = sender;
    row.part = part;
    row.index = index;
    sender->rows_out++;
    return ly_row_queue_put(sender->queue, &row);
}

#endif
