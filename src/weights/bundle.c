/* The names, types and metadata that make a safetensors file a bundle. */
#include "weights/bundle.h"

#include <stdio.h>

#include "base/error.h"
#include "base/output.h"

static const char FORMAT[] = "layac-quantized";
static const char FILE_PREFIX[] = "file:";
static const char SCALES_SUFFIX[] = ":scales";

enum { NAME_BYTES = 256 };

static const char *type_of(ly_dtype dtype) {
    return dtype == LY_Q8 ? "I8" : "U8";
}

/* ---- Reading ---- */

bool ly_bundle_is(const ly_safetensors *file) {
    return ly_json_is_text(ly_json_get(file->metadata, "format"), FORMAT);
}

layac_status ly_bundle_open(ly_arena *arena, const ly_safetensors *file, const ly_json **record) {
    char known[16];
    snprintf(known, sizeof known, "%d", LY_BUNDLE_VERSION);
    const ly_json *version = ly_json_get(file->metadata, "version");
    if (!ly_json_is_text(version, known)) {
        return ly_fail(LAYAC_ERROR_MODEL,
                       "its format has the version \"%.20s\", and layac %s reads version %s; upgrade layac",
                       ly_json_is(version, LY_JSON_STRING) ? version->text.data : "", LAYAC_VERSION, known);
    }
    const ly_json *text = ly_json_get(file->metadata, "quantization");
    const layac_status status =
        ly_json_is(text, LY_JSON_STRING) ? ly_json_parse(arena, text->text, record) : LAYAC_ERROR_REQUEST;
    if (status == LAYAC_ERROR_REQUEST || (status == LAYAC_OK && !ly_json_is(*record, LY_JSON_OBJECT))) {
        return ly_fail(LAYAC_ERROR_MODEL, "the \"quantization\" of its metadata is damaged");
    }
    return status;
}

static const ly_safetensor *find_joined(const ly_safetensors *file, const char *first, const char *second) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", first, second);
    return ly_safetensors_find(file, name);
}

const ly_safetensor *ly_bundle_file(const ly_safetensors *file, const char *name) {
    return find_joined(file, FILE_PREFIX, name);
}

bool ly_bundle_is_file(const ly_safetensor *tensor) {
    return strncmp(tensor->name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0;
}

bool ly_bundle_is_quantized(const ly_safetensor *tensor) {
    return strcmp(tensor->type, type_of(LY_Q8)) == 0 || strcmp(tensor->type, type_of(LY_Q4)) == 0;
}

layac_status ly_bundle_view(const ly_safetensors *file, const ly_safetensor *stored, size_t rows,
                            size_t columns, ly_tensor *view, const ly_safetensor **scales) {
    const ly_dtype dtype = strcmp(stored->type, type_of(LY_Q8)) == 0 ? LY_Q8 : LY_Q4;
    const size_t row_bytes = ly_dtype_row_bytes(dtype, columns);
    if (stored->rank != 2 || stored->shape[0] != rows || stored->shape[1] != row_bytes) {
        return ly_fail(LAYAC_ERROR_MODEL, "tensor %s lacks the shape [%zu, %zu] that the config calls for",
                       stored->name, rows, row_bytes);
    }
    *scales = find_joined(file, stored->name, SCALES_SUFFIX);
    if (!*scales || strcmp((*scales)->type, "F32") != 0 ||
        (*scales)->contents.bytes != rows * sizeof(float)) {
        return ly_fail(LAYAC_ERROR_MODEL, "tensor %s needs %zu scales in F32", stored->name, rows);
    }
    *view = (ly_tensor){dtype, rows, columns, row_bytes, stored->contents.data, (*scales)->contents.data};
    return LAYAC_OK;
}

/* Rounding gives a row of zeros only to weights that were zero, and then a scale of about 1e-32. */
static bool has_zeroed_row(const ly_safetensor *values, const ly_safetensor *scales) {
    const size_t rows = scales->contents.bytes / sizeof(float);
    const size_t row_bytes = rows > 0 ? values->contents.bytes / rows : 0;
    for (size_t row = 0; row < rows && row_bytes > 1; row++) {
        const char *start = values->contents.data + row * row_bytes;
        float scale = 0;
        memcpy(&scale, scales->contents.data + row * sizeof scale, sizeof scale);
        if (scale == 0 || (scale > 1e-20F && start[0] == 0 && memcmp(start, start + 1, row_bytes - 1) == 0)) {
            return true;
        }
    }
    return false;
}

bool ly_bundle_is_sound(const ly_safetensors *file) {
    if (ly_json_get(file->metadata, LY_SAFETENSORS_CHECKSUM)) {
        return ly_safetensors_is_sound(file);
    }
    for (const ly_safetensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        const ly_safetensor *scales = find_joined(file, tensor->name, SCALES_SUFFIX);
        if (scales && has_zeroed_row(tensor, scales)) {
            return false;
        }
    }
    return true;
}

/* ---- Writing ---- */

void ly_bundle_add_tensor(ly_bundle *bundle, const ly_safetensor *tensor) {
    bundle->tensors.failed |= !tensor->name;
    ly_buffer_append(&bundle->tensors, tensor, sizeof *tensor);
}

static const char *join(ly_bundle *bundle, const char *first, const char *second) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", first, second);
    return ly_arena_copy(&bundle->names, ly_span_of(name));
}

