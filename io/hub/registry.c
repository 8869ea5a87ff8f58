/* A registry whose sources the hub resolves. */
#include <pthread.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/arguments.h"
#include "hub/settings.h"

typedef struct resolver {
    pthread_mutex_t lock; /* Loads take turns, so that the caller's callbacks need no lock of their own. */
    ly_arena arena;
    layac_model_options model;
    layac_hub_options hub;
} resolver;

static const struct {
    layac_model_kind kind;
    const char *name;
    const char *source;
} published[] = {
    {LAYAC_MODEL_DECISION, "english", "convaiinnovations/laya"},
    {LAYAC_MODEL_DECISION, "multilingual", "convaiinnovations/laya/multilingual"},
    {LAYAC_MODEL_DECISION, "typed-decisions", "convaiinnovations/laya/typed-decisions"},
    {LAYAC_MODEL_EMBEDDER, "english", "granite-english"},
    {LAYAC_MODEL_EMBEDDER, "multilingual", "granite-multilingual"},
};

static layac_status resolve(void *user, layac_model_kind kind, const char *source, layac_model **model) {
    resolver *self = user;
    layac_hub_options hub = self->hub;
    hub.kind = kind == LAYAC_MODEL_EMBEDDER ? LAYAC_HUB_EMBEDDER : LAYAC_HUB_DECISION;
    layac_model_options options = self->model;
    if (kind == LAYAC_MODEL_EMBEDDER) { /* Custom kernels and back ends are made for the decision model. */
        static const char *const built_in[] = {"auto", "cpu", "cuda", "mlx", "ref", NULL};
        const ly_span device = {options.device, options.device ? strcspn(options.device, ":") : 0};
        options.device = ly_span_is_among(device, built_in) ? options.device : NULL;
        options.kernels = NULL;
    }
    char *path = NULL;
    pthread_mutex_lock(&self->lock);
    layac_status status = layac_hub_resolve(source, &hub, &path, NULL);
    status = status == LAYAC_OK ? layac_model_open(path, &options, model) : status;
    pthread_mutex_unlock(&self->lock);
    layac_free(path);
    return status;
}

static void release(void *user) {
    resolver *self = user;
    pthread_mutex_destroy(&self->lock);
    ly_arena_free(&self->arena);
    free(self);
}

static layac_status copy_options(resolver *self, const layac_model_options *model,
                                 const layac_hub_options *hub) {
    ly_hub checked;
    LY_TRY(ly_hub_init(hub, &checked));
    self->hub = checked.options;
    self->hub.size = sizeof self->hub;
    LY_TRY(ly_options_read(model, &self->model, sizeof self->model));
    self->model.size = sizeof self->model;
    const char **texts[] = {&self->model.device,  &self->model.precision, &self->model.isa,
                            &self->model.kernels, &self->model.cache_dir, &self->hub.token,
                            &self->hub.starter};
    for (size_t i = 0; i < LY_COUNT(texts); i++) {
        if (*texts[i] && !(*texts[i] = ly_arena_copy(&self->arena, ly_span_of(*texts[i])))) {
            return ly_fail_memory();
        }
    }
    return LAYAC_OK;
}

layac_status layac_hub_registry(const layac_model_options *model_options,
                                const layac_hub_options *hub_options, layac_registry **registry) {
    LY_REQUIRE(registry);
    *registry = NULL;
    resolver *self = malloc(sizeof *self);
    if (!self) {
        return ly_fail_memory();
    }
    *self = (resolver){.lock = PTHREAD_MUTEX_INITIALIZER};
    const layac_registry_options options = {sizeof options, resolve, release, self};
    layac_status status = copy_options(self, model_options, hub_options);
    status = status == LAYAC_OK ? layac_registry_create(&options, registry) : status;
    if (status != LAYAC_OK) {
        release(self);
        return status;
    }
    for (size_t i = 0; status == LAYAC_OK && i < LY_COUNT(published); i++) {
        status =
            layac_registry_set(*registry, published[i].kind, published[i].name, published[i].source, NULL);
    }
    if (status != LAYAC_OK) {
        layac_registry_release(*registry);
        *registry = NULL;
    }
    return status;
}
