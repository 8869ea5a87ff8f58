/* Nothing is kept for a state: its route is worked out again when its result is written. */
#include "strategy/reception.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"
#include "strategy/expansion.h"
#include "strategy/routing/router.h"

enum { CAUSE_BYTES_MOST = 1000 };

typedef struct reception {
    /* Borrowed while the job is created. */
    const layac_model *pinned;
    const layac_job_options *options;
    const char *sample;

    /* The job's. */
    ly_arena *arena;
    ly_warnings *warnings;
    const ly_request *request;

    ly_expansion expansion;
    ly_router router;
    layac_model **models; /* By the router's index, as they are needed. NULL if the job has a model. */
    bool expects_english; /* The job's model is the one for English, and nothing has been said yet. */
} reception;

static void free_reception(void *state) {
    reception *self = state;
    for (size_t i = 0; self->models && i < self->router.model_count; i++) {
        layac_model_release(self->models[i]);
    }
    free(self);
}

/* ---- Reading ---- */

static void warn_of_mail(const reception *self) {
    const ly_request *request = self->request;
    size_t without = 0;
    for (size_t i = 0; self->expansion.mails && i < request->state_count; i++) {
        without += !self->expansion.mails[i].text.data;
    }
    if (without > 0) {
        ly_warn(
            self->warnings,
            "clean_mail: %zu of the %zu states could not be cleaned; give a string, or an object with one as "
            "\"body\"",
            without, request->state_count);
    }
}

/* A job with a model of its own is never routed, but should not pass for another model, or in silence read a
 * language that its model cannot. */
static layac_status read_for_own_model(reception *self) {
    const ly_json *root = self->expansion.root;
    const ly_registry_listing *models = NULL;
    size_t count = 0;
    if (self->options->registry) {
        LY_TRY(ly_registry_list(self->options->registry, LAYAC_MODEL_DECISION, self->arena, &models, &count));
    }
    const ly_json *named = ly_json_get(root, "model");
    ly_model_name name = {"auto"};
    bool is_other = ly_json_is(named, LY_JSON_STRING) &&
                    (!ly_model_name_read(named->text, &name) || strcmp(name.text, "auto") != 0);
    for (size_t i = 0; i < count; i++) {
        if (models[i].model == self->pinned) {
            is_other &= strcmp(models[i].name, name.text) != 0;
            self->expects_english |= strcmp(models[i].name, LY_NAME_ENGLISH) == 0;
        }
    }
    if (is_other && count > 0) {
        ly_warn(self->warnings, "model: %s was ignored, since one model was chosen for all requests",
                ly_describe(named).text);
    }
    return LAYAC_OK;
}

static layac_status open_router(reception *self) {
    LY_TRY(ly_router_read(self->arena, self->options->registry, self->expansion.root, self->options->lang,
                          &self->router));
    self->models =
        (layac_model **)ly_arena_alloc(self->arena, self->router.model_count, sizeof(layac_model *));
    return self->models ? LAYAC_OK : ly_fail_memory();
}

static layac_status read_request(void *state, ly_arena *arena, ly_span text, ly_warnings *warnings,
                                 ly_request *request) {
    reception *self = state;
    ly_expansion *expansion = &self->expansion;
    self->arena = arena;
    self->warnings = warnings;
    self->request = request;
    LY_TRY(ly_expansion_read(arena, text, warnings, expansion));
    LY_TRY(self->options->taught ? ly_expansion_add_taught(arena, expansion, self->options->taught)
                                 : LAYAC_OK);
    if (self->sample && ly_json_is_unset(ly_json_get(expansion->root, "state")) &&
        ly_json_is_unset(ly_json_get(expansion->root, "states"))) {
        LY_TRY(ly_expansion_set(arena, expansion, "state",
                                (ly_json){LY_JSON_STRING, .text = ly_span_of(self->sample)}));
    }
    LY_TRY(ly_request_check(arena, expansion->root, warnings, request));
    LY_TRY(ly_expansion_prepare_states(arena, expansion, &request->states, request->state_count));
    warn_of_mail(self);
    if (self->pinned) {
        return read_for_own_model(self);
    }
    return self->options->taught ? LAYAC_OK : open_router(self); /* Taught questions may need no model. */
}

