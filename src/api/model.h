/* What the public functions that open a checkpoint share. */
#ifndef LY_API_MODEL_H
#define LY_API_MODEL_H

#include "model/opening.h"

/* Reads a checkpoint for `work` on its weights, such as "training", which runs on the CPU. The plan points
 * into the file, so end with ly_model_finish. `options` receives what was given, over the defaults. */
layac_status ly_model_read_for(const char *work, const char *path, const layac_model_options *given,
                               layac_model_options *options, layac_model **model);

#endif
