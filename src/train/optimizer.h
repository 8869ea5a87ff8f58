/* AdamW on a network's updates, with the gradient's norm clipped to 1. */
#ifndef LY_TRAIN_OPTIMIZER_H
#define LY_TRAIN_OPTIMIZER_H

#include "train/network.h"

typedef struct ly_optimizer {
    ly_network *network;
    size_t threads;
    size_t steps;    /* Taken so far. */
    float *moments;  /* The running means of the gradients, and then of their squares. */
    double *squares; /* Scratch: for each update, the sum of its squared gradients. */
} ly_optimizer;

/* Draws each down at random, and leaves each up zero, so the network still answers as its plan does. Free the
 * optimizer also after a failure. */
layac_status ly_optimizer_start(ly_optimizer *optimizer, ly_network *network, size_t threads, uint64_t seed);
void ly_optimizer_free(ly_optimizer *optimizer);

/* Moves the parameters, and clears their gradients. If one is not finite, it fails and changes nothing. */
layac_status ly_optimizer_step(ly_optimizer *optimizer, double rate);

/* The share of the full rate at a step, counted from 0: it rises for a tenth of them, and then falls to 0. */
double ly_optimizer_schedule(size_t step, size_t steps);

#endif
