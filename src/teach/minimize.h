/* L-BFGS, for smooth convex functions. */
#ifndef LY_TEACH_MINIMIZE_H
#define LY_TEACH_MINIMIZE_H

#include "layac.h"

typedef struct ly_objective {
    double (*evaluate)(void *user, const float *point, float *gradient);
    void *user;
    size_t size;
    size_t steps_max;
    double tolerance; /* It stops when two steps running gain less than this share of the value. */
} ly_objective;

/* `point` holds the start, and receives the result. */
layac_status ly_minimize(const ly_objective *objective, float *point);

#endif
