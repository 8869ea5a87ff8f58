/* Loading a version, and saying what it holds. */
#include "server/version.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "server/metrics.h"

enum { DRIFT_ANSWERS = 2000 };

static const char PROBE[] =
    "{\"state\": \"The parcel has not arrived.\", \"questions\": {"
    "\"choice\": {\"type\": \"choice\", \"instructions\": \"Which team?\", \"criteria\": [\"billing\", "
    "\"delivery\"]}, "
    "\"score\": {\"type\": \"score\", \"instructions\": \"How urgent?\", \"criteria\": [\"low\", \"high\"]}, "
    "\"noul\": {\"type\": \"noul\", \"instructions\": \"Is it late?\"}}}";

/* ---- Loading ---- */

/* Weights that are damaged in a way that no check of the file can see give values that are not finite. */
static layac_status probe(layac_model *model, const char *source) {
    layac_context *context = NULL;
    char *response = NULL;
    LY_TRY(layac_context_create(NULL, &context));
    layac_status status = layac_predict(context, model, PROBE, strlen(PROBE), NULL, &response);
    layac_free(response);
    layac_context_free(context);
    return status == LAYAC_OK ? status
                              : ly_fail_within(LAYAC_ERROR_MODEL, "%s failed a trial request", source);
}

/* An embedder that is not loaded yet is dropped, unless a request may wait for it. */
static layac_status load_entry(server_version *version, const ly_json *entry, bool loads_on_demand) {
    layac_registry *registry = layac_engine_registry(version->engine);
    bool is_embedder = ly_json_is_text(ly_json_get(entry, "kind"), "embedder");
    server_model found = {.name = ly_json_get_text(entry, "name").data,
                          .source = ly_json_get_text(entry, "source").data};
    if (is_embedder && !ly_json_get_bool(entry, "loaded")) {
        version->has_embedders |= loads_on_demand;
        if (!loads_on_demand) {
            layac_registry_drop(registry, LAYAC_MODEL_EMBEDDER, found.name);
        }
        return LAYAC_OK;
    }
    layac_model *model = NULL;
    char *info = NULL;
    LY_TRY(layac_registry_get(registry, is_embedder ? LAYAC_MODEL_EMBEDDER : LAYAC_MODEL_DECISION, found.name,
                              &model));
    layac_model_release(model); /* The registry keeps it. */
    LY_TRY(ly_json_parse_result(&version->arena, layac_model_info(model, &info), &info, &found.info));
    if (version->model_count == 0) {
        version->device = ly_json_get_text(found.info, "device").data;
    }
    found.model = model;
    if (is_embedder) {
        version->embedder = version->embedder.model ? version->embedder : found;
        version->has_embedders = true;
        return LAYAC_OK;
    }
    version->models[version->model_count++] = found;
    return probe(model, found.source);
}

/* One of the models must be the file's. Each is checked, since the first check of a model reads its file. */
static layac_status take_taught(server_version *version, layac_taught *taught) {
    layac_registry *registry = layac_engine_registry(version->engine);
    bool has_match = version->model_count == 0;
    for (size_t i = 0; i < version->model_count; i++) {
        has_match |= layac_taught_check(taught, registry, version->models[i].model) == LAYAC_OK;
    }
    LY_TRY(has_match ? layac_drift_create(taught, DRIFT_ANSWERS, &version->drift) : LAYAC_ERROR_MODEL);
    char *info = NULL;
    return ly_json_parse_result(&version->arena, layac_taught_info(taught, &info), &info, &version->taught);
}

static layac_status list_names(server_version *version) {
    ly_buffer names = {0};
    ly_buffer_puts(&names, "auto");
    for (size_t i = 0; i < version->model_count; i++) {
        ly_buffer_printf(&names, ", %s", version->models[i].name);
    }
    version->names = ly_arena_copy(&version->arena, ly_buffer_span(&names));
    ly_buffer_free(&names);
    return version->names ? LAYAC_OK : ly_fail_memory();
}

static void count_batch(void *user, size_t rows, size_t tokens) {
    (void)user;
    server_observe(SERVER_BATCH_ROWS, (double)rows);
    server_observe(SERVER_BATCH_TOKENS, (double)tokens);
    server_count(SERVER_TOKENS, tokens);
}

static layac_status load(const server_settings *settings, server_version *version) {
    const layac_engine_options options = {
        .size = sizeof options, .batch_tokens = (size_t)settings->batch_tokens, .on_batch = count_batch};
    LY_TRY(settings->open(settings->user, options, &version->engine));
    char *json = NULL;
    const ly_json *info = NULL;
    LY_TRY(ly_json_parse_result(
        &version->arena, layac_registry_info(layac_engine_registry(version->engine), &json), &json, &info));
    const ly_json *entries = ly_json_get(info, "models");
    version->models = ly_arena_alloc(&version->arena, entries->count, sizeof *version->models);
    if (!version->models) {
        return ly_fail_memory();
    }
    for (const ly_json *entry = entries->items; entry < entries->items + entries->count; entry++) {
        LY_TRY(load_entry(version, entry, settings->loads_on_demand));
        if (settings->models_max > 0 && version->model_count > (size_t)settings->models_max) {
            return ly_fail(LAYAC_ERROR_ARGUMENT,
                           "this server keeps all its models loaded; name fewer, or unset LAYA_MAX_LOADED");
        }
    }
    if (settings->default_model && !server_version_find(version, ly_span_of(settings->default_model))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "LAYA_DEFAULT_MODEL names no model that --model loads");
    }
    layac_taught *taught = layac_engine_defaults(version->engine)->taught;
    LY_TRY(taught ? take_taught(version, taught) : LAYAC_OK);
    return list_names(version);
}

