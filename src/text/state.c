/* Cleaning a state, and putting it under a key. What does not change is shared with the original. */
#include "text/state.h"

#include "base/error.h"

/* The mail is the state itself, an object's only member, or its "body". */
static layac_status clean(ly_arena *arena, ly_json *state, ly_mail *mail) {
    const ly_json *body = state;
    if (state->type == LY_JSON_OBJECT) {
        body = state->count == 1 ? &state->members[0].value : ly_json_get(state, "body");
    }
    if (!ly_json_is(body, LY_JSON_STRING)) {
        return LAYAC_OK;
    }
    LY_TRY(ly_mail_clean(arena, body->text, mail));
    const ly_json cleaned = ly_json_of_text(mail->text);
    if (body == state) {
        *state = cleaned;
        return LAYAC_OK;
    }
    ly_json_member *members = ly_arena_alloc(arena, state->count, sizeof *members);
    if (!members) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < state->count; i++) {
        const ly_json_member *member = &state->members[i];
        members[i] = (ly_json_member){member->key, &member->value == body ? cleaned : member->value};
    }
    state->members = members;
    return LAYAC_OK;
}

layac_status ly_state_prepare(ly_arena *arena, ly_json *state, ly_mail *mail, const char *key) {
    if (mail) {
        LY_TRY(clean(arena, state, mail));
    }
    if (!key || state->type != LY_JSON_STRING) {
        return LAYAC_OK;
    }
    ly_json_member *member = ly_arena_alloc(arena, 1, sizeof *member);
    if (!member) {
        return ly_fail_memory();
    }
    *member = (ly_json_member){ly_span_of(key), *state};
    *state = (ly_json){.type = LY_JSON_OBJECT, .count = 1, .members = member};
    return LAYAC_OK;
}

const char *ly_state_key_of(const ly_json *state) {
    const bool holds_one = state->type == LY_JSON_OBJECT && state->count == 1;
    return holds_one && state->members[0].value.type == LY_JSON_STRING ? state->members[0].key.data : "";
}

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

void ly_state_write_text(ly_buffer *out, const ly_json *state) {
    write_values(out, state, ly_span_of(""));
}
