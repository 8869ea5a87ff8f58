/* The rows look like questions, and share no text with those that prove a precision. */
#include "model/packing_rows.h"

#include "base/error.h"
#include "model/model.h"

/* ^, # and | stand for the CLS, mask and separator tokens. An embedder has none of them. */
static const struct {
    ly_question_type type;
    const char *text;
} ROWS[LY_PACKING_ROWS] = {
    {LY_CHOICE,
     "^choice question: Which desk should read this?|# lost property# timetables# fares: prices "
     "and passes|I left a green umbrella on the 7:42 train to Leeds, and nobody answers the phone.|"},
    {LY_NOUL,
     "^noul question: Is the pump safe to restart?|# false: no, the statement does not hold# true: yes, "
     "the statement holds|{\"pump\": \"B2\", \"bar\": 6.4, \"leak\": true}|"},
    {LY_SCORE, "^score question: How pleased is the reader?|# level 0: bored# level 1: curious# level 2: "
               "gripped|Le premier chapitre est lent, mais je n'ai pas pu lâcher la suite.|"},
    {LY_CHOICE, "^choice question: What is asked for?|# recipe# repair# advice|Mein Fahrrad quietscht seit "
                "gestern. 自行车的刹车坏了。 Что мне делать?|"},
    {LY_CHOICE,
     "^choice question: What is the topic?|# weather# science# sport# other|Glaciers store most of the "
     "world's fresh water. When they melt faster than snow can replace them, rivers first swell and "
     "then run low.|"}};

static layac_status encode(const ly_checkpoint *checkpoint, const char *text, ly_buffer *ids) {
    while (*text) {
        const size_t bytes = strcspn(text, "^#|");
        if (bytes > 0) {
            LY_TRY(ly_tokenizer_encode(checkpoint->tokenizer, (ly_span){text, bytes}, ids, NULL));
        } else if (!checkpoint->is_embedder) {
            const uint32_t id = *text == '^'   ? checkpoint->cls_id
                                : *text == '#' ? checkpoint->mask_id
                                               : checkpoint->sep_id;
            ly_buffer_append(ids, &id, sizeof id);
        }
        text += ly_max(bytes, 1);
    }
    return ly_buffer_status(ids);
}

layac_status ly_packing_rows_make(const ly_checkpoint *checkpoint, ly_packing_rows *rows) {
    ly_batch *batch = &rows->batch;
    *batch = (ly_batch){0, 0, 0, rows->ids, rows->offsets, rows->types, rows->offsets};
    rows->offsets[0] = 0;
    layac_status status = LAYAC_OK;
    for (size_t row = 0; row < LY_PACKING_ROWS && status == LAYAC_OK; row++) {
        ly_buffer ids = {0};
        status = encode(checkpoint, ROWS[row].text, &ids);
        const size_t count = ly_min(ids.bytes / sizeof(uint32_t),
                                    ly_min(LY_PACKING_ROW_TOKENS_MAX, checkpoint->plan.max_positions));
        if (status == LAYAC_OK && count > 0) {
            memcpy(rows->ids + batch->token_count, ids.data, count * sizeof(uint32_t));
            batch->token_count += count;
            rows->types[batch->sequence_count] = ROWS[row].type;
            batch->wanted_count = ++batch->sequence_count;
            rows->offsets[batch->sequence_count] = (uint32_t)batch->token_count;
        }
        ly_buffer_free(&ids);
        status = status == LAYAC_ERROR_REQUEST ? LAYAC_OK : status;
    }
    return status;
}
