/* Reading the five files of a checkpoint or the three of a sentence embedder, from a folder or a bundle.
 * Every failure names its file. */
#include "model/checkpoint.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/hash.h"
#include "weights/bundle.h"

enum { CONFIG_BYTES_MAX = 16 << 20, TOKENIZER_BYTES_MAX = 512 << 20 };

static layac_status in_file(layac_status status, const ly_path *path) {
    return status == LAYAC_OK ? status : ly_fail_within(status, "%s", path->text);
}

static layac_status check_size(ly_span contents, size_t most_bytes) {
    if (contents.bytes > most_bytes) {
        return ly_fail(LAYAC_ERROR_MODEL, "it is larger than the limit of %zu MiB", most_bytes >> 20);
    }
    return LAYAC_OK;
}

static bool has_file(const ly_checkpoint *checkpoint, const char *name) {
    if (checkpoint->is_bundle) {
        return ly_bundle_file(&checkpoint->tensors, name);
    }
    ly_path path;
    struct stat about;
    return ly_path_format(&path, "%s/%s", checkpoint->path, name) == LAYAC_OK && stat(path.text, &about) == 0;
}

/* Names one of the files. A folder without it is a damaged model, not a missing one. */
static layac_status locate(const ly_checkpoint *checkpoint, const char *name, ly_path *path) {
    LY_TRY(ly_path_format(path, "%s/%s", checkpoint->path, name));
    if (!has_file(checkpoint, name) &&
        (checkpoint->is_bundle || ly_file_fail("open", path->text) == LAYAC_ERROR_NOT_FOUND)) {
        return ly_fail(LAYAC_ERROR_MODEL, "%s is not a whole %s: it has no %s", checkpoint->path,
                       checkpoint->is_embedder ? "sentence embedder" : "Laya checkpoint", name);
    }
    return LAYAC_OK;
}

/* Locates a file that a bundle would have to hold. In a bundle, it also gives the contents. */
static layac_status locate_part(ly_checkpoint *checkpoint, const char *name, ly_path *path,
                                ly_span *contents) {
    LY_TRY(locate(checkpoint, name, path));
    checkpoint->files[checkpoint->file_count++] = name;
    *contents = checkpoint->is_bundle ? ly_bundle_file(&checkpoint->tensors, name)->contents : (ly_span){0};
    return LAYAC_OK;
}

static layac_status parse_config(ly_checkpoint *checkpoint, const ly_path *path, ly_span contents,
                                 const ly_json **root) {
    LY_TRY(in_file(check_size(contents, CONFIG_BYTES_MAX), path));
    checkpoint->key = ly_hash(contents.data, contents.bytes, checkpoint->key);
    layac_status status = ly_json_parse(&checkpoint->arena, contents, root);
    if (status == LAYAC_ERROR_REQUEST) {
        status = ly_fail(LAYAC_ERROR_MODEL, "%s", layac_error_message());
    }
    return in_file(status, path);
}

static layac_status read_json(ly_checkpoint *checkpoint, const char *name, ly_path *path,
                              const ly_json **root) {
    static const ly_cache no_cache;
    ly_cache_source file = {0};
    ly_span contents;
    LY_TRY(locate_part(checkpoint, name, path, &contents));
    layac_status status = LAYAC_OK;
    if (!checkpoint->is_bundle) {
        status = ly_cache_source_open(&no_cache, path->text, &file);
        contents = file.mapping.contents;
    }
    if (status == LAYAC_OK) {
        status = ly_cache_source_check(&file, parse_config(checkpoint, path, contents, root));
    }
    ly_cache_source_close(&file);
    return status;
}

static layac_status check_if_there(ly_checkpoint *checkpoint, const char *name,
                                   layac_status (*check)(const ly_json *root)) {
    if (!has_file(checkpoint, name)) {
        return LAYAC_OK;
    }
    ly_path path;
    const ly_json *root = NULL;
    LY_TRY(read_json(checkpoint, name, &path, &root));
    return in_file(check(root), &path);
}

static layac_status read_embedder_configs(ly_checkpoint *checkpoint) {
    LY_TRY(check_if_there(checkpoint, "modules.json", ly_modules_config_check));
    LY_TRY(check_if_there(checkpoint, "1_Pooling/config.json", ly_pooling_config_check));
    ly_path path;
    const ly_json *root = NULL;
    LY_TRY(read_json(checkpoint, "config.json", &path, &root));
    return in_file(ly_encoder_config_read(root, &checkpoint->encoder), &path);
}

static layac_status read_configs(ly_checkpoint *checkpoint) {
    ly_path decision_path;
    ly_path encoder_path;
    const ly_json *decision = NULL;
    const ly_json *encoder = NULL;
    LY_TRY(read_json(checkpoint, "rl_agent_config.json", &decision_path, &decision));
    LY_TRY(read_json(checkpoint, "encoder/config.json", &encoder_path, &encoder));
    LY_TRY(in_file(ly_encoder_config_read(encoder, &checkpoint->encoder), &encoder_path));
    return in_file(ly_decision_config_read(decision, &checkpoint->encoder, &checkpoint->decision),
                   &decision_path);
}

