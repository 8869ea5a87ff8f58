/* Counting a job's rows and labels. */
#ifndef LY_LABEL_SUMMARY_H
#define LY_LABEL_SUMMARY_H

#include "label/job.h"

/* Start from calloc; layac_label_summary_free frees it. */
typedef struct ly_summary {
    layac_label_summary totals; /* First. */
    ly_buffer tallies;
    ly_buffer label; /* Of the answer that is being counted. */
    ly_arena arena;
} ly_summary;

/* Counts a row, and tells of the first few that failed. */
layac_status ly_summary_add(ly_summary *summary, const ly_label_job *job, const ly_item *item);

/* Gives the totals their counts. */
layac_status ly_summary_finish(ly_summary *summary);

#endif
