/* Having a model or a service answer the cases, and recording how that was done. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/common/progress.h"
#include "cli/eval/eval.h"
#include "layac_request.h"

enum {
    TIMED_CASES = 200, /* With no rival, the rest are batched, which is faster and has no latency. */
    JOBS_AT_ONCE = 256,
    NOTES_MOST = 6,
    HOPELESS_FAILURES = 20 /* A service that has answered none of so many is not asked again. */
};

/* ---- Opening ---- */

static void start_setup(cli_eval_side *side, ly_span name) {
    ly_buffer_putc(&side->setup, '{');
    ly_json_put_bytes(&side->setup, "name", name);
}

/* Copies some members of `json`, and frees it. Of the machine's facts, it takes those of the CPU. */
static layac_status copy_facts(layac_status status, char *json, const char *const *keys, ly_buffer *out) {
    ly_arena arena = {0};
    const ly_json *facts = NULL;
    status = ly_json_parse_result(&arena, status, &json, &facts);
    const ly_json *cpu = ly_json_get(ly_json_get(facts, "devices"), "cpu");
    facts = cpu ? cpu : facts;
    for (; *keys; keys++) {
        ly_json_copy_member(out, facts, *keys);
    }
    ly_arena_free(&arena);
    return status;
}

layac_status cli_eval_open_model(cli_eval_side *side, const char *name) {
    double started_ms = ly_clock_ms();
    LY_TRY(cli_pipeline_open(side->pipeline, side->model));
    double open_ms = ly_clock_ms() - started_ms;
    const char *chosen = side->model->chosen           ? side->model->chosen
                         : side->pipeline->taught.path ? side->pipeline->taught.path
                                                       : "auto";
    start_setup(side, name ? ly_span_of(name) : ly_path_last_part(chosen));
    ly_json_put_bytes(&side->setup, "model", ly_span_of(chosen));
    char *info = NULL;
    if (side->model->model) {
        layac_status status = layac_model_info(side->model->model, &info);
        LY_TRY(copy_facts(status, info, (const char *[]){"device", "precision", "kernels", "threads", NULL},
                          &side->setup));
        ly_json_put_double(&side->setup, "open_ms", ly_json_round(open_ms, 1));
    }
    layac_status status = layac_system_info(&info);
    LY_TRY(copy_facts(status, info, (const char *[]){"processor", NULL}, &side->setup));
    ly_json_put_string(
        &side->setup, "timer",
        side->model->model
            ? "in the process, from a request's JSON to its response's, one case at a time; the model is open"
            : "in the process, from a request's JSON to its response's, one case at a time; a "
              "case that is the first to need a model waits for it");
    return LAYAC_OK;
}

layac_status cli_eval_open_remote(cli_eval_side *side, const char *url, const char *model) {
    const layac_remote_options options = {sizeof options, model};
    LY_TRY(layac_remote_open(url, &options, &side->remote));
    char *info = NULL;
    layac_status status = layac_remote_info(side->remote, &info);
    start_setup(side, ly_span_of(model ? model : "service"));
    LY_TRY(copy_facts(status, info, (const char *[]){"url", "protocol", "model", NULL}, &side->setup));
    ly_json_put_double(&side->setup, "timeout_ms", side->timeout_ms);
    ly_json_put_string(
        &side->setup, "timer",
        "at the client, from writing a request to checking its reply, one case at a time on a kept "
        "connection; the cold call connects, and failed calls are left out");
    return LAYAC_OK;
}

/* ---- Running ---- */

typedef struct runner {
    cli_eval *eval;
    cli_eval_side *side;
    size_t count;
    size_t done;
    layac_context *context;
    layac_job *jobs[JOBS_AT_ONCE];
    ly_buffer request;
    cli_progress progress;
} runner;

static layac_status write_request(runner *run, size_t index) {
    const cli_eval_case *which = (const cli_eval_case *)(const void *)run->eval->cases.data + index;
    ly_buffer_truncate(&run->request, 0);
    ly_buffer_printf(&run->request, "{\"state\": %s%s}", which->state, which->members);
    return ly_buffer_status(&run->request);
}

/* A failure that may lie with the case is part of the result. Any other ends the run. */
static layac_status record(runner *run, size_t index, layac_status status, ly_span response,
                           double latency_ms) {
    bool is_result = status == LAYAC_OK || status == LAYAC_ERROR_REQUEST || status == LAYAC_ERROR_NUMERIC ||
                     (status == LAYAC_ERROR_NETWORK && run->side->remote);
    if (!is_result) {
        return status;
    }
    layac_eval_outcome outcome = {
        sizeof outcome, run->side->against, status == LAYAC_OK ? response.data : NULL,
        response.bytes, layac_error_code(), layac_error_message(),
        latency_ms};
    run->side->answered += status == LAYAC_OK;
    cli_progress_report(&run->progress, run->side->against ? "Asking the rival" : "Evaluating", ++run->done,
                        run->count);
    return layac_eval_record(run->eval->scores, index, &outcome);
}