/* ---- Placing ---- */

/* A model that cannot be had is passed over. One that is damaged, or badly set up, fails the job. */
static layac_status route_to_model(reception *self, const ly_json *state, ly_route *route) {
    ly_router *router = &self->router;
    layac_status status = LAYAC_OK;
    while (ly_router_route(router, state, route)) {
        const char *name = router->models[route->model].name;
        layac_model **model = &self->models[route->model];
        status = *model ? LAYAC_OK
                        : ly_registry_get(self->options->registry, LAYAC_MODEL_DECISION, name, false, model);
        if (status != LAYAC_ERROR_NOT_FOUND && status != LAYAC_ERROR_NETWORK) {
            return status;
        }
        router->failed[route->model] = true;
        const char *cause = layac_error_message();
        const size_t bytes = ly_utf8_valid_prefix(cause, ly_min(strlen(cause), CAUSE_BYTES_MOST));
        ly_warn(self->warnings, "the model %s was passed over: %.*s", name, (int)bytes, cause);
    }
    return status;
}

static layac_status place(void *state, size_t index, bool needs_language, ly_venue *venue) {
    reception *self = state;
    const ly_json *text = &self->request->states[index];
    ly_route route = {0};
    if (!self->pinned) {
        LY_TRY(self->models ? LAYAC_OK : open_router(self));
        LY_TRY(route_to_model(self, text, &route));
        venue->model = self->models[route.model];
    } else if (!needs_language && !self->expects_english) {
        return LAYAC_OK;
    } else if (index == 0) {
        LY_TRY(ly_router_read_language(self->expansion.root, self->options->lang, &self->router));
    }
    const char *language = self->router.language.text;
    if (!*language && !route.detected && (needs_language || self->expects_english)) {
        ly_language_detect(text, &route.detection);
    }
    venue->english = *language ? strcmp(language, "en") == 0 : !route.detection.is_foreign;
    if (self->expects_english && !venue->english) {
        self->expects_english = false;
        ly_warn(self->warnings,
                "a state does not look English, and the model is for English; route with the model auto");
    }
    return LAYAC_OK;
}

/* ---- Writing ---- */

static size_t restore_offset(const void *mail, size_t offset) {
    return ly_mail_offset(mail, offset);
}

static ly_omission omission_of(void *state, size_t index) {
    const ly_mail *mails = ((const reception *)state)->expansion.mails;
    return mails ? (ly_omission){mails[index].text.data, restore_offset, &mails[index]} : (ly_omission){0};
}

static void put(void *state, size_t index, const ly_answer *answers, ly_buffer *out) {
    const reception *self = state;
    if (self->expansion.schema.questions.count > 0) {
        ly_json_write_key(out, ly_span_of("values"));
        ly_schema_write_values(out, &self->expansion.schema, answers, &self->request->thresholds);
    }
    if (self->expansion.mails) {
        ly_buffer_puts(out, ", \"cleaning\": {");
        ly_mail_put_cuts(out, &self->expansion.mails[index]);
        ly_buffer_putc(out, '}');
    }
    ly_route route;
    if (self->models && ly_router_route(&self->router, &self->request->states[index], &route)) {
        ly_json_write_key(out, ly_span_of("routing"));
        ly_route_write(out, &self->router, &route);
    }
}

layac_status ly_reception_create(const layac_model *model, const layac_job_options *options,
                                 const char *sample, ly_front *front) {
    reception *self = malloc(sizeof *self);
    if (!self) {
        return ly_fail_memory();
    }
    *self = (reception){model, options, sample};
    *front = (ly_front){.state = self,
                        .read = read_request,
                        .place = place,
                        .omission_of = omission_of,
                        .put = put,
                        .free = free_reception};
    return LAYAC_OK;
}
