/* Sentence vectors. */
#include "model/embedding.h"

#include <math.h>

#include "base/error.h"

layac_status ly_embedding_check_model(const layac_model *model) {
    if (ly_model_traits_of(model)->embedding_width == 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "the model is a Laya checkpoint; give a sentence embedder, such as granite-english");
    }
    return LAYAC_OK;
}

size_t ly_embedding_room(const layac_model *embedder, size_t max_len) {
    const ly_model_traits *traits = ly_model_traits_of(embedder);
    size_t length = max_len ? ly_min(max_len, traits->plan->max_positions) : traits->plan->max_positions;
    return length - ly_min(length, traits->template.before_count + traits->template.after_count);
}

ly_row ly_embedding_row(layac_model *embedder, ly_tokens text) {
    static const uint32_t first = 0;
    const ly_tokenizer_template *template = &ly_model_traits_of(embedder)->template;
    return (ly_row){.model = embedder,
                    .pieces = {{template->before, template->before_count},
                               text,
                               {template->after, template->after_count}},
                    .wanted = &first,
                    .wanted_count = 1};
}

layac_status ly_embedding_read(const ly_row_outputs *outputs, float *vector) {
    const float *hidden = outputs->values[LY_OUTPUT_VECTOR];
    size_t width = outputs->widths[LY_OUTPUT_VECTOR];
    double squares = 0;
    for (size_t i = 0; i < width; i++) {
        squares += (double)hidden[i] * hidden[i];
    }
    if (!isfinite(squares) || squares == 0) {
        return ly_fail(LAYAC_ERROR_NUMERIC,
                       "the embedder computed a vector that is zero or not finite; try the "
                       "precision f32, and if that fails too, its weights are damaged");
    }
    double scale = 1 / sqrt(squares);
    for (size_t i = 0; i < width; i++) {
        vector[i] = (float)(hidden[i] * scale);
    }
    return LAYAC_OK;
}

/* Separate sums, so that the compiler may use vector instructions. */
float ly_embedding_dot(const float *a, const float *b, size_t width) {
    enum { LANES = 16 };
    float sums[LANES] = {0};
    size_t whole = width - width % LANES;
    for (size_t i = 0; i < whole; i += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            sums[lane] += a[i + lane] * b[i + lane];
        }
    }
    for (size_t i = whole; i < width; i++) {
        sums[i - whole] += a[i] * b[i];
    }
    float sum = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        sum += sums[lane];
    }
    return sum;
}
