/* The back end's image. The weights are packed on the GPU at every start, so it holds only what is slow to
 * find: the centres and divisors of weights/balance.h, for each step that may be rounded to integers. */
#ifndef LY_CUDA_BALANCE_H
#define LY_CUDA_BALANCE_H

#include "backend/cuda/device.h"

bool is_balanced(const ly_plan &plan, size_t step);

/* How many floats of the image come before the step's centres, which its divisors follow. */
size_t balance_at(const ly_plan &plan, size_t step);

size_t balance_bytes(const ly_plan *plan, const ly_backend_options *options);
layac_status balance_pack(const ly_plan *plan, const ly_backend_options *options, void *image);

#endif
