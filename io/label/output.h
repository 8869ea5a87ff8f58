/* Where labelled rows go: a file or the caller, at once or through the ranking. */
#ifndef LY_LABEL_OUTPUT_H
#define LY_LABEL_OUTPUT_H

#include "base/file.h"
#include "label/columns.h"
#include "label/job.h"

typedef struct ly_labelled {
    layac_table_writer *writer;
    ly_columns columns;
    layac_query *own_query; /* Of the last row that brought questions. */
    ly_columns own_columns;
    bool has_file;
    ly_new_file file; /* It has no temporary name if it is a pipe or a device. */
    ly_buffer pending;
    ly_best top;
} ly_labelled;

/* Whether the output is a file that is renamed into place, and so has a journal. */
bool ly_labelled_is_file(const layac_label_job *given);

/* Close it even after a failure. That removes an output that was not finished. */
layac_status ly_labelled_open(ly_labelled *output, ly_label_job *job);
void ly_labelled_close(ly_labelled *output, ly_label_job *job);

layac_status ly_labelled_add(ly_labelled *output, ly_label_job *job, ly_item *item);
layac_status ly_labelled_flush(ly_labelled *output, const ly_label_job *job);

/* Writes the ranking, and gives the output its name. */
layac_status ly_labelled_finish(ly_labelled *output, ly_label_job *job);

#endif
