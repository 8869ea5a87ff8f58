/* Reading a request of Jev or laya-serve. What the library checks is left to it. */
#include "server/exchange.h"

#include <stdio.h>

#include "base/utf8.h"
#include "server/limits.h"

enum { SHOWN_ID_BYTES = 60 };

/* ---- The request's own members ---- */

static layac_status refuse_members(const server_exchange *exchange) {
    static const char *const hooks[] = {"hooks", "hooks_raise", "hooks_timeout", "on_predict_start",
                                        "on_predict_end"};
    const ly_json *body = exchange->body;
    for (size_t i = 0; i < LY_COUNT(hooks); i++) {
        if (!ly_json_is_unset(ly_json_get(body, hooks[i]))) {
            return server_refuse("%s: a server runs no code from a request; remove it", hooks[i]);
        }
    }
    if (exchange->batch && !ly_json_is_unset(ly_json_get(body, "diagnostics"))) {
        return server_refuse("diagnostics: is not offered for a batch; remove it");
    }
    const ly_json *assets = ly_json_get(body, "assets");
    if (!ly_json_is_unset(assets) && !(assets->type == LY_JSON_OBJECT && assets->count == 0)) {
        return server_refuse_as("unsupported",
                                "assets: the models read only text; describe the image instead");
    }
    return LAYAC_OK;
}

static layac_status check_count(const ly_json *body, const char *key, int most) {
    const ly_json *value = ly_json_get(body, key);
    int64_t count = 0;
    if (!ly_json_is_unset(value) && (!ly_json_to_integer(value, &count) || count < 1 || count > most)) {
        return server_refuse("%s: give an integer from 1 to %d, or leave it out", key, most);
    }
    return LAYAC_OK;
}

static layac_status read_states(server_exchange *exchange) {
    const ly_json *states = ly_json_get(exchange->body, exchange->batch ? "states" : "state");
    if (states && !ly_json_is_unset(ly_json_get(exchange->body, exchange->batch ? "state" : "states"))) {
        return server_refuse("the request has both state and states, and only one would be read");
    }
    if (!exchange->batch) {
        exchange->states = states;
        exchange->state_count = 1;
        return ly_json_is_unset(states)
                   ? server_refuse_as("missing_field",
                                      "state: is %s; give the text or JSON value to ask about",
                                      ly_json_type_name(states))
                   : LAYAC_OK;
    }
    if (!ly_json_is(states, LY_JSON_LIST) || states->count == 0) {
        return server_refuse_as("missing_field", "states: give a list of one or more states");
    }
    if (states->count > SERVER_STATES_MAX) {
        return server_refuse_as("too_many", "states: has %zu, and the limit is %d; send several requests",
                                states->count, SERVER_STATES_MAX);
    }
    exchange->states = states->items;
    exchange->state_count = states->count;
    return check_count(exchange->body, "batch_size", INT32_MAX);
}

/* Gateways put the vendor before it. */
static bool names_jev(const char *model) {
    return strncmp(model, "jev", strlen("jev")) == 0 ||
           strncmp(model, "typesafe/jev", strlen("typesafe/jev")) == 0;
}

/* A name is only ever looked up among the loaded models. */
static layac_status read_model(server_exchange *exchange) {
    static const char *const routed[] = {"",           "auto", "convaiinnovations/laya", "laya-rl-agent",
                                         "gpt-6-luna", NULL};
    const ly_json *model = ly_json_get(exchange->body, "model");
    if (ly_json_is_unset(model)) {
        return LAYAC_OK;
    }
    if (model->type != LY_JSON_STRING) {
        return server_refuse("model: is %s; give a name from /v1/models", ly_json_type_name(model));
    }
    const char *name = model->text.data;
    if (ly_span_is_among(model->text, routed) ||
        (exchange->model = server_version_find(exchange->version, model->text))) {
        return LAYAC_OK;
    }
    if (names_jev(name) && !strpbrk(name + strcspn(name, "j"), "/\\")) {
        return LAYAC_OK;
    }
    if (strpbrk(name, "/\\") || name[0] == '.' || name[0] == '~') {
        return server_refuse_as("unknown_model", "model: is not loaded here; give one of: %s",
                                exchange->version->names);
    }
    exchange->notice = "model: no such model is loaded, so routing chose one";
    return LAYAC_OK;
}

