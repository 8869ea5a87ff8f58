/* What a model keeps of its weights file. Once it is open it never reads that file again, so the file may be
 * overwritten, and the answers stay the same. */
#ifndef LY_MODEL_KEPT_H
#define LY_MODEL_KEPT_H

#include "model/checkpoint.h"

/* The tensors that a device reads at each run. It has packed or uploaded the others. */
typedef enum ly_keeping {
    LY_KEEP_TABLES,  /* The CPU looks rows up in the embeddings. */
    LY_KEEP_NOTHING, /* A GPU. */
    LY_KEEP_ALL      /* The reference back end, and plug-ins. */
} ly_keeping;

/* Copies those and the action head into an entry of the cache, and points the plan there. Sets the
 * checkpoint's `weights_hash`. With the entry in the cache, it reads nothing of the weights. */
layac_status ly_checkpoint_keep(ly_checkpoint *checkpoint, const ly_cache *cache, ly_keeping keeping);

#endif
