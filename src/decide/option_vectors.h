/* The sentence vectors of a list of options, shared by all jobs of the process that have that list.
 *
 * Jobs fill one together: each claims texts that lack a vector, and embeds them as rows of its own. None
 * waits for another, so a job also claims what others have claimed and not delivered. */
#ifndef LY_DECIDE_OPTION_VECTORS_H
#define LY_DECIDE_OPTION_VECTORS_H

#include "model/row.h"

/* Lists that no job uses are dropped, the least recently used first, to stay within these. */
enum { LY_OPTION_LISTS_MAX = 256, LY_OPTION_LIST_BYTES_MAX = 128 << 20 };

typedef struct ly_option_vectors ly_option_vectors;

/* Finds or starts the list, with a reference for the caller. `texts` holds `wordings` texts for each option
 * in turn, each after its length as a size_t. An option's vector is the mean of its texts'. The list keeps no
 * reference to the embedder. */
layac_status ly_option_vectors_get(const layac_model *embedder, ly_span texts, size_t options,
                                   size_t wordings, ly_option_vectors **vectors);
void ly_option_vectors_release(ly_option_vectors *vectors);

/* How many texts it has, if any still lacks its vector; else 0. */
size_t ly_option_vectors_pending(ly_option_vectors *vectors);

/* How many options are longer than the embedder reads of one. */
size_t ly_option_vectors_cut(const ly_option_vectors *vectors);

/* Picks a text that has no vector and is not yet in `claimed`, the caller's flag for each, and sets its flag.
 * The tokens live as long as the list. False if there is none. */
bool ly_option_vectors_claim(ly_option_vectors *vectors, bool *claimed, size_t *text, ly_tokens *tokens);

/* Delivers the outputs of a claimed text's row. */
layac_status ly_option_vectors_fill(ly_option_vectors *vectors, const layac_model *embedder, size_t text,
                                    const ly_row_outputs *outputs);

/* These two may be called once a claim has failed and all of the caller's claims are delivered. */

float ly_option_vectors_cosine(const ly_option_vectors *vectors, size_t option, const float *query);

/* The option's mean cosine with all the options. One with a high value is close to any text. */
float ly_option_vectors_centrality(const ly_option_vectors *vectors, size_t option);

#endif
