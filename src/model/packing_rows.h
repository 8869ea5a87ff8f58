/* A few ordinary rows, from which a back end may learn what flows through a model while it packs. */
#ifndef LY_MODEL_PACKING_ROWS_H
#define LY_MODEL_PACKING_ROWS_H

#include "model/checkpoint.h"

enum { LY_PACKING_ROWS = 5, LY_PACKING_ROW_TOKENS_MAX = 56 };

/* It must not move, since the batch points into it. */
typedef struct ly_packing_rows {
    ly_batch batch;
    uint32_t ids[LY_PACKING_ROWS * LY_PACKING_ROW_TOKENS_MAX];
    uint32_t offsets[LY_PACKING_ROWS + 1];
    uint32_t types[LY_PACKING_ROWS];
} ly_packing_rows;

/* A row that the tokenizer cannot spell is left out, so the batch may be empty. */
layac_status ly_packing_rows_make(const ly_checkpoint *checkpoint, ly_packing_rows *rows);

#endif