layac_status server_version_load(const server_settings *settings, server_version **version) {
    static atomic_size_t loads;
    server_version *self = calloc(1, sizeof *self);
    if (!self) {
        return ly_fail_memory();
    }
    self->references = 1;
    layac_status status = load(settings, self);
    if (status != LAYAC_OK) {
        server_version_release(self);
        return status;
    }
    struct tm parts;
    self->loaded = time(NULL);
    size_t bytes = strftime(self->id, sizeof self->id, "%Y%m%dT%H%M%SZ", gmtime_r(&self->loaded, &parts));
    snprintf(self->id + bytes, sizeof self->id - bytes, "-%zu", ++loads);
    *version = self;
    return LAYAC_OK;
}

void server_version_release(server_version *version) {
    if (version && --version->references == 0) {
        layac_drift_free(version->drift);
        layac_engine_release(version->engine);
        ly_arena_free(&version->arena);
        free(version);
    }
}

/* ---- Looking ---- */

static const char *find_by_name(const server_version *version, const char *name) {
    layac_model *model = NULL;
    const char *found = NULL;
    layac_registry_get(layac_engine_registry(version->engine), LAYAC_MODEL_DECISION, name, &model);
    for (size_t i = 0; i < version->model_count; i++) {
        found = version->models[i].model == model ? version->models[i].name : found;
    }
    layac_model_release(model);
    return found;
}

const char *server_version_find(const server_version *version, ly_span name) {
    static const char publisher[] = "convaiinnovations/";
    if (strlen(name.data) != name.bytes) {
        return NULL;
    }
    for (size_t i = 0; i < version->model_count; i++) {
        if (strchr(name.data, '/') && strcmp(version->models[i].source, name.data) == 0) {
            return version->models[i].name;
        }
    }
    /* The last part of a published id is a name or an alias. */
    bool published = strncasecmp(name.data, publisher, strlen(publisher)) == 0;
    return find_by_name(version, published ? strrchr(name.data, '/') + 1 : name.data);
}

const char *server_version_device(const server_version *version, const char *name) {
    for (size_t i = 0; name && i < version->model_count; i++) {
        if (strcmp(version->models[i].name, name) == 0) {
            return ly_json_get_text(version->models[i].info, "device").data;
        }
    }
    return version->device;
}

/* A model in the Hugging Face cache lies under its commit. */
static void put_revision(ly_buffer *out, const server_model *model) {
    static const char folder[] = "/snapshots/";
    const char *found = strstr(ly_json_get_text(model->info, "path").data, folder);
    ly_json_write_key(out, ly_span_of(model->name));
    if (found) {
        ly_json_write_string(out, (ly_span){found + strlen(folder), strcspn(found + strlen(folder), "/")});
    } else {
        ly_buffer_puts(out, "null");
    }
}

/* An object of each model's name to one of its facts, where it has that. */
static void put_each(ly_buffer *out, const char *key, const server_version *version, const char *fact) {
    ly_json_open_member(out, key, '{');
    for (size_t i = 0; version && i < version->model_count; i++) {
        const server_model *model = &version->models[i];
        if (!fact) {
            put_revision(out, model);
        } else if (ly_json_get_text(model->info, fact).data[0]) {
            ly_json_put_string(out, model->name, ly_json_get_text(model->info, fact).data);
        }
    }
    ly_buffer_putc(out, '}');
}

void server_version_describe(const server_version *version, ly_buffer *out) {
    ly_json_open_member(out, "loaded", '[');
    for (size_t i = 0; version && i < version->model_count; i++) {
        ly_json_write_comma(out);
        ly_json_write_string(out, ly_span_of(version->models[i].name));
    }
    ly_buffer_putc(out, ']');
    put_each(out, "revisions", version, NULL);
    ly_json_put_string(out, "device", version ? version->device : "auto");
    ly_json_put_bool(out, "device_is_preference", !version);
    put_each(out, "checkpoint_devices", version, "device");
    put_each(out, "checkpoint_precisions", version, "precision");
    put_each(out, "cpu_fallbacks", version, "device_note");
    if (version) {
        ly_json_put_string(out, "model_version", version->id);
    }
    if (version && version->taught) {
        ly_json_put_string(out, "taught", ly_json_get_text(version->taught, "hash").data);
    }
}
