/* Sentence embedding: a vector of length 1 for each text, so that a dot product is a cosine.
 *
 *     const char *texts[] = {"My card has not arrived", "Where is my new card?"};
 *     float *vectors = malloc(2 * layac_embed_width(embedder) * sizeof(float));
 *     layac_status status = layac_embed(context, embedder, texts, NULL, 2, NULL, vectors, NULL);
 *
 * An embedder is a ModernBERT encoder that pools by its first token: a folder with config.json,
 * tokenizer.json and model.safetensors. layac_model_open opens it. Errors, threads and options follow
 * layac.h. */
#ifndef LAYAC_EMBED_H
#define LAYAC_EMBED_H

#include "layac.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The floats in one vector. 0 unless the model is an embedder. */
LAYAC_API size_t layac_embed_width(const layac_model *model);

typedef struct layac_embed_options {
    size_t size;
    size_t max_len; /* The most tokens in a row, special ones included. 0: all that the model reads. */
    layac_progress_fn progress; /* Counts texts. */
    void *progress_user;
    size_t *tokens; /* Unless it is NULL, the tokens of each row are added to it. */
} layac_embed_options;

#define LAYAC_EMBED_OPTIONS_INIT                                                                             \
    { .size = sizeof(layac_embed_options) }

/* Writes `count` vectors, in unpadded batches. Other jobs of the context advance too.
 *
 * `text_bytes` may be NULL if the texts end with NUL. `dropped` receives, for each text, how many tokens at
 * its end went unread. If it is NULL, a text that does not fit is refused, with the code
 * "max_tokens_exceeded". */
LAYAC_API layac_status layac_embed(layac_context *context, layac_model *embedder, const char *const *texts,
                                   const size_t *text_bytes, size_t count, const layac_embed_options *options,
                                   float *vectors, size_t *dropped);

#ifdef __cplusplus
}
#endif

#endif
