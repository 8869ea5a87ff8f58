/* Moves a plan's weights to the GPU. */
#ifndef LY_CUDA_WEIGHTS_H
#define LY_CUDA_WEIGHTS_H

#include "backend/cuda/program.h"

/* Fills the program's memory and operands. `image` is what balance_pack wrote, or NULL. */
layac_status load_weights(ly_program *program, const ly_backend_options &options, const void *image);

#endif
