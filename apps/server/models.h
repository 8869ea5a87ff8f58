/* The models in service, as versions. A request keeps the version that it began with, so a reload can neither
 * lose it nor change its models half-way. Any thread may use these. */
#ifndef SERVER_MODELS_H
#define SERVER_MODELS_H

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "layac_teach.h"
#include "json/json.h"

/* Fills job options with a new registry, and reads any taught file and calibration afresh. Their text goes
 * into the arena. The caller then owns what they hold, also after a failure. */
typedef struct server_source {
    layac_status (*open)(void *user, ly_arena *arena, layac_job_options *options);
    void *user;
} server_source;

typedef struct server_model {
    const char *name;
    const char *source;
    layac_model *model;
    const ly_json *info;
} server_model;

typedef struct server_version {
    atomic_size_t references;
    char id[48]; /* When it was loaded, and its number in this process: 20260102T030405Z-1. */
    time_t loaded;
    layac_job_options options;
    ly_arena arena;
    server_model *models; /* The decision models. A taught file may need none. */
    size_t model_count;
    const char *device;    /* Of the first model, or else of the embedder. */
    const ly_json *taught; /* As layac_taught_info gives it, or NULL. */
    bool has_embedders;
    const char *names; /* "auto" and theirs, with commas. */
} server_version;

typedef struct server_models {
    server_source source;
    bool is_sealed;    /* Drop the embedders that are not loaded, so that no request has to wait for one. */
    size_t models_max; /* 0 for any number. */
    pthread_mutex_t lock;
    server_version *current;
    size_t loads;
} server_models;

void server_models_init(server_models *models, server_source source, bool is_sealed);
void server_models_free(server_models *models);

/* Loads all models beside those in service, has each answer a request, and only then switches. One thread at
 * a time. */
layac_status server_models_load(server_models *models);

/* The current version with a reference for the caller, or NULL before the first. */
server_version *server_models_take(server_models *models);
void server_version_release(server_version *version);

/* The name of the model that has this name, alias or published id; or NULL. */
const char *server_version_find(const server_version *version, ly_span name);

/* The device of the model with this name, or of the first. */
const char *server_version_device(const server_version *version, const char *name);

/* The members of /health and of laya_status. `version` may be NULL. */
void server_version_describe(const server_version *version, ly_buffer *out);

#endif