/* ---- Questions ---- */

/* As the library words a path. */
static layac_status refuse_question(const char *code, ly_span id, const char *rest) {
    ly_buffer path = {0};
    size_t plain = strspn(id.data, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    ly_span shown = {id.data, ly_utf8_valid_prefix(id.data, ly_min(id.bytes, SHOWN_ID_BYTES))};
    if (plain > 0 && plain == id.bytes) {
        ly_buffer_printf(&path, ".%.*s", (int)shown.bytes, shown.data);
    } else {
        ly_buffer_putc(&path, '[');
        ly_json_write_string(&path, shown);
        ly_buffer_putc(&path, ']');
    }
    layac_status status = server_refuse_as(code, "questions%s%s", ly_buffer_span(&path).data, rest);
    ly_buffer_free(&path);
    return status;
}

static size_t count_children(const ly_json *value) {
    return ly_json_is(value, LY_JSON_LIST) || ly_json_is(value, LY_JSON_OBJECT) ? value->count : 0;
}

static layac_status check_question(const ly_json_member *question) {
    const ly_json *type = ly_json_get(&question->value, "type");
    if (ly_json_is_text(type, "box")) {
        return refuse_question("unsupported", question->key,
                               ".type: a box needs an image, and the models read only text");
    }
    size_t count = count_children(ly_json_get(&question->value, "criteria"));
    size_t most = ly_json_is_text(type, "score") ? SERVER_LEVELS_MAX : SERVER_OPTIONS_MAX;
    if (count > most) {
        char rest[128];
        snprintf(rest, sizeof rest, ".criteria: has %zu, and the limit is %zu; split the question", count,
                 most);
        return refuse_question("too_many", question->key, rest);
    }
    return LAYAC_OK;
}

static layac_status check_questions(const server_exchange *exchange) {
    const ly_json *questions = ly_json_get(exchange->body, "questions");
    if (!ly_json_is(questions, LY_JSON_OBJECT)) {
        return LAYAC_OK;
    }
    if (questions->count == 0 && exchange->dialect != SERVER_LAYA) {
        return server_refuse("questions: is empty; give at least one");
    }
    if (questions->count > SERVER_QUESTIONS_MAX) {
        return server_refuse_as("too_many", "questions: has %zu, and the limit is %d; send several requests",
                                questions->count, SERVER_QUESTIONS_MAX);
    }
    for (size_t i = 0; i < questions->count; i++) {
        LY_TRY(check_question(&questions->members[i]));
    }
    return LAYAC_OK;
}

static bool is_blank(const ly_json *value) {
    if (ly_json_is(value, LY_JSON_STRING)) {
        return strspn(value->text.data, " \t\n\v\f\r") == value->text.bytes;
    }
    return ly_json_is_unset(value) ||
           ((value->type == LY_JSON_LIST || value->type == LY_JSON_OBJECT) && value->count == 0);
}

/* Jev's instructions are optional. NULL if the question has some, or would mean nothing without. */
static const char *usual_instructions(const ly_json *question) {
    const ly_json *type = ly_json_get(question, "type");
    const ly_json *criteria = ly_json_get(question, "criteria");
    if (!is_blank(ly_json_get(question, "instructions"))) {
        return NULL;
    }
    bool described = false;
    for (size_t i = 0; ly_json_is(criteria, LY_JSON_OBJECT) && i < criteria->count; i++) {
        described |= !is_blank(&criteria->members[i].value);
    }
    return ly_json_is_text(type, "choice")  ? "Which option fits best?"
           : ly_json_is_text(type, "score") ? "Which level fits best?"
           : described                      ? "Is this true?"
                                            : NULL;
}

/* Null means unset, in a question as in the request. */
static void write_question(ly_buffer *out, const ly_json *question) {
    if (question->type != LY_JSON_OBJECT) {
        ly_json_write(out, question);
        return;
    }
    const char *instructions = usual_instructions(question);
    ly_buffer_putc(out, '{');
    for (const ly_json_member *each = question->members; each < question->members + question->count; each++) {
        if (each->value.type != LY_JSON_NULL && !(instructions && ly_span_is(each->key, "instructions"))) {
            ly_json_write_key(out, each->key);
            ly_json_write(out, &each->value);
        }
    }
    if (instructions) {
        ly_json_put_string(out, "instructions", instructions);
    }
    ly_buffer_putc(out, '}');
}

/* ---- The library's request ---- */

static void find_questions(server_exchange *exchange) {
    const ly_json *body = exchange->body;
    exchange->questions = ly_json_get(body, "questions");
    if (exchange->version->taught && ly_json_is_unset(exchange->questions) &&
        ly_json_is_unset(ly_json_get(body, "schema")) && ly_json_is_unset(ly_json_get(body, "preset"))) {
        exchange->questions = ly_json_get(exchange->version->taught, "questions");
    }
}

static void write_request(server_exchange *exchange) {
    const ly_json *body = exchange->body;
    const char *const left_out[] = {"model", exchange->batch ? "state" : "states", NULL};
    ly_buffer *out = &exchange->request;
    ly_buffer_putc(out, '{');
    for (size_t i = 0; i < body->count; i++) {
        const ly_json_member *member = &body->members[i];
        if (member->value.type == LY_JSON_NULL || ly_span_is_among(member->key, left_out)) {
            continue;
        }
        ly_json_write_key(out, member->key);
        if (!ly_span_is(member->key, "questions") || member->value.type != LY_JSON_OBJECT) {
            ly_json_write(out, &member->value);
            continue;
        }
        ly_buffer_putc(out, '{');
        for (size_t j = 0; j < member->value.count; j++) {
            ly_json_write_key(out, member->value.members[j].key);
            write_question(out, &member->value.members[j].value);
        }
        ly_buffer_putc(out, '}');
    }
    if (exchange->model) {
        ly_json_put_string(out, "model", exchange->model);
    }
    const layac_job_options *usual = &exchange->version->options;
    if (!usual->many_options && !usual->taught && ly_json_is_unset(ly_json_get(body, "many_options"))) {
        /* Options that fit are asked in one row, as laya-serve asks them; but taught ones as they were
         * taught. */
        ly_buffer_printf(out, ", \"many_options\": {\"method\": %s: %d}",
                         exchange->tournament_group ? "\"tournament\", \"group_size\"" : "\"auto\", \"fit\"",
                         exchange->tournament_group ? exchange->tournament_group : SERVER_OPTIONS_MAX);
    }
    if (exchange->min_confidence > 0 && ly_json_is_unset(ly_json_get(body, "min_confidence"))) {
        ly_json_put_double(out, "min_confidence", exchange->min_confidence);
    }
    ly_buffer_putc(out, '}');
}

layac_status server_exchange_read(server_exchange *exchange) {
    exchange->body = exchange->sent;
    if (exchange->sent->type != LY_JSON_OBJECT) {
        return server_refuse_as("missing_field", "the body is %s; give a JSON object",
                                ly_json_type_name(exchange->sent));
    }
    if (exchange->dialect == SERVER_OPENAI) {
        LY_TRY(server_decisions_read(exchange));
    } else if (exchange->dialect == SERVER_BY_NAME) {
        const ly_json *model = ly_json_get(exchange->body, "model");
        bool is_jev = ly_json_is(model, LY_JSON_STRING) && names_jev(model->text.data);
        exchange->dialect = is_jev ? SERVER_JEV : SERVER_LAYA;
    }
    LY_TRY(read_states(exchange));
    LY_TRY(refuse_members(exchange));
    int budget = exchange->token_budget ? exchange->token_budget : SERVER_MAX_LEN_MAX;
    LY_TRY(check_count(exchange->body, "max_len", budget));
    LY_TRY(check_count(exchange->body, "head_max_len", budget));
    LY_TRY(read_model(exchange));
    LY_TRY(check_questions(exchange));
    find_questions(exchange);
    write_request(exchange);
    return ly_buffer_status(&exchange->request);
}

void server_exchange_free(server_exchange *exchange) {
    ly_arena_free(&exchange->arena);
    ly_buffer_free(&exchange->request);
    exchange->sent = exchange->body = exchange->questions = exchange->states = NULL;
}