static layac_status open_weights(ly_checkpoint *checkpoint, const ly_cache *cache, const ly_path *path) {
    LY_TRY(ly_cache_source_open(cache, path->text, &checkpoint->weights));
    layac_status status =
        ly_safetensors_parse(&checkpoint->arena, checkpoint->weights.mapping.contents, &checkpoint->tensors);
    if (status == LAYAC_OK && ly_bundle_is(&checkpoint->tensors)) {
        status = ly_bundle_open(&checkpoint->arena, &checkpoint->tensors, &checkpoint->quantization);
    }
    return in_file(status, path);
}

static layac_status open_bundle(ly_checkpoint *checkpoint, const ly_cache *cache, ly_path *path) {
    LY_TRY(ly_path_format(path, "%s", checkpoint->path));
    const layac_status status = open_weights(checkpoint, cache, path);
    if (status == LAYAC_ERROR_MODEL && !ly_bundle_is(&checkpoint->tensors)) {
        return ly_fail(status,
                       "%s; give a whole quantized model, or the folder that holds rl_agent_config.json",
                       layac_error_message());
    }
    if (status == LAYAC_OK && !checkpoint->quantization) {
        return ly_fail(
            LAYAC_ERROR_MODEL,
            "%s is a file, and not a quantized model: give the folder that holds rl_agent_config.json",
            checkpoint->path);
    }
    return status;
}

static layac_status bind_weights(ly_checkpoint *checkpoint) {
    ly_plan *plan = &checkpoint->plan;
    ly_binder binder;
    ly_binder_start(&binder, &checkpoint->arena, &checkpoint->tensors, true);
    LY_TRY(checkpoint->is_embedder
               ? ly_forward_embedder(&checkpoint->arena, &binder, &checkpoint->encoder, plan)
               : ly_forward_decision(&checkpoint->arena, &binder, &checkpoint->encoder, &checkpoint->decision,
                                     plan, &checkpoint->action));
    checkpoint->parameters = binder.values;
    for (const ly_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->keep_float && ly_dtype_is_quantized(step->weight.dtype)) {
            return ly_fail(LAYAC_ERROR_MODEL, "tensor %s may not be quantized", step->name);
        }
    }
    return LAYAC_OK;
}

/* The entry is the image, and then the hash of the text. */
static layac_status compile_tokenizer(void *user, ly_cache_entry *entry) {
    const ly_span *text = user;
    LY_TRY(check_size(*text, TOKENIZER_BYTES_MAX));
    ly_buffer image = {0};
    layac_status status = ly_tokenizer_compile(*text, &image);
    const uint64_t hash = ly_hash(text->data, text->bytes, 0);
    ly_buffer_append(&image, &hash, sizeof hash);
    if (status == LAYAC_OK) {
        status = ly_buffer_status(&image);
    }
    if (status == LAYAC_OK) {
        status = ly_cache_entry_copy(entry, ly_buffer_span(&image));
    }
    ly_buffer_free(&image);
    return status;
}

static layac_status read_tokenizer(ly_checkpoint *checkpoint, const ly_cache *cache) {
    ly_path path;
    ly_span text;
    ly_cache_source own = {0};
    const ly_cache_source *source = checkpoint->is_bundle ? &checkpoint->weights : &own;
    LY_TRY(locate_part(checkpoint, checkpoint->is_embedder ? "tokenizer.json" : "tokenizer/tokenizer.json",
                       &path, &text));
    layac_status status = LAYAC_OK;
    if (!checkpoint->is_bundle) {
        status = ly_cache_source_open(cache, path.text, &own);
        text = own.mapping.contents;
    }
    const ly_cache_recipe recipe = {.source = source,
                                    .kind = "tokenizer",
                                    .key = LY_TOKENIZER_IMAGE_VERSION,
                                    .make = compile_tokenizer,
                                    .user = &text};
    checkpoint->key = ly_hash(&source->mapping.identity, sizeof source->mapping.identity, checkpoint->key);
    if (status == LAYAC_OK) {
        status = in_file(ly_cache_get(cache, &recipe, &checkpoint->tokenizer_image), &path);
    }
    ly_cache_source_close(&own);
    LY_TRY(status);
    ly_span image = checkpoint->tokenizer_image.contents;
    image.bytes -= sizeof checkpoint->tokenizer_hash;
    memcpy(&checkpoint->tokenizer_hash, image.data + image.bytes, sizeof checkpoint->tokenizer_hash);
    LY_TRY(in_file(ly_tokenizer_open(image, &checkpoint->tokenizer), &path));
    const size_t size = ly_tokenizer_size(checkpoint->tokenizer);
    if (size > checkpoint->encoder.vocabulary) {
        return ly_fail(LAYAC_ERROR_MODEL, "%s: it has ids up to %zu, but the embedding has only %zu rows",
                       path.text, size - 1, checkpoint->encoder.vocabulary);
    }
    return LAYAC_OK;
}

