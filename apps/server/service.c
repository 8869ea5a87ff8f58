/* Starting and stopping the shared parts, and loading models beside the requests. */
#include "server/service.h"

#include "base/clock.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/thread.h"

static void log_loaded(server_service *service, const char *event, double started_ms) {
    server_version *version = server_models_take(&service->models);
    ly_buffer line = server_log_begin("info", event);
    server_version_describe(version, &line);
    ly_json_put_double(&line, "ms", ly_json_round(ly_clock_ms() - started_ms, 1));
    server_log_end(&line);
    server_version_release(version);
}

layac_status server_service_reload(server_service *service) {
    pthread_mutex_lock(&service->reload_lock);
    double started_ms = ly_clock_ms();
    layac_status status = server_models_load(&service->models);
    server_count(status == LAYAC_OK ? SERVER_RELOADS_DONE : SERVER_RELOADS_FAILED, 1);
    if (status == LAYAC_OK) {
        log_loaded(service, "reloaded", started_ms);
    } else {
        server_log_say("error", "reload_failed", layac_error_message());
    }
    pthread_mutex_unlock(&service->reload_lock);
    return status;
}

/* The first load, and then each one that a signal asks for. */
static void *load(void *user) {
    server_service *service = user;
    double started_ms = ly_clock_ms();
    service->failure = server_models_load(&service->models);
    ly_buffer_puts(&service->failure_message, layac_error_message());
    pthread_mutex_lock(&service->lock);
    service->condition = service->failure == LAYAC_OK ? SERVER_SERVING : SERVER_BROKEN;
    if (service->failure == LAYAC_OK) {
        log_loaded(service, "ready", started_ms);
    }
    pthread_cond_broadcast(&service->changed);
    while (service->failure == LAYAC_OK && !service->is_stopping) {
        if (!service->wants_reload) {
            pthread_cond_wait(&service->changed, &service->lock);
            continue;
        }
        service->wants_reload = false;
        pthread_mutex_unlock(&service->lock);
        server_service_reload(service);
        pthread_mutex_lock(&service->lock);
    }
    pthread_mutex_unlock(&service->lock);
    return NULL;
}

static void tell_loader(server_service *service, bool *flag) {
    pthread_mutex_lock(&service->lock);
    *flag = true;
    pthread_cond_broadcast(&service->changed);
    pthread_mutex_unlock(&service->lock);
}

void server_service_request_reload(server_service *service) {
    tell_loader(service, &service->wants_reload);
}

server_version *server_service_await_version(server_service *service) {
    pthread_mutex_lock(&service->lock);
    while (service->condition == SERVER_LOADING) {
        pthread_cond_wait(&service->changed, &service->lock);
    }
    pthread_mutex_unlock(&service->lock);
    return server_models_take(&service->models);
}

layac_status server_service_start(server_service *service, const server_settings *settings) {
    *service = (server_service){.settings = *settings,
                                .peers.lock = PTHREAD_MUTEX_INITIALIZER,
                                .large_body_lock = PTHREAD_MUTEX_INITIALIZER,
                                .review_lock = PTHREAD_MUTEX_INITIALIZER,
                                .reload_lock = PTHREAD_MUTEX_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    ly_list_init(&service->peers.all);
    server_models_init(&service->models, settings->source, true);
    service->models.models_max = (size_t)settings->models_max;
    LY_TRY(server_engine_start(&service->engine, (size_t)settings->batch_tokens));
    return server_thread_start(&service->loader, load, service);
}

void server_service_stop(server_service *service) {
    tell_loader(service, &service->is_stopping);
    pthread_join(service->loader, NULL);
    server_engine_stop(&service->engine);
    server_models_free(&service->models);
    ly_buffer_free(&service->failure_message);
}
