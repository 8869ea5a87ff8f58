/* Hashing the input, the questions and the model. */
#include "cli/label/identity.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/stream.h"

enum { CHUNK_BYTES = 64 * 1024, SAMPLES = 64, SAMPLE_BYTES = 4096, WHOLE_BYTES = 16 << 20 };

/* A setting that is not given leaves the hash as it is, so that a new flag spoils no old journal. */
static uint64_t add_setting(uint64_t hash, const char *name, const char *value) {
    return value ? ly_hash(value, strlen(value), ly_hash(name, strlen(name), hash)) : hash;
}

/* ---- Files ---- */

/* Hashes `piece_bytes` at every `stride_bytes`. It reads and does not map, so that memory stays flat. */
static layac_status add_contents(int fd, const char *path, size_t piece_bytes, off_t stride_bytes,
                                 uint64_t *hash) {
    char piece[CHUNK_BYTES];
    ssize_t bytes = 0;
    for (off_t at = 0; (bytes = pread(fd, piece, piece_bytes, at)) > 0; at += stride_bytes) {
        *hash = ly_hash(piece, (size_t)bytes, *hash);
    }
    return bytes == 0 ? LAYAC_OK : ly_file_fail("read", path);
}

/* Adds a regular file; anything else adds nothing. Reading all of a model's weights would slow every start,
 * so unless `whole` is set, a large file counts by its size, its date and samples. */
static layac_status add_file(const char *path, bool whole, uint64_t *hash) {
    bool standard = strcmp(path, "-") == 0;
    struct stat about;
    if ((standard ? fstat(STDIN_FILENO, &about) : stat(path, &about)) != 0 || !S_ISREG(about.st_mode)) {
        return LAYAC_OK;
    }
    int fd = -1;
    LY_TRY(ly_stream_open(path, &fd));
    whole |= about.st_size <= WHOLE_BYTES;
    *hash =
        ly_hash_word(ly_hash_word(*hash ^ (uint64_t)about.st_size) ^ (whole ? 0 : (uint64_t)about.st_mtime));
    layac_status status = whole ? add_contents(fd, path, CHUNK_BYTES, CHUNK_BYTES, hash)
                                : add_contents(fd, path, SAMPLE_BYTES, about.st_size / SAMPLES, hash);
    close(fd);
    return status;
}

/* A name that is no path stands for itself. */
static layac_status add_model(const char *source, uint64_t *hash) {
    static const char *const parts[] = {"",
                                        "/model.safetensors",
                                        "/rl_agent_config.json",
                                        "/encoder/config.json",
                                        "/tokenizer/tokenizer.json",
                                        "/tokenizer/tokenizer_config.json",
                                        "/config.json",
                                        "/tokenizer.json"};
    if (access(source, F_OK) != 0) {
        *hash = add_setting(*hash, "name", source);
        return LAYAC_OK;
    }
    for (size_t i = 0; i < LY_COUNT(parts); i++) {
        ly_path path;
        LY_TRY(ly_path_format(&path, "%s%s", source, parts[i]));
        LY_TRY(add_file(path.text, false, hash));
    }
    return LAYAC_OK;
}

/* ---- The three parts ---- */

static layac_status hash_input(const cli_rows *rows, uint64_t *hash) {
    const layac_table_facts *facts = layac_table_describe(rows->table);
    for (size_t i = 0; !facts->json_lines && i < facts->column_count; i++) {
        *hash = add_setting(*hash, "column", facts->columns[i]);
    }
    for (size_t i = 0; i < rows->text_count; i++) {
        *hash = add_setting(*hash, "text",
                            rows->text_count > 1 ? rows->texts[i] : facts->columns[rows->columns[i]]);
    }
    return add_file(rows->path, true, hash);
}

static const char *unless_usual(const char *value, const char *usual) {
    return value && strcmp(value, usual) == 0 ? NULL : value;
}

/* Each flag that changes an outcome belongs here. */
static layac_status hash_questions(const cli_label *label, uint64_t *hash) {
    const layac_job_options *options = &label->pipeline.options;
    const ly_json *state_key = label->questions.state_key;
    ly_buffer members = {0};
    (label->questions.all ? cli_questions_put_members : cli_questions_put_settings)(&label->questions,
                                                                                    &members);
    *hash = add_setting(*hash, "request", ly_buffer_span(&members).data);
    *hash = add_setting(*hash, "state_key", state_key ? state_key->text.data : NULL);
    *hash = add_setting(*hash, "long_input", unless_usual(options->long_input, "scan"));
    *hash = add_setting(*hash, "many_options", unless_usual(options->many_options, "auto"));
    *hash = add_setting(*hash, "stability", options->stability ? "" : NULL);
    *hash = add_setting(*hash, "lang", options->lang);
    *hash = add_setting(*hash, "fallback", label->fallback.url);
    *hash = add_setting(*hash, "fallback_model", label->fallback.model);
    const ly_json *taught = ly_json_get(label->pipeline.taught.info, "hash");
    *hash = add_setting(*hash, "taught", taught ? taught->text.data : NULL);
    *hash = add_setting(*hash, "calibration", options->calibration);
    *hash = add_setting(*hash, "by", label->rank_label.data ? label->by : NULL);
    layac_status status = ly_buffer_status(&members);
    ly_buffer_free(&members);
    return status;
}

/* Where it runs and in what precision: what the open model says, or else what the flags ask. */
static layac_status add_device(const cli_model *model, uint64_t *hash) {
    const char *device = model->device;
    const char *precision = model->precision;
    char *json = NULL;
    ly_arena arena = {0};
    const ly_json *info = NULL;
    layac_status status = model->model ? layac_model_info(model->model, &json) : LAYAC_OK;
    status = json ? ly_json_parse(&arena, ly_span_of(json), &info) : status;
    if (json && status == LAYAC_OK) {
        device = ly_json_get(info, "device")->text.data;
        precision = ly_json_get(info, "precision")->text.data;
    }
    *hash = add_setting(add_setting(*hash, "device", device), "precision", precision);
    layac_free(json);
    ly_arena_free(&arena);
    return status;
}

static layac_status hash_models(const cli_label *label, uint64_t *hash) {
    const cli_model *model = &label->model;
    LY_TRY(model->model ? add_model(model->path, hash) : LAYAC_OK);
    for (size_t i = 0; !model->model && i < model->value_count; i++) {
        *hash = add_setting(*hash, "model", model->values[i]);
        LY_TRY(add_model(layac_setup_source(model->values[i]), hash));
    }
    LY_TRY(label->pipeline.embedder ? add_model(label->pipeline.embedder, hash) : LAYAC_OK);
    return add_device(model, hash);
}

layac_status cli_identity_of(const cli_label *label, cli_identity *identity) {
    *identity = (cli_identity){0};
    LY_TRY(hash_input(&label->rows, &identity->input));
    LY_TRY(hash_questions(label, &identity->questions));
    return hash_models(label, &identity->model);
}

uint64_t cli_identity_of_row(const cli_label *label, const layac_table_row *row) {
    if (row->json) {
        return ly_hash(row->json, row->json_bytes, row->line);
    }
    uint64_t hash = row->line;
    for (size_t i = 0; i < layac_table_describe(label->rows.table)->column_count; i++) {
        hash = ly_hash(row->cells[i].text, row->cells[i].bytes + 1, hash);
    }
    return hash;
}