/* A service knows neither mail cleaning nor presets, so it is sent the state that they make. */
static layac_status expand_request(runner *run) {
    ly_buffer *out = &run->request;
    ly_arena arena = {0};
    char *json = NULL;
    const ly_json *expansion = NULL;
    layac_status status =
        ly_json_parse_result(&arena, layac_expand(out->data, out->bytes, &json), &json, &expansion);
    if (status == LAYAC_OK) {
        ly_buffer_truncate(out, 0);
        ly_buffer_putc(out, '{');
        ly_json_put_value(out, "state", ly_json_get(expansion, "states")->items);
        ly_json_copy_member(out, expansion, "questions");
        ly_buffer_putc(out, '}');
        status = ly_buffer_status(out);
    }
    ly_arena_free(&arena);
    return status;
}

static layac_status ask_service(runner *run) {
    const layac_remote_call call = {sizeof call, run->side->timeout_ms};
    size_t hopeless = 0;
    for (size_t i = 0; i < run->count; i++) {
        if (hopeless == HOPELESS_FAILURES && run->side->answered == 0) {
            cli_eval_note(run->eval,
                          "the rival failed %d times and never answered, so the other cases were not sent",
                          HOPELESS_FAILURES);
            break;
        }
        LY_TRY(write_request(run, i));
        const cli_questions *questions = &run->eval->questions;
        layac_status status = questions->clean_mail || questions->preset ? expand_request(run) : LAYAC_OK;
        char *response = NULL;
        double started_ms = ly_clock_ms();
        if (status == LAYAC_OK) {
            status = layac_remote_predict(run->side->remote, run->request.data, run->request.bytes, &call,
                                          &response);
        }
        double latency_ms = ly_clock_ms() - started_ms;
        hopeless += status == LAYAC_ERROR_NETWORK;
        status = record(run, i, status, ly_span_of(response ? response : ""), latency_ms);
        layac_free(response);
        LY_TRY(status);
    }
    return LAYAC_OK;
}

static layac_status record_job(runner *run, size_t index, const layac_job *job, double latency_ms) {
    const char *warning = NULL;
    for (size_t i = 0; !run->side->against && (warning = layac_job_warning(job, i)); i++) {
        cli_eval_note(run->eval, "%s",
                      run->eval->note_count < NOTES_MOST ? warning : "further warnings are left out");
    }
    ly_span response = {0};
    layac_status status = layac_job_result(job, &response.data, &response.bytes);
    return record(run, index, status, response, latency_ms);
}

/* Runs `count` cases together. A lone one is timed, if `timed`. */
static layac_status run_jobs(runner *run, size_t first, size_t count, bool timed) {
    double started_ms = 0;
    for (size_t i = 0; i < count; i++) {
        LY_TRY(write_request(run, first + i));
        layac_job_options options = run->side->pipeline->options;
        options.user = (void *)&run->jobs[i];
        started_ms = ly_clock_ms();
        layac_status status = layac_job_create(run->side->model->model, run->request.data, run->request.bytes,
                                               &options, &run->jobs[i]);
        LY_TRY(status == LAYAC_OK ? layac_context_submit(run->context, run->jobs[i])
                                  : record(run, first + i, status, (ly_span){0}, 0));
    }
    for (bool more = true; more;) {
        more = layac_context_step(run->context);
        double latency_ms = timed ? ly_clock_ms() - started_ms : 0;
        for (layac_job *job = NULL; (job = layac_context_next(run->context));) {
            size_t slot = (size_t)((layac_job **)layac_job_user(job) - run->jobs);
            LY_TRY(record_job(run, first + slot, job, latency_ms));
            layac_job_free(job);
            run->jobs[slot] = NULL;
        }
    }
    return LAYAC_OK;
}

static layac_status ask_model(runner *run) {
    LY_TRY(layac_context_create(NULL, &run->context));
    size_t timed = run->eval->against ? run->count : ly_min(run->count, TIMED_CASES);
    for (size_t i = 0; i < timed; i++) {
        LY_TRY(run_jobs(run, i, 1, true));
    }
    double started_ms = ly_clock_ms();
    for (size_t i = timed; i < run->count; i += JOBS_AT_ONCE) {
        LY_TRY(run_jobs(run, i, ly_min(JOBS_AT_ONCE, run->count - i), false));
    }
    if (timed < run->count) {
        double seconds = (ly_clock_ms() - started_ms) / 1e3;
        ly_json_put_integer(&run->side->setup, "batched_cases", (int64_t)(run->count - timed));
        ly_json_put_double(&run->side->setup, "batched_per_second",
                           ly_json_round((double)(run->count - timed) / seconds, 1));
    }
    return LAYAC_OK;
}

layac_status cli_eval_run(cli_eval *eval, cli_eval_side *side) {
    runner run = {eval, side, eval->cases.bytes / sizeof(cli_eval_case), .progress = {.unit = "cases"}};
    layac_status status = side->remote ? ask_service(&run) : ask_model(&run);
    cli_status_line("");
    for (size_t i = 0; i < JOBS_AT_ONCE; i++) {
        layac_job_free(run.jobs[i]);
    }
    layac_context_free(run.context); /* Last: cancelling a job would overwrite the failure's message. */
    ly_buffer_free(&run.request);
    return status;
}
