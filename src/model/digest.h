/* A model's name in other files: the same on every machine, at every precision, and after quantizing. */
#ifndef LY_MODEL_DIGEST_H
#define LY_MODEL_DIGEST_H

#include "model/model.h"

/* Sixteen hexadecimal digits. */
typedef struct ly_digest {
    char text[17];
} ly_digest;

ly_digest ly_digest_of(uint64_t hash);

/* It reads about a megabyte of the weights, once a model. It tells checkpoints apart, and is no defence
 * against a forged one. */
ly_digest ly_model_digest(const layac_model *model);

/* For advice: the name that still gives a model which "starter" once stood for. NULL for any other hash. */
const char *ly_digest_earlier_starter(const char *hash);

#endif