void ly_bundle_add_file(ly_bundle *bundle, const char *name, ly_span contents) {
    ly_bundle_add_tensor(
        bundle, &(ly_safetensor){join(bundle, FILE_PREFIX, name), "U8", 1, {contents.bytes}, contents});
}

void ly_bundle_add_quantized(ly_bundle *bundle, const char *name, const ly_tensor *tensor) {
    const ly_span values = {tensor->data, tensor->rows * tensor->row_bytes};
    const ly_span scales = {tensor->scales, tensor->rows * sizeof(float)};
    ly_bundle_add_tensor(
        bundle, &(ly_safetensor){name, type_of(tensor->dtype), 2, {tensor->rows, tensor->row_bytes}, values});
    ly_bundle_add_tensor(
        bundle, &(ly_safetensor){join(bundle, name, SCALES_SUFFIX), "F32", 1, {tensor->rows}, scales});
}

static layac_status write_tensors(const ly_bundle *bundle, const ly_buffer *metadata,
                                  ly_safetensors_writer *writer) {
    LY_TRY(ly_buffer_status(&bundle->tensors));
    LY_TRY(ly_buffer_status(metadata));
    const ly_safetensor *tensors = (const ly_safetensor *)bundle->tensors.data;
    const size_t count = bundle->tensors.bytes / sizeof *tensors;
    LY_TRY(ly_safetensors_begin(writer, tensors, count, metadata->data));
    for (size_t i = 0; i < count; i++) {
        LY_TRY(ly_safetensors_append(writer, tensors[i].contents.data, tensors[i].contents.bytes));
    }
    return ly_safetensors_end(writer);
}

layac_status ly_bundle_write(const ly_bundle *bundle, const char *record, const char *path) {
    ly_safetensors_writer writer;
    LY_TRY(ly_output_create(path, LY_OUTPUT_QUANTIZED, NULL, &writer.file));
    ly_buffer metadata = {0};
    ly_buffer_printf(&metadata, "{\"format\": \"%s\", \"version\": \"%d\"", FORMAT, LY_BUNDLE_VERSION);
    ly_json_put_string(&metadata, "quantization", record);
    ly_buffer_puts(&metadata, ", " LY_SAFETENSORS_CHECKSUM_MEMBER "}");
    const layac_status status = write_tensors(bundle, &metadata, &writer);
    ly_buffer_free(&metadata);
    return ly_output_finish(&writer.file, LY_OUTPUT_QUANTIZED, status);
}

void ly_bundle_free(ly_bundle *bundle) {
    ly_arena_free(&bundle->names);
    ly_buffer_free(&bundle->tensors);
}