static layac_status find_special_token(const ly_tokenizer *tokenizer, const ly_json *config, const char *key,
                                       ly_span *text, uint32_t *id) {
    LY_TRY(ly_special_token_read(config, key, text));
    if (!ly_tokenizer_find(tokenizer, *text, id)) {
        return ly_fail(LAYAC_ERROR_MODEL, "\"%s\" is %.60s, which tokenizer.json lacks", key, text->data);
    }
    return LAYAC_OK;
}

/* The encoder's config names ids too, but the multilingual one's are not those that it was trained with. */
static layac_status read_special_tokens(ly_checkpoint *checkpoint) {
    ly_path path;
    const ly_json *config = NULL;
    const ly_tokenizer *tokenizer = checkpoint->tokenizer;
    ly_span text;
    LY_TRY(read_json(checkpoint, "tokenizer/tokenizer_config.json", &path, &config));
    LY_TRY(in_file(find_special_token(tokenizer, config, "cls_token", &text, &checkpoint->cls_id), &path));
    LY_TRY(in_file(find_special_token(tokenizer, config, "sep_token", &text, &checkpoint->sep_id), &path));
    return in_file(
        find_special_token(tokenizer, config, "mask_token", &checkpoint->mask_text, &checkpoint->mask_id),
        &path);
}

/* A text's vector is read at the token that the template puts first. */
static layac_status check_template(const ly_checkpoint *checkpoint) {
    const ly_tokenizer_template template = ly_tokenizer_get_template(checkpoint->tokenizer);
    if (template.before_count == 0) {
        return ly_fail(LAYAC_ERROR_MODEL,
                       "%s/tokenizer.json: its post_processor puts no token, such as [CLS], before a text",
                       checkpoint->path);
    }
    if (template.before_count + template.after_count >= checkpoint->encoder.max_positions) {
        return ly_fail(LAYAC_ERROR_MODEL,
                       "%s/config.json: \"max_position_embeddings\" leaves no room for text",
                       checkpoint->path);
    }
    return LAYAC_OK;
}

layac_status ly_checkpoint_open(const char *path, const ly_cache *cache, ly_checkpoint *checkpoint) {
    *checkpoint = (ly_checkpoint){0};
    struct stat about;
    if (stat(path, &about) != 0) {
        return ly_file_fail("open the checkpoint", path);
    }
    checkpoint->path = ly_arena_copy(&checkpoint->arena, ly_span_of(path));
    if (!checkpoint->path) {
        return ly_fail_memory();
    }
    ly_path weights;
    checkpoint->is_bundle = !S_ISDIR(about.st_mode);
    if (checkpoint->is_bundle) {
        LY_TRY(open_bundle(checkpoint, cache, &weights));
    }
    checkpoint->is_embedder = has_file(checkpoint, "config.json") && has_file(checkpoint, "tokenizer.json") &&
                              !has_file(checkpoint, "rl_agent_config.json");
    LY_TRY(checkpoint->is_embedder ? read_embedder_configs(checkpoint) : read_configs(checkpoint));
    if (!checkpoint->is_bundle) {
        LY_TRY(locate(checkpoint, "model.safetensors", &weights));
        LY_TRY(open_weights(checkpoint, cache, &weights));
    }
    LY_TRY(in_file(bind_weights(checkpoint), &weights));
    LY_TRY(read_tokenizer(checkpoint, cache));
    return checkpoint->is_embedder ? check_template(checkpoint) : read_special_tokens(checkpoint);
}

layac_status ly_checkpoint_verify(ly_checkpoint *checkpoint) {
    const ly_safetensors *file = &checkpoint->tensors;
    if (checkpoint->is_verified) {
        return LAYAC_OK;
    }
    checkpoint->is_verified = ly_bundle_is(file) ? ly_bundle_is_sound(file) : ly_safetensors_is_sound(file);
    if (!checkpoint->is_verified) {
        return ly_fail_as(LAYAC_ERROR_MODEL, "checksum_mismatch",
                          "%s is damaged: its weights are not those that were written; %s",
                          checkpoint->weights.path.text,
                          checkpoint->quantization ? "copy it again, or quantize again"
                                                   : "copy it again, or let 'layac pull' repair it");
    }
    return LAYAC_OK;
}

void ly_checkpoint_close(ly_checkpoint *checkpoint) {
    ly_tokenizer_free(checkpoint->tokenizer);
    ly_cache_entry_close(&checkpoint->tokenizer_image);
    ly_cache_entry_close(&checkpoint->rounded);
    ly_cache_entry_close(&checkpoint->kept);
    ly_cache_source_close(&checkpoint->weights);
    ly_arena_free(&checkpoint->arena);
    checkpoint->tokenizer = NULL;
}
