/* Loading, probing and switching versions. */
#include "server/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"

static const char PROBE[] =
    "{\"state\": \"The parcel has not arrived.\", \"questions\": {"
    "\"choice\": {\"type\": \"choice\", \"instructions\": \"Which team?\", \"criteria\": [\"billing\", "
    "\"delivery\"]}, "
    "\"score\": {\"type\": \"score\", \"instructions\": \"How urgent?\", \"criteria\": [\"low\", \"high\"]}, "
    "\"noul\": {\"type\": \"noul\", \"instructions\": \"Is it late?\"}}}";

void server_models_init(server_models *models, server_source source, bool is_sealed) {
    *models = (server_models){source, is_sealed, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void server_models_free(server_models *models) {
    server_version_release(models->current);
    pthread_mutex_destroy(&models->lock);
}

server_version *server_models_take(server_models *models) {
    pthread_mutex_lock(&models->lock);
    server_version *version = models->current;
    if (version) {
        version->references++;
    }
    pthread_mutex_unlock(&models->lock);
    return version;
}

void server_version_release(server_version *version) {
    if (!version || --version->references > 0) {
        return;
    }
    for (size_t i = 0; i < version->model_count; i++) {
        layac_model_release(version->models[i].model);
    }
    layac_registry_release(version->options.registry);
    layac_taught_release(version->options.taught);
    ly_arena_free(&version->arena);
    free(version);
}

/* ---- Loading ---- */

/* Weights that are damaged in a way that no check of the file can see give values that are not finite. */
static layac_status probe(const server_version *version, const server_model *model) {
    const layac_job_options options = {sizeof options, .calibration = version->options.calibration};
    layac_context *context = NULL;
    char *response = NULL;
    LY_TRY(layac_context_create(NULL, &context));
    layac_status status = layac_predict(context, model->model, PROBE, strlen(PROBE), &options, &response);
    layac_free(response);
    layac_context_free(context);
    return status == LAYAC_OK ? status
                              : ly_fail(LAYAC_ERROR_MODEL, "%s failed a trial request: %s", model->source,
                                        layac_error_message());
}

static layac_status load_entry(server_version *version, layac_model_kind kind, const ly_json *entry,
                               server_model *model) {
    *model = (server_model){ly_json_get_text(entry, "name").data, ly_json_get_text(entry, "source").data};
    LY_TRY(layac_registry_get(version->options.registry, kind, model->name, &model->model));
    char *info = NULL;
    LY_TRY(ly_json_parse_result(&version->arena, layac_model_info(model->model, &info), &info, &model->info));
    version->device = version->device && model != version->models
                          ? version->device
                          : ly_json_get_text(model->info, "device").data;
    return LAYAC_OK;
}

static layac_status take_entry(server_version *version, const ly_json *entry, bool is_sealed) {
    if (ly_json_is_text(ly_json_get(entry, "kind"), "decision")) {
        server_model *model = &version->models[version->model_count++];
        LY_TRY(load_entry(version, LAYAC_MODEL_DECISION, entry, model));
        return probe(version, model);
    }
    if (!ly_json_get(entry, "loaded")->boolean) {
        version->has_embedders |= !is_sealed;
        if (is_sealed) {
            layac_registry_drop(version->options.registry, LAYAC_MODEL_EMBEDDER,
                                ly_json_get_text(entry, "name").data);
        }
        return LAYAC_OK;
    }
    server_model embedder;
    layac_status status = load_entry(version, LAYAC_MODEL_EMBEDDER, entry, &embedder);
    layac_model_release(embedder.model); /* The registry keeps it. */
    version->has_embedders = true;
    return status;
}

/* One of the models must be the file's. Each is checked, since the first check of a model reads its file. */
static layac_status check_taught(server_version *version) {
    layac_taught *taught = version->options.taught;
    bool has_match = version->model_count == 0;
    for (size_t i = 0; i < version->model_count; i++) {
        has_match |=
            layac_taught_check(taught, version->options.registry, version->models[i].model) == LAYAC_OK;
    }
    LY_TRY(has_match ? LAYAC_OK : LAYAC_ERROR_MODEL);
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

static layac_status load(const server_models *models, server_version *version) {
    LY_TRY(models->source.open(models->source.user, &version->arena, &version->options));
    layac_taught *taught = version->options.taught;
    LY_TRY(taught ? layac_taught_check(taught, version->options.registry, NULL)
                  : LAYAC_OK); /* Loads its embedder. */
    char *json = NULL;
    const ly_json *info = NULL;
    LY_TRY(ly_json_parse_result(&version->arena, layac_registry_info(version->options.registry, &json), &json,
                                &info));
    const ly_json *entries = ly_json_get(info, "models");
    version->models = ly_arena_alloc(&version->arena, entries->count, sizeof *version->models);
    if (!version->models) {
        return ly_fail_memory();
    }
    for (const ly_json *entry = entries->items; entry < entries->items + entries->count; entry++) {
        LY_TRY(take_entry(version, entry, models->is_sealed));
        if (models->models_max > 0 && version->model_count > models->models_max) {
            return ly_fail(LAYAC_ERROR_ARGUMENT,
                           "this server keeps all its models loaded; name fewer, or unset LAYA_MAX_LOADED");
        }
    }
    LY_TRY(taught ? check_taught(version) : LAYAC_OK);
    return list_names(version);
}

layac_status server_models_load(server_models *models) {
    server_version *version = malloc(sizeof *version);
    if (!version) {
        return ly_fail_memory();
    }
    *version = (server_version){.references = 1, .options = LAYAC_JOB_OPTIONS_INIT};
    layac_status status = load(models, version);
    if (status == LAYAC_OK) {
        struct tm parts;
        version->loaded = time(NULL);
        size_t bytes =
            strftime(version->id, sizeof version->id, "%Y%m%dT%H%M%SZ", gmtime_r(&version->loaded, &parts));
        snprintf(version->id + bytes, sizeof version->id - bytes, "-%zu", ++models->loads);
        pthread_mutex_lock(&models->lock);
        server_version *old = models->current;
        models->current = version;
        pthread_mutex_unlock(&models->lock);
        version = old;
    }
    server_version_release(version);
    return status;
}

/* ---- Looking ---- */

static const char *find_by_name(const server_version *version, const char *name) {
    layac_model *model = NULL;
    const char *found = NULL;
    layac_registry_get(version->options.registry, LAYAC_MODEL_DECISION, name, &model);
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
    for (size_t i = 0; i < version->model_count; i++) {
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
