/* Rewriting a request's tree. What does not change is shared with the original. */
#include "strategy/expansion.h"

#include "base/distinct.h"
#include "base/error.h"
#include "decision/request.h"
#include "taught/taught.h"

#define refuse(...) ly_fail(LAYAC_ERROR_REQUEST, __VA_ARGS__)

static layac_status set_member(ly_arena *arena, ly_json *object, ly_span key, ly_json value) {
    ly_json_member *members = ly_arena_alloc(arena, object->count + 1, sizeof *members);
    if (!members) {
        return ly_fail_memory();
    }
    size_t place = object->count;
    for (size_t i = 0; i < object->count; i++) {
        members[i] = object->members[i];
        place = ly_span_equal(members[i].key, key) ? i : place;
    }
    members[place] = (ly_json_member){key, value};
    *object = (ly_json){LY_JSON_OBJECT, .count = ly_max(object->count, place + 1), .members = members};
    return LAYAC_OK;
}

layac_status ly_expansion_set(ly_arena *arena, ly_expansion *expansion, const char *key, ly_json value) {
    ly_json *root = ly_arena_alloc(arena, 1, sizeof *root);
    if (!root) {
        return ly_fail_memory();
    }
    *root = *expansion->root;
    expansion->root = root;
    return set_member(arena, root, ly_span_of(key), value);
}

/* ---- Questions ---- */

enum { FROM_SCHEMA, FROM_PRESET, FROM_QUESTIONS, SOURCES };

/* A question of the request replaces the preset's of that id, in its place. */
static layac_status merge(ly_arena *arena, const ly_json *const sources[SOURCES], ly_json *questions) {
    size_t total = 0;
    for (size_t source = 0; source < SOURCES; source++) {
        total += sources[source]->count;
    }
    ly_json_member *members = ly_arena_alloc(arena, total, sizeof *members);
    size_t *first = ly_arena_alloc(arena, total, sizeof *first);
    if (!members || !first) {
        return ly_fail_memory();
    }
    size_t count = 0;
    for (size_t source = 0; source < SOURCES; source++) {
        for (size_t i = 0; i < sources[source]->count; i++) {
            members[count++] = sources[source]->members[i];
        }
    }
    LY_TRY(ly_distinct_find(&members->key, sizeof *members, total, first));
    count = 0;
    for (size_t i = 0; i < total; i++) {
        if (first[i] != i && first[i] < sources[FROM_SCHEMA]->count) {
            return refuse("%s: the schema has a property of that name; rename one of them",
                          ly_question_path(members[i].key).text);
        }
        members[first[i] == i ? count++ : first[i]] = members[i];
    }
    *questions = (ly_json){LY_JSON_OBJECT, .count = count, .members = members};
    return LAYAC_OK;
}

layac_status ly_expansion_read(ly_arena *arena, ly_span text, ly_warnings *warnings,
                               ly_expansion *expansion) {
    static const ly_json none = {LY_JSON_OBJECT};
    LY_TRY(ly_request_parse(arena, text, &expansion->root));
    const ly_json *schema = ly_json_get(expansion->root, "schema");
    const ly_json *preset = ly_json_get(expansion->root, "preset");
    const ly_json *own = ly_json_get(expansion->root, "questions");
    const bool has_fault =
        !ly_json_is_unset(own) && own->type != LY_JSON_OBJECT; /* For the reader to name. */
    if (has_fault || (ly_json_is_unset(schema) && ly_json_is_unset(preset))) {
        return LAYAC_OK;
    }
    const ly_json *sources[SOURCES] = {&expansion->schema.questions, &none,
                                       ly_json_is_unset(own) ? &none : own};
    if (!ly_json_is_unset(schema)) {
        LY_TRY(ly_schema_read(arena, schema, warnings, &expansion->schema));
    }
    if (!ly_json_is_unset(preset)) {
        const ly_preset *found = NULL;
        LY_TRY(ly_preset_find(preset, &found));
        LY_TRY(ly_json_parse(arena, ly_span_of(found->questions), &sources[FROM_PRESET]));
        expansion->state_key = found->state_key;
    }
    ly_json questions;
    LY_TRY(merge(arena, sources, &questions));
    return ly_expansion_set(arena, expansion, "questions", questions);
}

layac_status ly_expansion_add_taught(ly_arena *arena, ly_expansion *expansion, const layac_taught *file) {
    const ly_syllabus *taught = &file->syllabus;
    if (ly_json_is_unset(ly_json_get(expansion->root, "questions"))) {
        LY_TRY(ly_expansion_set(arena, expansion, "questions", *taught->questions));
    }
    const ly_json *asked = ly_json_get(expansion->root, "questions");
    for (size_t i = 0; *taught->state_key && !expansion->state_key && i < taught->questions->count; i++) {
        expansion->state_key =
            ly_json_find(asked, taught->questions->members[i].key, 0) ? taught->state_key : NULL;
    }
    return taught->clean_mail && ly_json_is_unset(ly_json_get(expansion->root, "clean_mail"))
               ? ly_expansion_set(arena, expansion, "clean_mail", (ly_json){LY_JSON_BOOL, .boolean = true})
               : LAYAC_OK;
}

/* ---- States ---- */

const char *ly_state_key_of(const ly_json *state) {
    return state->type == LY_JSON_OBJECT && state->count == 1 &&
                   state->members[0].value.type == LY_JSON_STRING
               ? state->members[0].key.data
               : "";
}

/* The mail is the state itself, an object's only member, or its "body". */
static layac_status clean_state(ly_arena *arena, ly_json *state, ly_mail *mail) {
    const bool is_object = state->type == LY_JSON_OBJECT;
    const bool is_alone = is_object && state->count == 1;
    const ly_json *body = is_alone    ? &state->members[0].value
                          : is_object ? ly_json_get(state, "body")
                                      : state;
    if (!ly_json_is(body, LY_JSON_STRING)) {
        return LAYAC_OK;
    }
    LY_TRY(ly_mail_clean(arena, body->text, mail));
    const ly_json cleaned = {LY_JSON_STRING, .text = mail->text};
    if (is_object) {
        return set_member(arena, state, is_alone ? state->members[0].key : ly_span_of("body"), cleaned);
    }
    *state = cleaned;
    return LAYAC_OK;
}

layac_status ly_expansion_prepare_states(ly_arena *arena, ly_expansion *expansion, const ly_json **states,
                                         size_t count) {
    const ly_json *wish = ly_json_get(expansion->root, "clean_mail");
    if (!ly_json_is_unset(wish) && wish->type != LY_JSON_BOOL) {
        return refuse("clean_mail: is %s; give true or false", ly_json_type_name(wish));
    }
    const bool cleans = !ly_json_is_unset(wish) && wish->boolean;
    if (!cleans && !expansion->state_key) {
        return LAYAC_OK;
    }
    ly_json *prepared = ly_arena_alloc(arena, count, sizeof *prepared);
    ly_mail *mails = cleans ? ly_arena_alloc(arena, count, sizeof *mails) : NULL;
    if (!prepared || (cleans && !mails)) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        prepared[i] = (*states)[i];
        LY_TRY(cleans ? clean_state(arena, &prepared[i], &mails[i]) : LAYAC_OK);
        if (expansion->state_key && prepared[i].type == LY_JSON_STRING) {
            const ly_json text = prepared[i];
            prepared[i] = (ly_json){LY_JSON_OBJECT};
            LY_TRY(set_member(arena, &prepared[i], ly_span_of(expansion->state_key), text));
        }
    }
    expansion->mails = mails;
    *states = prepared;
    return LAYAC_OK;
}
