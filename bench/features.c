/* The C side of features.py: one feature through the library, with the time of the model's own steps apart.
 *
 *     time_feature ask|embed|teach|evaluate EMBEDDER TAUGHT FALLBACK MODEL...      "" for what is not needed
 *
 * Each line of input is a request, or examples as for layac_teach. It prints the milliseconds of the model's
 * steps. The models stay open, so only the first line loads them. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/program.h"
#include "base/clock.h"
#include "base/error.h"
#include "layac_eval.h"
#include "layac_fallback.h"
#include "layac_setup.h"
#include "layac_teach.h"
#include "json/json.h"

static double model_ms;

/* The linker sends the back end's calls of `step` here. */
#define METER(step, parameters, arguments)                                                                   \
    void real_##step parameters __asm__("__real_" #step);                                                    \
    void metered_##step parameters __asm__("__wrap_" #step);                                                 \
    void metered_##step parameters {                                                                         \
        const double start_ms = ly_clock_ms();                                                               \
        real_##step arguments;                                                                               \
        model_ms += ly_clock_ms() - start_ms;                                                                \
    }

METER(ly_cpu_run_linear, (ly_scratch * scratch, const ly_cpu_step *step), (scratch, step))
METER(ly_cpu_run_rows, (ly_scratch * scratch, const ly_cpu_step *step), (scratch, step))
METER(ly_cpu_run_attention, (ly_scratch * scratch, const ly_cpu_step *step, bool only_wanted),
      (scratch, step, only_wanted))

typedef struct session {
    layac_engine *engine;
    layac_context *context;
    layac_model *embedder;
    layac_fallback *fallback;

    /* Of the current line. */
    ly_span line;
    ly_arena arena;
    layac_query *query;
    layac_job *job;
    layac_eval *eval;
    layac_taught *taught;
    char *output;
} session;

static layac_status ask(session *self) {
    const layac_state *states = NULL;
    size_t count = 0;
    LY_TRY(layac_query_parse(self->engine, self->line.data, self->line.bytes, NULL, &self->query));
    LY_TRY(layac_query_states(self->query, &states, &count, NULL));
    const layac_ask_options options = {.size = sizeof options, .fail_together = true};
    LY_TRY(layac_ask(self->query, states, count, &options, &self->job));
    const layac_fallback_call call = {.size = sizeof call, .each_state = true};
    return self->fallback ? layac_fallback_amend(self->fallback, self->job, &call) : LAYAC_OK;
}

static layac_status embed(session *self) {
    const ly_json *request = NULL;
    LY_TRY(ly_json_parse(&self->arena, self->line, &request));
    const ly_json *states = ly_json_get(request, "states");
    const char **texts = ly_arena_alloc(&self->arena, states->count, sizeof *texts);
    float *vectors =
        ly_arena_alloc(&self->arena, states->count, layac_embed_width(self->embedder) * sizeof(float));
    if (!texts || !vectors) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < states->count; i++) {
        texts[i] = states->items[i].text.data;
    }
    return layac_embed(self->context, self->embedder, texts, NULL, states->count, NULL, vectors, NULL);
}

static layac_status teach(session *self) {
    const layac_teach_options options = {.size = sizeof options,
                                         .registry = layac_engine_registry(self->engine)};
    return layac_teach(self->context, layac_engine_model(self->engine), self->line.data, self->line.bytes,
                       &options, &self->taught, &self->output);
}

static layac_status record_case(session *self, size_t index, const ly_json *example) {
    char *texts[2] = {NULL, NULL};
    layac_json *response = NULL;
    layac_status status = layac_result_response(layac_job_result_at(self->job, index), &response);
    if (status == LAYAC_OK && layac_json_write(example, &texts[0]) == LAYAC_OK &&
        layac_json_write(response, &texts[1]) == LAYAC_OK) {
        status = layac_eval_add(self->eval, texts[0], strlen(texts[0]));
    }
    if (status == LAYAC_OK && texts[1]) {
        const layac_eval_outcome outcome = {
            .size = sizeof outcome, .response = texts[1], .response_bytes = strlen(texts[1])};
        status = layac_eval_record(self->eval, index, &outcome);
    }
    layac_json_free(response);
    layac_free(texts[0]);
    layac_free(texts[1]);
    return status;
}

/* The request also has the states' "cases". */
static layac_status evaluate(session *self) {
    const ly_json *request = NULL;
    LY_TRY(ly_json_parse(&self->arena, self->line, &request));
    LY_TRY(ask(self));
    LY_TRY(layac_eval_create(&self->eval));
    const ly_json *cases = ly_json_get(request, "cases");
    for (size_t i = 0; i < cases->count; i++) {
        LY_TRY(record_case(self, i, &cases->items[i]));
    }
    return layac_eval_report(self->eval, NULL, &self->output);
}

static void end_line(session *self) {
    layac_job_free(self->job);
    layac_query_release(self->query);
    layac_eval_free(self->eval);
    layac_taught_release(self->taught);
    layac_free(self->output);
    ly_arena_free(&self->arena);
    *self = (session){self->engine, self->context, self->embedder, self->fallback};
}

static layac_status run_lines(session *self, layac_status (*feature)(session *)) {
    layac_status status = LAYAC_OK;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t bytes = 0; status == LAYAC_OK && (bytes = getline(&line, &capacity, stdin)) > 0;) {
        model_ms = 0;
        self->line = (ly_span){line, (size_t)bytes};
        status = feature(self);
        end_line(self);
        if (status == LAYAC_OK) {
            printf("%f\n", model_ms);
            fflush(stdout);
        }
    }
    free(line);
    return status;
}

static layac_status run(session *self, int argc, char **argv) {
    const layac_model_options on_cpu = {.size = sizeof on_cpu, .device = "cpu"};
    const layac_setup setup = {.size = sizeof setup,
                               .models = (const char *const *)argv + 5,
                               .model_count = (size_t)argc - 5,
                               .embedder = argv[2],
                               .taught_path = argv[3][0] ? argv[3] : NULL,
                               .model_options = &on_cpu};
    LY_TRY(layac_engine_open(&setup, &self->engine));
    LY_TRY(layac_context_create(NULL, &self->context));
    if (argv[4][0]) {
        LY_TRY(layac_fallback_open(argv[4], NULL, &self->fallback));
    }
    if (strcmp(argv[1], "embed") == 0) {
        LY_TRY(layac_model_open(argv[2], &on_cpu, &self->embedder));
        return run_lines(self, embed);
    }
    if (strcmp(argv[1], "teach") == 0) {
        return run_lines(self, teach);
    }
    return run_lines(self, strcmp(argv[1], "evaluate") == 0 ? evaluate : ask);
}

int main(int argc, char **argv) {
    if (argc < 6) {
        fputs("usage: time_feature ask|embed|teach|evaluate EMBEDDER TAUGHT FALLBACK MODEL...\n", stderr);
        return 2;
    }
    session self = {0};
    const layac_status status = run(&self, argc, argv);
    if (status != LAYAC_OK) {
        fprintf(stderr, "time_feature: %s\n", layac_error_message());
    }
    layac_fallback_free(self.fallback);
    layac_model_release(self.embedder);
    layac_context_free(self.context);
    layac_engine_release(self.engine);
    return status == LAYAC_OK ? 0 : 1;
}
