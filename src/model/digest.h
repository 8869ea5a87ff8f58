/* A model's name in other files: the same on every machine, at every precision, and after quantizing. */
#ifndef LY_MODEL_DIGEST_H
#define LY_MODEL_DIGEST_H

#include "model/model.h"

/* Sixteen hexadecimal digits. */
typedef struct ly_digest {
    char text[17];
} ly_digest;

ly_digest ly_digest_of(uint64_t hash);

/* It covers the weights, the settings that shape an answer, and the tokenizer. It tells checkpoints apart,
 * and is no defence against a forged one. */
ly_digest ly_model_digest(const layac_model *model);

/* The part that needs the original weights, so a quantized model records it. It leaves out the tokenizer and
 * most of the encoder's settings. Taught files and calibrations of layac 0.1.0 hold this one. */
ly_digest ly_model_weights_digest(const layac_model *model);

/* Whether a hash from a stored file is either of the two. */
bool ly_model_has_digest(const layac_model *model, const char *text);

/* For advice: the name that still gives a model which "starter" once stood for. NULL for any other hash. */
const char *ly_digest_earlier_starter(const char *hash);

#endif
