/* Upstream's variables for where and how a model computes. Each stands in for an option that is not given. */
#ifndef LY_API_ENVIRONMENT_H
#define LY_API_ENVIRONMENT_H

#include "compute/backend.h"

typedef struct ly_device_name {
    char text[64];
} ly_device_name;

/* Takes LAYA_THREADS and LAYA_DEVICE. The options' device may then point into `name`. */
layac_status ly_environment_read(layac_model_options *options, ly_device_name *name);

/* Takes LAYA_CPU_AMP or LAYA_CUDA_AMP, whichever is the back end's, if `*precision` is NULL. */
layac_status ly_environment_precision(const ly_backend *backend, const char **precision);

#endif
