/* From tokens back to text, and from text back to the strings of a JSON state. */
#include "decision/document.h"

#include "base/error.h"
#include "decision/response.h"
#include "unicode/character.h"

layac_status ly_document_open(const layac_model *model, const ly_json *state, ly_document *document) {
    *document = (ly_document){model, state};
    if (state->type != LY_JSON_STRING) {
        ly_json_write(&document->json, state);
        LY_TRY(ly_buffer_status(&document->json));
    }
    document->text = state->type == LY_JSON_STRING ? state->text : ly_buffer_span(&document->json);
    LY_TRY(ly_prompt_encode(model, document->text, &document->ids, NULL));
    document->body = (ly_body){ly_tokens_in(&document->ids), state->type == LY_JSON_LIST};
    return LAYAC_OK;
}

void ly_document_close(ly_document *document) {
    ly_buffer_free(&document->json);
    ly_buffer_free(&document->ids);
    ly_buffer_free(&document->starts);
}

layac_status ly_document_index(ly_document *document) {
    if (document->starts.bytes > 0) {
        return LAYAC_OK;
    }
    ly_buffer ids = {0};
    layac_status status = ly_prompt_encode(document->model, document->text, &ids, &document->starts);
    ly_buffer_free(&ids);
    uint32_t *starts = (uint32_t *)document->starts.data;
    for (size_t i = 0; status == LAYAC_OK && i < document->body.tokens.count; i++) {
        starts[i] = i == 0 ? 0 : (uint32_t)ly_max(starts[i], starts[i - 1]); /* NFC can reorder marks. */
    }
    return status;
}

static size_t start_of(const ly_document *document, size_t token) {
    return token < document->body.tokens.count ? ly_tokens_in(&document->starts).ids[token]
                                               : document->text.bytes;
}

ly_span ly_document_text_of(const ly_document *document, ly_range range) {
    const ly_span text = document->text;
    size_t start = start_of(document, range.start);
    size_t end = start_of(document, range.end);
    if (range.end > range.start && end == start_of(document, range.end - 1) && end < text.bytes) {
        ly_character_next(text, &end); /* Its last token ends inside a character. */
    }
    for (size_t next = start; next < end && ly_character_is_space(ly_character_next(text, &next));) {
        start = next;
    }
    for (size_t previous = end;
         previous > start && ly_character_is_space(ly_character_previous(text, &previous));) {
        end = previous;
    }
    return (ly_span){text.data + start, end - start};
}

/* ---- Places to cut ---- */

/* The characters around the start of a token: up to three before it, nearest first, and the one that it
 * starts with. All are 0 if the token continues a character. */
typedef struct surroundings {
    uint32_t before[3];
    uint32_t after;
} surroundings;

static surroundings look_around(const ly_document *document, size_t token) {
    surroundings around = {0};
    size_t at = start_of(document, token);
    if (token == 0 || at == start_of(document, token - 1) || at == document->text.bytes) {
        return around;
    }
    size_t next = at;
    around.after = ly_character_next(document->text, &next);
    for (size_t i = 0; i < LY_COUNT(around.before) && at > 0; i++) {
        around.before[i] = ly_character_previous(document->text, &at);
    }
    return around;
}

static bool is_one_of(uint32_t point, const char *marks) {
    return point > 0 && point < 0x80 && strchr(marks, (int)point);
}

/* The full stops and question marks of Chinese, Japanese, the Indic scripts, Arabic and Urdu. */
static bool always_ends_sentence(uint32_t point) {
    return point == 0x3002 || point == 0xFF01 || point == 0xFF1F || point == 0x0964 || point == 0x061F ||
           point == 0x06D4;
}

bool ly_document_breaks_before(const ly_document *document, size_t token) {
    const surroundings around = look_around(document, token);
    const uint32_t *before = around.before;
    if (before[0] == '\n' || always_ends_sentence(before[0])) {
        return true;
    }
    if (document->state->type != LY_JSON_STRING &&
        ((before[0] == 'n' && before[1] == '\\' && before[2] != '\\') ||
         (around.after == ' ' && before[0] == ',' && is_one_of(before[1], "\"}]")))) {
        return true;
    }
    bool is_closer = is_one_of(before[0], "\"')") || before[0] == 0x201D || before[0] == 0x2019;
    return ly_character_is_space(around.after) && is_one_of(before[is_closer], ".!?");
}

