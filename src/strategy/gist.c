/* A long state is read in equal pieces, whose vectors are averaged. Taught files depend on all of this. */
#include "strategy/gist.h"

#include <stdlib.h>

#include "base/error.h"
#include "decision/embedding.h"
#include "taught/head.h"

enum { PIECE_TOKENS_MOST = 1024 };

/* NOLINTNEXTLINE(misc-no-recursion): the reader bounds the depth. */
static void write_values(ly_buffer *out, const ly_json *value, ly_span key) {
    if (value->type == LY_JSON_LIST || value->type == LY_JSON_OBJECT) {
        for (size_t i = 0; i < value->count; i++) {
            const bool is_list = value->type == LY_JSON_LIST;
            write_values(out, is_list ? &value->items[i] : &value->members[i].value,
                         is_list ? key : value->members[i].key);
        }
    } else if (value->type == LY_JSON_STRING) {
        ly_buffer_puts(out, out->bytes > 0 && value->text.bytes > 0 ? "\n" : "");
        ly_buffer_append(out, value->text.data, value->text.bytes);
    } else if (value->type != LY_JSON_NULL) {
        ly_buffer_puts(out, out->bytes > 0 ? "\n" : "");
        ly_buffer_append(out, key.data, key.bytes);
        ly_buffer_puts(out, key.bytes > 0 ? ": " : "");
        ly_json_write(out, value);
    }
}

void ly_gist_write_text(ly_buffer *out, const ly_json *state) {
    write_values(out, state, ly_span_of(""));
}

static layac_status take_piece(ly_receiver *receiver, const ly_row *row, const ly_row_outputs *outputs) {
    (void)row;
    ly_gist *gist = (ly_gist *)receiver;
    const size_t width = outputs->widths[LY_OUTPUT_VECTOR];
    float *piece = gist->vector + width;
    LY_TRY(ly_embedding_read(outputs, piece));
    for (size_t i = 0; i < width; i++) {
        gist->vector[i] += piece[i];
    }
    if (--gist->rows_out == 0) {
        ly_vector_normalize(gist->vector, width);
    }
    return LAYAC_OK;
}

layac_status ly_gist_start(ly_gist *gist, layac_model *embedder, const ly_json *state, ly_outbox *outbox) {
    const ly_model_traits *traits = ly_model_traits_of(embedder);
    *gist = (ly_gist){.receiver = {take_piece},
                      .state = state,
                      .vector = calloc(2 * traits->embedding_width, sizeof(float))};
    ly_buffer text = {0};
    ly_gist_write_text(&text, state);
    layac_status status =
        text.failed || !gist->vector
            ? ly_fail_memory()
            : ly_tokenizer_encode(traits->tokenizer, ly_buffer_span(&text), &gist->ids, NULL);
    ly_buffer_free(&text);
    LY_TRY(status);
    const ly_tokens all = ly_tokens_in(&gist->ids);
    const size_t pieces = ly_max(1, ly_ceil_div(all.count, ly_embedding_room(embedder, PIECE_TOKENS_MOST)));
    for (size_t i = 0; i < pieces; i++) {
        const size_t start = i * all.count / pieces;
        const size_t end = (i + 1) * all.count / pieces;
        ly_row row = ly_embedding_row(embedder, (ly_tokens){all.ids ? all.ids + start : NULL, end - start});
        row.owner = &gist->receiver;
        gist->tokens += ly_row_length(&row);
        gist->rows_out++;
        LY_TRY(ly_outbox_put(outbox, &row));
    }
    return LAYAC_OK;
}

void ly_gist_close(ly_gist *gist) {
    free(gist->vector);
    ly_buffer_free(&gist->ids);
    gist->vector = NULL;
}

/* ---- Many states ---- */

typedef struct gathering {
    ly_gist_order order;
    ly_outbox outbox;
    size_t started;
    size_t done;
    ly_gist gists[];
} gathering;

static void free_gathering(void *state) {
    gathering *self = state;
    for (size_t i = self->done; i < self->started; i++) {
        ly_gist_close(&self->gists[i]);
    }
    ly_outbox_free(&self->outbox);
    free(self);
}

static layac_status next_row(void *state, layac_job *job, ly_row *row) {
    (void)job;
    gathering *self = state;
    if (self->outbox.tokens == 0 && self->started < self->order.count) {
        const size_t index = self->started++;
        LY_TRY(ly_gist_start(&self->gists[index], self->order.embedder, &self->order.states[index],
                             &self->outbox));
    }
    ly_outbox_take(&self->outbox, row);
    return LAYAC_OK;
}

static layac_status feed(void *state, layac_job *job, const ly_row *row, const ly_row_outputs *outputs) {
    (void)job;
    gathering *self = state;
    const ly_gist_order *order = &self->order;
    ly_gist *gist = &self->gists[self->done];
    LY_TRY(take_piece(&gist->receiver, row, outputs));
    if (gist->rows_out > 0) {
        return LAYAC_OK;
    }
    const size_t width = outputs->widths[LY_OUTPUT_VECTOR];
    memcpy(order->vectors + self->done++ * width, gist->vector, width * sizeof(float));
    ly_gist_close(gist);
    if (order->progress && !order->progress(order->progress_user, "Embedding", self->done, order->count)) {
        return ly_fail(LAYAC_ERROR_CANCELLED, "teaching was cancelled");
    }
    return LAYAC_OK;
}

layac_status ly_gist_job_create(const ly_gist_order *order, layac_job **job) {
    static const ly_strategy strategy = {next_row, feed, free_gathering};
    *job = NULL;
    gathering *self = calloc(1, sizeof *self + order->count * sizeof *self->gists);
    if (!self) {
        return ly_fail_memory();
    }
    self->order = *order;
    return ly_job_create(&strategy, self, job);
}
