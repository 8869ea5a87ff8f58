/* A progress bar on standard error, with rate and time left. In a log it is a line now and then. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "layac.h"

/* Start from {0}, and set the first two members as needed. */
typedef struct cli_progress {
    bool counts_bytes;
    const char *unit; /* Such as "rows". NULL shows no counts, unless they are bytes. */

    char task[64];
    uint64_t first_done;
    double started_ms;
    double due_ms;
} cli_progress;

/* A layac_progress_fn whose `user` is a cli_progress. A new task starts a new bar, and a finished one removes
 * it. `total` is 0 if it is unknown. Quick tasks show nothing. */
bool cli_progress_report(void *user, const char *task, uint64_t done, uint64_t total);

#endif
