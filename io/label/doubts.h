/* A job's review file: its doubtful answers, and an audit of texts that are drawn at random. */
#ifndef LY_LABEL_DOUBTS_H
#define LY_LABEL_DOUBTS_H

#include "label/job.h"

enum { LY_LISTED_MAX = 8192 };

/* A zeroed one lists nothing. */
typedef struct ly_doubts {
    layac_review *review;
    uint64_t seed;
    ly_best audit;
    uint64_t listed[LY_LISTED_MAX]; /* Hashes of recent tasks, so that no one settles a duplicate twice. */
} ly_doubts;

/* Close it even after a failure. */
layac_status ly_doubts_open(ly_doubts *doubts, const ly_label_job *job);
void ly_doubts_close(ly_doubts *doubts, ly_label_job *job);

layac_status ly_doubts_add(ly_doubts *doubts, ly_label_job *job, ly_item *item);
layac_status ly_doubts_finish(ly_doubts *doubts, ly_label_job *job, uint64_t *row_count);

#endif
