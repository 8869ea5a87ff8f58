/* A mixture: int8 with its most sensitive matrix products raised to floats. */
#ifndef LY_TUNING_MIXTURE_H
#define LY_TUNING_MIXTURE_H

#include "compute/plan.h"

/* What one step computes in. A mixture is one of these for each step, in a byte. */
typedef enum ly_level { LY_LEVEL_INT8, LY_LEVEL_BF16, LY_LEVEL_FLOAT } ly_level;

/* The products' time as a multiple of int8's, where bf16 takes twice as long and f32 four times. */
double ly_mixture_cost(const ly_plan *plan, const uint8_t *levels);

/* Raises the steps that remove the most error for their time. `shares` is from ly_blame_measure, and the
 * mixture's squared error has been `excess` times its limit. Returns false if no step would help. */
bool ly_mixture_raise(const ly_plan *plan, const double *shares, double excess, bool has_bf16,
                      uint8_t *levels);

#endif
