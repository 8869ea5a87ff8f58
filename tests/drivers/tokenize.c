/* Runs a tokenizer for tests/python/models/test_tokenizer.py.
 *
 *     tokenize TOKENIZER_JSON encode|decode|describe < records > records
 *
 * A record is a uint32_t length and that many bytes. `encode` answers a text with three records: its ids,
 * their starts, and the ids decoded. `decode` answers ids with their text. `describe` first writes the size
 * and the template's two sides, then answers a token with its id, or with nothing. */
#include <stdio.h>

#include "base/error.h"
#include "base/file.h"
#include "tokenizer/tokenizer.h"

typedef struct driver {
    ly_mapping json;
    ly_buffer image;
    ly_tokenizer *tokenizer;
    ly_buffer input;
    ly_buffer ids;
    ly_buffer plain_ids;
    ly_buffer starts;
    ly_buffer text;
} driver;

static bool read_record(ly_buffer *record) {
    uint32_t bytes = 0;
    ly_buffer_truncate(record, 0);
    return fread(&bytes, sizeof bytes, 1, stdin) == 1 && ly_buffer_extend(record, bytes) &&
           fread(record->data, 1, bytes, stdin) == bytes;
}

static layac_status write_record(const void *data, size_t bytes) {
    uint32_t length = (uint32_t)bytes;
    bool written = fwrite(&length, sizeof length, 1, stdout) == 1 &&
                   (bytes == 0 || fwrite(data, 1, bytes, stdout) == bytes);
    return written ? LAYAC_OK : ly_file_fail("write", "the output");
}

static layac_status decode(driver *state, const ly_buffer *ids) {
    ly_buffer_truncate(&state->text, 0);
    LY_TRY(ly_tokenizer_decode(state->tokenizer, (const uint32_t *)ids->data, ids->bytes / sizeof(uint32_t),
                               &state->text));
    return write_record(state->text.data, state->text.bytes);
}

/* Each way to ask for a part of the ids must give that part of `state->ids`. */
static layac_status check_parts(driver *state, ly_span text) {
    size_t count = state->ids.bytes / sizeof(uint32_t);
    size_t most = text.bytes % 11;
    ly_span all = ly_buffer_span(&state->ids);
    size_t kept_bytes = ly_min(most * sizeof(uint32_t), all.bytes);
    for (int way = 0; way < 3; way++) {
        bool keep_end = way == 2;
        size_t total = way == 0 ? count : 0;
        ly_buffer_truncate(&state->plain_ids, 0);
        LY_TRY(ly_tokenizer_encode_part(state->tokenizer, text, most, keep_end, &state->plain_ids,
                                        way == 0 ? NULL : &total));
        ly_span wanted = {all.data + (keep_end ? all.bytes - kept_bytes : 0), kept_bytes};
        if (total != count || !ly_span_equal(ly_buffer_span(&state->plain_ids), wanted)) {
            return ly_fail(LAYAC_ERROR_MODEL, "a part of the ids differs from the whole");
        }
    }
    return LAYAC_OK;
}

static layac_status encode(driver *state) {
    ly_span text = ly_buffer_span(&state->input);
    ly_buffer_truncate(&state->ids, 0);
    ly_buffer_truncate(&state->plain_ids, 0);
    ly_buffer_truncate(&state->starts, 0);
    LY_TRY(ly_tokenizer_encode(state->tokenizer, text, &state->ids, &state->starts));
    LY_TRY(ly_tokenizer_encode(state->tokenizer, text, &state->plain_ids, NULL));
    if (!ly_span_equal(ly_buffer_span(&state->ids), ly_buffer_span(&state->plain_ids))) {
        return ly_fail(LAYAC_ERROR_MODEL, "asking for starts changed the ids");
    }
    LY_TRY(check_parts(state, text));
    LY_TRY(write_record(state->ids.data, state->ids.bytes));
    LY_TRY(write_record(state->starts.data, state->starts.bytes));
    return decode(state, &state->ids);
}

static layac_status describe(driver *state) {
    uint32_t id = (uint32_t)ly_tokenizer_size(state->tokenizer);
    ly_tokenizer_template template = ly_tokenizer_get_template(state->tokenizer);
    LY_TRY(write_record(&id, sizeof id));
    LY_TRY(write_record(template.before, template.before_count * sizeof id));
    LY_TRY(write_record(template.after, template.after_count * sizeof id));
    while (read_record(&state->input)) {
        bool found = ly_tokenizer_find(state->tokenizer, ly_buffer_span(&state->input), &id);
        LY_TRY(write_record(&id, found ? sizeof id : 0));
    }
    return LAYAC_OK;
}

static layac_status run(driver *state, const char *path, const char *mode) {
    LY_TRY(ly_mapping_open(path, &state->json));
    LY_TRY(ly_tokenizer_compile(state->json.contents, &state->image));
    LY_TRY(ly_tokenizer_open(ly_buffer_span(&state->image), &state->tokenizer));
    if (strcmp(mode, "describe") == 0) {
        return describe(state);
    }
    while (read_record(&state->input)) {
        LY_TRY(strcmp(mode, "decode") == 0 ? decode(state, &state->input) : encode(state));
    }
    return LAYAC_OK;
}

int main(int argc, char **argv) {
    driver state = {0};
    layac_status status = argc == 3
                              ? run(&state, argv[1], argv[2])
                              : ly_fail(LAYAC_ERROR_ARGUMENT, "usage: tokenize FILE encode|decode|describe");
    if (status != LAYAC_OK) {
        (void)fprintf(stderr, "%s\n", layac_error_message());
    }
    ly_tokenizer_free(state.tokenizer);
    ly_mapping_close(&state.json);
    ly_buffer *buffers[] = {&state.image,     &state.input,  &state.ids,
                            &state.plain_ids, &state.starts, &state.text};
    for (size_t i = 0; i < sizeof buffers / sizeof(void *); i++) {
        ly_buffer_free(buffers[i]);
    }
    return status != LAYAC_OK;
}
