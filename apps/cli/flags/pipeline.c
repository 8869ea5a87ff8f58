/* From flags to a registry and job options. */
#include "cli/flags/pipeline.h"

#include "base/error.h"
#include "base/file.h"
#include "json/json.h"

static const cli_flag flags[] = {
    {"--taught", "FILE", "Ask the questions of a file from layac teach, and answer them as they were taught",
     CLI_TEXT, offsetof(cli_pipeline, taught.path)},
    {"--calibration", "FILE",
     "Use the temperatures, bins and thresholds of a file from layac calibrate, or from upstream", CLI_TEXT,
     offsetof(cli_pipeline, taught.calibration_path)},
    {"--long-input", "POLICY",
     "For a text that does not fit: scan it in windows, truncate it, or refuse it. Default: scan; for JSON "
     "requests and lint, truncate",
     CLI_WORD, offsetof(cli_pipeline, long_input), .words = CLI_WORDS("scan", "truncate", "refuse")},
    {"--many-options", "METHOD",
     "For a long list of labels: auto, shortlist, tournament, or fit them in one row. Default: auto; for "
     "JSON requests and lint, fit",
     CLI_WORD, offsetof(cli_pipeline, many_options),
     .words = CLI_WORDS("auto", "shortlist", "tournament", "fit")},
    {"--stability", NULL,
     "Ask a close call again in other orders of its options, average, and say whether it held", CLI_SWITCH,
     offsetof(cli_pipeline, stability)},
    {"--lang", "CODE",
     "The texts' language, such as de, so that routing need not guess it. With no --model, it implies "
     "--model auto",
     CLI_TEXT, offsetof(cli_pipeline, lang)},
    {"--embedder", "MODEL",
     "The sentence embedder that narrows many options and reads for taught questions: a folder, "
     "granite-english, granite-multilingual or "
     "org/repo. Default: by the text's language",
     CLI_TEXT, offsetof(cli_pipeline, embedder)},
    {NULL},
};

static void release(void *user) {
    cli_pipeline *pipeline = user;
    layac_registry_release(pipeline->options.registry);
    cli_taught_release(&pipeline->taught);
}

const cli_group cli_pipeline_group = {"Answering", flags, release};

static layac_status add_model(layac_registry *registry, const char *value, layac_model *model) {
    const char *source = cli_model_source(value);
    ly_span name =
        source > value ? (ly_span){value, (size_t)(source - value) - 1} : cli_model_name_of(source);
    ly_path text;
    LY_TRY(ly_path_format(&text, "%.*s", (int)name.bytes, name.data));
    layac_status status = layac_registry_set(registry, LAYAC_MODEL_DECISION, text.text, source, model);
    if (status == LAYAC_ERROR_ARGUMENT && source == value) { /* The folder's name is no fit. */
        return layac_registry_set(registry, LAYAC_MODEL_DECISION, "model", source, model);
    }
    return status;
}

static bool is_auto(const char *value) {
    return strcmp(value, "auto") == 0;
}

static layac_status count_entries(layac_registry *registry, size_t *count) {
    char *json = NULL;
    ly_arena arena = {0};
    const ly_json *info = NULL;
    layac_status status = ly_json_parse_result(&arena, layac_registry_info(registry, &json), &json, &info);
    *count = status == LAYAC_OK ? ly_json_get(info, "models")->count : 0;
    ly_arena_free(&arena);
    return status;
}

/* One model must not replace another in silence. Only a registry knows which names are the same. */
static layac_status check_names_differ(const cli_model *model) {
    layac_registry *trial = NULL;
    layac_status status = layac_registry_create(NULL, &trial);
    for (size_t i = 0, added = 0, count = 0; status == LAYAC_OK && i < model->value_count; i++) {
        if (is_auto(model->values[i])) {
            continue;
        }
        status = add_model(trial, model->values[i], NULL);
        status = status == LAYAC_OK ? count_entries(trial, &count) : status;
        if (status == LAYAC_OK && count < ++added) {
            status = ly_fail(LAYAC_ERROR_ARGUMENT,
                             "--model %s has the name of an earlier one; give each its own, as NAME=MODEL",
                             model->values[i]);
        }
    }
    layac_registry_release(trial);
    return status;
}

static layac_status fill(layac_registry *registry, const cli_pipeline *pipeline, const cli_model *model) {
    LY_TRY(check_names_differ(model));
    bool has_published = false;
    for (size_t i = 0; i < model->value_count; i++) {
        has_published |= is_auto(model->values[i]);
    }
    if (!has_published) {
        layac_registry_drop(registry, LAYAC_MODEL_DECISION, NULL);
    }
    for (size_t i = 0; !cli_model_is_single(model) && i < model->value_count; i++) {
        LY_TRY(is_auto(model->values[i]) ? LAYAC_OK : add_model(registry, model->values[i], NULL));
    }
    if (cli_model_is_single(model)) {
        const char *value = model->chosen ? model->chosen : model->name;
        LY_TRY(add_model(registry, value ? value : "laya", NULL));
    }
    if (pipeline->embedder) {
        layac_registry_drop(registry, LAYAC_MODEL_EMBEDDER, NULL);
        return layac_registry_set(registry, LAYAC_MODEL_EMBEDDER, "embedder", pipeline->embedder, NULL);
    }
    return LAYAC_OK;
}

layac_status cli_pipeline_make_registry(const cli_pipeline *pipeline, const cli_model *model,
                                        layac_registry **registry) {
    const layac_model_options model_options = cli_model_options(model);
    const layac_hub_options hub_options = cli_hub_options(model);
    LY_TRY(layac_hub_registry(&model_options, &hub_options, registry));
    layac_status status = fill(*registry, pipeline, model);
    if (status != LAYAC_OK) {
        layac_registry_release(*registry);
        *registry = NULL;
    }
    return status;
}

layac_status cli_pipeline_read(cli_pipeline *pipeline, cli_model *model, cli_audience audience) {
    layac_job_options *options = &pipeline->options;
    *options = (layac_job_options)LAYAC_JOB_OPTIONS_INIT;
    options->long_input = pipeline->long_input || audience != CLI_FOR_PEOPLE ? pipeline->long_input : "scan";
    options->many_options =
        pipeline->many_options || audience != CLI_FOR_PEOPLE ? pipeline->many_options : "auto";
    options->stability = pipeline->stability;
    options->lang = pipeline->lang;
    LY_TRY(cli_taught_read(&pipeline->taught, NULL));
    LY_TRY(cli_taught_choose_model(&pipeline->taught, model));
    options->taught = pipeline->taught.file;
    options->calibration = pipeline->taught.calibration;
    if (pipeline->lang && !model->name) {
        model->name = model->values[model->value_count++] = "auto";
    }
    return LAYAC_OK;
}

layac_status cli_pipeline_open(cli_pipeline *pipeline, cli_model *model, cli_audience audience) {
    layac_job_options *options = &pipeline->options;
    LY_TRY(cli_pipeline_read(pipeline, model, audience));
    if (cli_model_is_single(model) && !cli_taught_spares_model(&pipeline->taught)) {
        LY_TRY(cli_model_open(model, false));
    }
    LY_TRY(cli_pipeline_make_registry(pipeline, model, &options->registry));
    LY_TRY(model->model ? add_model(options->registry, model->chosen, model->model) : LAYAC_OK);
    LY_TRY(options->taught ? layac_taught_check(options->taught, options->registry, model->model) : LAYAC_OK);
    if (pipeline->lang) { /* Routing then says that the language found only this model. */
        layac_model_release(model->model);
        model->model = NULL;
    }
    return LAYAC_OK;
}
