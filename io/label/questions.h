/* What a table's rows are asked: the job's questions, and those that a row of JSON brings. */
#ifndef LY_LABEL_QUESTIONS_H
#define LY_LABEL_QUESTIONS_H

#include "label/job.h"

enum { LY_LABEL_WARNINGS_MAX = 10 };

/* Start from {0}. */
typedef struct ly_row_questions {
    ly_arena arena;
    const ly_json *request; /* The job's. */
    ly_buffer own;          /* The request of the row at hand; empty if it brings none. */
    ly_buffer last;         /* The last such request, since neighbours often ask the same. */
    layac_query *last_query;
    uint64_t warnings[LY_LABEL_WARNINGS_MAX]; /* Hashes of those that have been told. */
    size_t warning_count;
} ly_row_questions;

/* Gives the job its query, and its style the question that ranks the rows. */
layac_status ly_row_questions_open(ly_row_questions *questions, ly_label_job *job);
void ly_row_questions_close(ly_row_questions *questions);

/* Sets `own` for a row. */
layac_status ly_row_questions_read(ly_row_questions *questions, const ly_label_job *job,
                                   const layac_table_row *row);

/* Gives a new task its query; or, if its request is refused, that as its outcome. */
layac_status ly_row_questions_give(ly_row_questions *questions, const ly_label_job *job, ly_task *task);

#endif
