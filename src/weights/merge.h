/* Adding low-rank updates to a checkpoint's weights. */
#ifndef LY_WEIGHTS_MERGE_H
#define LY_WEIGHTS_MERGE_H

#include "weights/safetensors.h"

/* The tensor whose contents start at `data` gains up @ down. */
typedef struct ly_low_rank {
    const void *data;
    ly_tensor up;
    ly_tensor down;
} ly_low_rank;

/* Writes every tensor of `base`, a mapped file, in its own number format. An updated one in bf16 becomes f16,
 * since bf16 would round a small update away. */
layac_status ly_merge_updates(const ly_safetensors *base, const ly_low_rank *updates, size_t count,
                              const char *path);

#endif
