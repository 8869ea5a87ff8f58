/* Which steps cause the error of int8, on the weights at hand. It works on any back end. */
#ifndef LY_TUNING_BLAME_H
#define LY_TUNING_BLAME_H

#include "model/opening.h"

/* Sets `shares[step]` to that step's part of the squared error of the plan's outputs, against the precision
 * `exact`. They sum to 1 at most. It compiles the model, whose plan must have no raised step. */
layac_status ly_blame_measure(layac_model *model, ly_precision exact, double *shares);

#endif
