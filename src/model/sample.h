/* A few ordinary rows, from which a back end may learn what flows through a model while it packs. */
#ifndef LY_MODEL_SAMPLE_H
#define LY_MODEL_SAMPLE_H

#include "model/checkpoint.h"

enum { LY_SAMPLE_ROWS = 5, LY_SAMPLE_ROW_TOKENS_MOST = 56 };

/* It must not move, since the batch points into it. */
typedef struct ly_sample_batch {
    ly_batch batch;
    uint32_t ids[LY_SAMPLE_ROWS * LY_SAMPLE_ROW_TOKENS_MOST];
    uint32_t offsets[LY_SAMPLE_ROWS + 1];
    uint32_t types[LY_SAMPLE_ROWS];
} ly_sample_batch;

/* A row that the tokenizer cannot spell is left out, so the batch may be empty. */
layac_status ly_sample_batch_make(const ly_checkpoint *checkpoint, ly_sample_batch *sample);

#endif
