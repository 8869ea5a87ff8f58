/* A head on a sentence embedder: a linear layer, and some of the examples to compare with. */
#ifndef LY_STRATEGY_TAUGHT_HEAD_H
#define LY_STRATEGY_TAUGHT_HEAD_H

#include <stddef.h>

enum { LY_HEAD_WIDTH_MOST = 8192, LY_HEAD_OPTIONS_MOST = 1024 };

typedef struct ly_head {
    size_t width;
    size_t options;
    const float *mean;      /* [width]: of the examples' gists. */
    const float *weights;   /* [options, width + 1]: the last of a row is its bias. */
    const float *exemplars; /* [starts[options], width]: centred gists, by option. */
    const size_t *starts;   /* [options + 1] */
} ly_head;

/* A vector of length 0 stays as it is. */
void ly_vector_normalize(float *vector, size_t width);

/* Subtracts the mean, and normalizes again. `centred` may be `gist`. */
void ly_head_centre(const ly_head *head, const float *gist, float *centred);

/* Writes two opinions on each option: the linear layer's logit, and one from the nearest exemplar. Returns
 * how familiar the text is, which is higher the more it is like an example. */
float ly_head_read(const ly_head *head, const float *centred, float *linear, float *near);

#endif
