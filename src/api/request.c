/* The public functions that look at a request and run no model. */
#include "layac_request.h"

#include "base/arguments.h"
#include "base/utf8.h"
#include "decision/limits.h"
#include "decision/request.h"
#include "strategy/expansion.h"
#include "strategy/routing/router.h"

/* What one call works in. Start from {0}. */
typedef struct workspace {
    ly_arena arena;
    ly_warnings warnings;
    ly_expansion expansion;
    ly_buffer out;
} workspace;

static layac_status finish(workspace *work, layac_status status, char **json) {
    ly_warnings_free(&work->warnings);
    ly_arena_free(&work->arena);
    return ly_buffer_finish(&work->out, status, json);
}

static layac_status write_routes(workspace *work, ly_span text, const layac_job_options *options) {
    ly_expansion *expansion = &work->expansion;
    ly_request request;
    ly_router router;
    LY_TRY(ly_expansion_read(&work->arena, text, &work->warnings, expansion));
    LY_TRY(ly_router_read(&work->arena, options->registry, expansion->root, options->lang, &router));
    LY_TRY(ly_expansion_set(&work->arena, expansion, "questions", (ly_json){LY_JSON_OBJECT}));
    LY_TRY(ly_request_check(&work->arena, expansion->root, &work->warnings, &request));
    LY_TRY(ly_expansion_prepare_states(&work->arena, expansion, &request.states, request.state_count));
    ly_buffer_puts(&work->out, request.is_batch ? "{\"results\": [" : "");
    for (size_t i = 0; i < request.state_count; i++) {
        ly_route route;
        ly_router_route(&router, &request.states[i], &route);
        ly_buffer_puts(&work->out, i > 0 ? ", " : "");
        ly_route_write(&work->out, &router, &route);
    }
    ly_buffer_puts(&work->out, request.is_batch ? "]}" : "");
    return LAYAC_OK;
}

layac_status layac_route(const char *request, size_t request_bytes, const layac_job_options *options,
                         char **json) {
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(request);
    layac_job_options settings = LAYAC_JOB_OPTIONS_INIT;
    LY_TRY(ly_options_read(options, &settings, sizeof settings));
    workspace work = {0};
    return finish(&work, write_routes(&work, (ly_span){request, request_bytes}, &settings), json);
}

static layac_status write_questions(workspace *work, ly_span text) {
    LY_TRY(ly_expansion_read(&work->arena, text, &work->warnings, &work->expansion));
    const ly_json *questions = ly_json_get(work->expansion.root, "questions");
    if (!ly_json_is(questions, LY_JSON_OBJECT)) {
        return ly_fail(LAYAC_ERROR_REQUEST,
                       "questions: is %s; give an object of id to question, a schema or a preset",
                       ly_json_type_name(questions));
    }
    ly_json_write(&work->out, questions);
    return LAYAC_OK;
}

layac_status layac_questions(const char *request, size_t request_bytes, char **json) {
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(request);
    workspace work = {0};
    return finish(&work, write_questions(&work, (ly_span){request, request_bytes}), json);
}

static layac_status write_expansion(workspace *work, ly_span text, const layac_taught *taught) {
    ly_expansion *expansion = &work->expansion;
    ly_buffer *out = &work->out;
    ly_request request;
    LY_TRY(ly_expansion_read(&work->arena, text, &work->warnings, expansion));
    LY_TRY(taught ? ly_expansion_add_taught(&work->arena, expansion, taught) : LAYAC_OK);
    LY_TRY(ly_request_check(&work->arena, expansion->root, &work->warnings, &request));
    LY_TRY(ly_expansion_prepare_states(&work->arena, expansion, &request.states, request.state_count));
    ly_buffer_puts(out, "{\"states\": ");
    ly_json_write(out, &(ly_json){LY_JSON_LIST, .count = request.state_count, .items = request.states});
    ly_buffer_puts(out, ", \"questions\": ");
    ly_json_write(out, ly_json_get(expansion->root, "questions"));
    ly_buffer_puts(out, ", \"values\": {");
    for (size_t i = 0; i < expansion->schema.questions.count; i++) {
        ly_json_write_key(out, expansion->schema.questions.members[i].key);
        ly_json_write(out, &expansion->schema.choices[i]);
    }
    ly_buffer_puts(out, "}, \"thresholds\": {");
    for (size_t i = 0; request.thresholds.enabled && i < request.question_count; i++) {
        ly_json_write_key(out, request.questions[i].id);
        ly_json_write_double(out, request.thresholds.of_bucket[ly_question_bucket(&request.questions[i])]);
    }
    ly_buffer_puts(out, "}}");
    return LAYAC_OK;
}

layac_status layac_expand(const char *request, size_t request_bytes, char **json) {
    return layac_expand_taught(NULL, request, request_bytes, json);
}

layac_status layac_expand_taught(const layac_taught *taught, const char *request, size_t request_bytes,
                                 char **json) {
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(request);
    workspace work = {0};
    return finish(&work, write_expansion(&work, (ly_span){request, request_bytes}, taught), json);
}

layac_status layac_presets(char **json) {
    LY_REQUIRE(json);
    ly_buffer out = {0};
    ly_buffer_putc(&out, '{');
    const ly_preset *preset = NULL;
    for (size_t i = 0; (preset = ly_preset_at(i)); i++) {
        ly_json_open_member(&out, preset->name, '{');
        ly_json_put_string(&out, "summary", preset->summary);
        ly_json_put_string(&out, "state_key", preset->state_key);
        ly_buffer_printf(&out, ", \"questions\": %s}", preset->questions);
    }
    ly_buffer_putc(&out, '}');
    return ly_buffer_take(&out, json);
}

static layac_status write_mail(workspace *work, ly_span text) {
    if (text.bytes > LY_REQUEST_BYTES_MOST) {
        return ly_fail_as(LAYAC_ERROR_REQUEST, "body_too_large", "the mail is past the limit of %d MiB",
                          LY_REQUEST_BYTES_MOST >> 20);
    }
    const size_t valid_bytes = ly_utf8_valid_prefix(text.data, text.bytes);
    if (valid_bytes < text.bytes) {
        return ly_fail(LAYAC_ERROR_REQUEST, "the mail is not valid UTF-8 at byte %zu", valid_bytes);
    }
    ly_mail mail;
    LY_TRY(ly_mail_clean(&work->arena, text, &mail));
    ly_buffer_puts(&work->out, "{\"text\": ");
    ly_json_write_string(&work->out, mail.text);
    ly_mail_put_cuts(&work->out, &mail);
    ly_buffer_putc(&work->out, '}');
    return LAYAC_OK;
}

layac_status layac_mail_clean(const char *text, size_t text_bytes, char **json) {
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(text);
    workspace work = {0};
    return finish(&work, write_mail(&work, (ly_span){text, text_bytes}), json);
}
