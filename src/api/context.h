/* What the public functions that run a job of their own share. */
#ifndef LY_API_CONTEXT_H
#define LY_API_CONTEXT_H

#include "layac.h"

/* Submits a job, steps the context until that job ends, and gives its outcome. The caller frees the job.  The
 * context is untyped so that this can be a callback. */
layac_status ly_context_run(void *context, layac_job *job);

#endif
