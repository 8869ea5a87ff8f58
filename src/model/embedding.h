/* The row that a sentence embedder reads, and the vector that comes of it. */
#ifndef LY_MODEL_EMBEDDING_H
#define LY_MODEL_EMBEDDING_H

#include "model/row.h"

/* Fails with LAYAC_ERROR_ARGUMENT unless the model is an embedder. */
layac_status ly_embedding_check_model(const layac_model *model);

/* The tokens of a text that fit in a row of `max_len`, or of all the model's positions if that is 0. */
size_t ly_embedding_room(const layac_model *embedder, size_t max_len);

/* The model's template around a text's tokens, which the row borrows. They must fit. */
ly_row ly_embedding_row(layac_model *embedder, ly_tokens text);

/* Writes the row's vector, of length 1. Outputs that are not finite fail with LAYAC_ERROR_NUMERIC. */
layac_status ly_embedding_read(const ly_row_outputs *outputs, float *vector);

float ly_embedding_dot(const float *a, const float *b, size_t width);

#endif
