/* Balancing a product before it is rounded to integers.
 *
 * The error of an integer product grows with the norm of the input row times that of the weight row. Taking
 * each input's usual value out of it, and trading scale between each input and its weights, shrinks that and
 * leaves the exact product as it is:
 *
 *     w . x  =  (w divisors) . ((x - centres) / divisors)  +  w . centres */
#ifndef LY_WEIGHTS_BALANCE_H
#define LY_WEIGHTS_BALANCE_H

#include "weights/tensor.h"

/* Fills a centre and a divisor for each column of `weight`, from `rows` ordinary inputs, after their norm,
 * that lie `stride` floats apart. Inputs that give no finite result get centres of 0 and divisors of 1.
 * Returns false if memory runs out. */
bool ly_balance_find(const float *inputs, size_t rows, size_t stride, const ly_tensor *weight, float *centres,
                     float *divisors);

#endif
