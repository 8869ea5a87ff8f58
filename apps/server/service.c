/* Starting and stopping the shared parts, and reporting on them. */
#include "server/service.h"

#include <stdio.h>

#include "base/clock.h"
#include "server/limits.h"
#include "server/log.h"
#include "server/metrics.h"

static void log_loaded(server_service *service, const char *event, double started_ms) {
    server_version *version = server_models_take(&service->models);
    ly_buffer line = server_log_begin("info", event);
    server_version_describe(version, &line);
    ly_json_put_double(&line, "ms", ly_json_round(ly_clock_ms() - started_ms, 1));
    server_log_end(&line);
    server_version_release(version);
}

layac_status server_service_reload(server_service *service) {
    double started_ms = ly_clock_ms();
    layac_status status = server_models_load(&service->models);
    server_count(status == LAYAC_OK ? SERVER_RELOADS_DONE : SERVER_RELOADS_FAILED, 1);
    if (status == LAYAC_OK) {
        log_loaded(service, "reloaded", started_ms);
    } else {
        server_log_say("error", "reload_failed", layac_error_message());
    }
    return status;
}

static void load(server_task *task) {
    server_service *service = (server_service *)task;
    service->loading_is_posted = false;
    if (service->condition == SERVER_SERVING) {
        server_service_reload(service);
    } else if (service->condition == SERVER_LOADING) {
        double started_ms = ly_clock_ms();
        service->failure = server_models_load(&service->models);
        ly_buffer_puts(&service->failure_message, layac_error_message());
        service->condition = service->failure == LAYAC_OK ? SERVER_SERVING : SERVER_BROKEN;
        if (service->failure == LAYAC_OK) {
            log_loaded(service, "ready", started_ms);
        }
    }
}

void server_service_post_reload(server_service *service) {
    if (!atomic_exchange(&service->loading_is_posted, true)) {
        server_lane_post(&service->loader, &service->loading, load);
    }
}

layac_status server_service_start(server_service *service, const server_settings *settings) {
    *service = (server_service){.settings = *settings, .review_lock = PTHREAD_MUTEX_INITIALIZER};
    server_models_init(&service->models, settings->source, true);
    LY_TRY(server_engine_start(&service->engine, settings->batch_tokens));
    LY_TRY(server_lane_start(&service->reader, 1));
    LY_TRY(server_lane_start(&service->callers, SERVER_LANE_THREADS_MOST));
    LY_TRY(server_lane_start(&service->loader, 1));
    server_service_post_reload(service);
    return LAYAC_OK;
}

void server_service_stop(server_service *service) {
    server_lane_stop(&service->loader);
    server_lane_stop(&service->reader);
    server_lane_stop(&service->callers);
    server_engine_stop(&service->engine); /* Last: the reader may still be leaving server_engine_submit. */
    server_models_free(&service->models);
    pthread_mutex_destroy(&service->review_lock);
    ly_buffer_free(&service->failure_message);
}

layac_status server_service_hold(server_service *service, size_t *held, size_t bytes, bool is_small) {
    size_t most = SERVER_MEMORY_BYTES_MOST - (is_small ? 0 : SERVER_MEMORY_BYTES_FOR_SMALL);
    if (bytes > most) {
        return server_refuse_as("too_many", "the request and its answer would take over %zu MiB; split it",
                                most >> 20);
    }
    size_t used = service->memory_bytes;
    do {
        if (bytes > *held && used - *held + bytes > most) {
            return server_refuse_as("busy", "the server has no memory to spare for this request; try again");
        }
    } while (!atomic_compare_exchange_weak(&service->memory_bytes, &used, used - *held + bytes));
    *held = bytes;
    return LAYAC_OK;
}

/* ---- Reporting ---- */

/* NULL if there is no fallback. */
static const ly_json *fallback_info(const server_service *service, ly_arena *arena) {
    char *json = NULL;
    const ly_json *info = NULL;
    if (service->settings.fallback) {
        ly_json_parse_result(arena, layac_fallback_info(service->settings.fallback, &json), &json, &info);
    }
    return info;
}

void server_service_write_health(server_service *service, bool detailed, ly_buffer *out) {
    ly_buffer_puts(out, "{\"status\": \"ok\"");
    if (detailed) {
        ly_arena arena = {0};
        server_version *version = server_models_take(&service->models);
        server_version_describe(version, out);
        ly_json_copy_member(out, fallback_info(service, &arena), "breaker");
        server_version_release(version);
        ly_arena_free(&arena);
    }
    ly_buffer_putc(out, '}');
}

static void write_fallback_metrics(const ly_json *info, ly_buffer *out) {
    static const char *const states[] = {"closed", "open", "half-open"};
    static const char *const outcomes[] = {"answered", "failed", "skipped"};
    char series[64];
    for (size_t i = 0; i < LY_COUNT(states); i++) {
        snprintf(series, sizeof series, "layac_breaker_state{state=\"%s\"}", states[i]);
        server_metrics_write_one(out, series, i == 0 ? "1 for the state of the fallback's breaker." : NULL,
                                 ly_json_is_text(ly_json_get(info, "breaker"), states[i]));
    }
    server_metrics_write_one(out, "layac_breaker_openings_total", "How often it opened.",
                             (uint64_t)ly_json_get_integer(info, "opened"));
    for (size_t i = 0; i < LY_COUNT(outcomes); i++) {
        snprintf(series, sizeof series, "layac_fallback_calls_total{outcome=\"%s\"}", outcomes[i]);
        server_metrics_write_one(out, series, i == 0 ? "Calls of the fallback." : NULL,
                                 (uint64_t)ly_json_get_integer(info, outcomes[i]));
    }
}

void server_service_write_metrics(server_service *service, size_t connections, ly_buffer *out) {
    server_metrics_write(out);
    server_metrics_write_one(out, "layac_queue_requests", "Requests that wait or are being answered.",
                             service->queued);
    server_metrics_write_one(out, "layac_connections", "Open connections.", connections);
    server_metrics_write_one(out, "layac_request_memory_bytes", "The part of the memory budget in use.",
                             service->memory_bytes);
    server_metrics_write_one(out, "layac_log_lines_dropped_total",
                             "Lines lost to a stalled reader of the log.", server_log_dropped_lines());
    server_version *version = server_models_take(&service->models);
    char series[160];
    snprintf(series, sizeof series, "layac_info{version=\"%s\",model_version=\"%s\"}", layac_version(),
             version ? version->id : "");
    server_metrics_write_one(out, series, "The versions of the program and of its models.", 1);
    server_version_release(version);

    ly_arena arena = {0};
    const ly_json *info = fallback_info(service, &arena);
    if (info) {
        write_fallback_metrics(info, out);
    }
    ly_arena_free(&arena);
}