bool ly_document_spaces_before(const ly_document *document, size_t token) {
    return ly_character_is_space(look_around(document, token).after);
}

/* ---- The strings of a JSON state that a passage touches ---- */

/* It writes the state again, as ly_json_write does, to learn where each string lies. */
typedef struct walk {
    ly_buffer *out;
    const ly_omission *omission;
    size_t start; /* The passage, in bytes of the JSON. */
    size_t end;
    ly_buffer json;
    ly_buffer path; /* The items of a JSON list. */
} walk;

/* How many characters of a string start within the first `bytes` of its escaped form. */
static size_t count_characters(ly_span escaped, size_t bytes) {
    size_t count = 0;
    for (size_t at = 0; at < ly_min(bytes, escaped.bytes); count++) {
        if (ly_character_next(escaped, &at) == '\\') {
            at += escaped.data[at] == 'u' ? strlen("u0000") : 1;
        }
    }
    return count;
}

/* `start` and `end` count characters of `string`. */
static void put_range(ly_buffer *out, const ly_omission *omission, const char *string, size_t start,
                      size_t end) {
    if (omission->string && omission->string == string && start < end) {
        start = omission->restore(omission->user, start);
        end = omission->restore(omission->user, end - 1) + 1;
    }
    ly_json_put_integer(out, "start", (int64_t)start);
    ly_json_put_integer(out, "end", (int64_t)end);
}

/* The string that has just been written starts with its quote at `quote`. */
static void put_part(walk *work, const char *string, size_t quote) {
    size_t first = quote + 1;
    size_t end = work->json.bytes - 1;
    if (work->json.failed || ly_max(first, work->start) >= ly_min(end, work->end)) {
        return;
    }
    const ly_span escaped = {work->json.data + first, end - first};
    ly_json_write_comma(work->out);
    ly_buffer_putc(work->out, '{');
    ly_response_put_gathered(work->out, "path", '[', &work->path);
    put_range(work->out, work->omission, string,
              count_characters(escaped, ly_max(first, work->start) - first),
              count_characters(escaped, work->end - first));
    ly_buffer_putc(work->out, '}');
}

static void visit(walk *work, const ly_json *value) {
    size_t at = work->json.bytes;
    if (value->type != LY_JSON_LIST && value->type != LY_JSON_OBJECT) {
        ly_json_write(&work->json, value);
        if (value->type == LY_JSON_STRING) {
            put_part(work, value->text.data, at);
        }
        return;
    }
    const bool is_list = value->type == LY_JSON_LIST;
    const size_t path_bytes = work->path.bytes;
    ly_buffer_putc(&work->json, is_list ? '[' : '{');
    for (size_t i = 0; i < value->count && work->json.bytes < work->end; i++) {
        ly_json_write_comma(&work->path);
        if (is_list) {
            ly_json_write_comma(&work->json);
            ly_json_write_integer(&work->path, (int64_t)i);
        } else {
            ly_json_write_key(&work->json, value->members[i].key);
            ly_json_write_string(&work->path, value->members[i].key);
        }
        visit(work, is_list ? &value->items[i] : &value->members[i].value);
        ly_buffer_truncate(&work->path, path_bytes);
    }
    ly_buffer_putc(&work->json, is_list ? ']' : '}');
}

void ly_document_put_passage(ly_buffer *out, const ly_document *document, ly_span passage) {
    size_t at = (size_t)(passage.data - document->text.data);
    size_t start = ly_utf8_count(document->text.data, at);
    put_range(out, &document->omission, document->text.data, start,
              start + ly_utf8_count(passage.data, passage.bytes));
    ly_json_put_bytes(out, "text", passage);
    if (document->state->type == LY_JSON_STRING) {
        return;
    }
    walk work = {out, &document->omission, at, at + passage.bytes};
    ly_json_open_member(out, "parts", '[');
    visit(&work, document->state);
    ly_buffer_putc(out, ']');
    out->failed |= work.json.failed;
    ly_buffer_free(&work.json);
    ly_buffer_free(&work.path);
}
