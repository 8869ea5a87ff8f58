/* Reading safetensors files, which may be truncated or hostile. */
#include "weights/safetensors.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"

#define refuse(...) ly_fail(LAYAC_ERROR_MODEL, __VA_ARGS__)

const char *ly_safetensors_type(ly_dtype dtype) {
    return dtype == LY_F32 ? "F32" : dtype == LY_F16 ? "F16" : "BF16";
}

static size_t element_bytes(const char *type) {
    static const struct {
        const char *name;
        size_t bytes;
    } types[] = {{"F16", 2}, {"BF16", 2}, {"F32", 4},  {"F64", 8},     {"I8", 1},
                 {"U8", 1},  {"I16", 2},  {"U16", 2},  {"I32", 4},     {"U32", 4},
                 {"I64", 8}, {"U64", 8},  {"BOOL", 1}, {"F8_E4M3", 1}, {"F8_E5M2", 1}};
    for (size_t i = 0; i < LY_COUNT(types); i++) {
        if (strcmp(type, types[i].name) == 0) {
            return types[i].bytes;
        }
    }
    return 0;
}

layac_status ly_safetensor_bytes(const ly_safetensor *tensor, size_t *bytes) {
    *bytes = element_bytes(tensor->type);
    if (*bytes == 0) {
        return refuse("tensor %.200s has the unknown type \"%.40s\"", tensor->name, tensor->type);
    }
    for (size_t i = 0; i < tensor->rank; i++) {
        if (__builtin_mul_overflow(*bytes, tensor->shape[i], bytes)) {
            return refuse("tensor %.200s has a shape that is too large", tensor->name);
        }
    }
    return LAYAC_OK;
}

static bool read_sizes(const ly_json *list, size_t most, size_t *sizes) {
    if (!ly_json_is(list, LY_JSON_LIST) || list->count > most) {
        return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        int64_t size = 0;
        if (!ly_json_to_integer(&list->items[i], &size) || size < 0 || (uint64_t)size > SIZE_MAX / 2) {
            return false;
        }
        sizes[i] = (size_t)size;
    }
    return true;
}

static layac_status read_tensor(const ly_json_member *member, ly_span data, ly_safetensor *tensor) {
    const char *name = member->key.data;
    const ly_json *type = ly_json_get(&member->value, "dtype");
    const ly_json *shape = ly_json_get(&member->value, "shape");
    const ly_json *offsets = ly_json_get(&member->value, "data_offsets");
    size_t range[2] = {0};
    if (strlen(name) != member->key.bytes) {
        return refuse("the name of tensor %.200s holds a NUL", name);
    }
    if (!ly_json_is(type, LY_JSON_STRING) || strlen(type->text.data) != type->text.bytes) {
        return refuse("tensor %.200s has no valid \"dtype\"", name);
    }
    if (!read_sizes(shape, LY_SAFETENSORS_RANK_MAX, tensor->shape)) {
        return refuse("tensor %.200s has no valid \"shape\"", name);
    }
    if (!read_sizes(offsets, 2, range) || offsets->count != 2 || range[0] > range[1]) {
        return refuse("tensor %.200s has no valid \"data_offsets\"", name);
    }
    tensor->name = name;
    tensor->type = type->text.data;
    tensor->rank = shape->count;
    size_t bytes = 0;
    LY_TRY(ly_safetensor_bytes(tensor, &bytes));
    if (bytes != range[1] - range[0]) {
        return refuse("tensor %.200s has %zu bytes, but its type and shape need %zu", name,
                      range[1] - range[0], bytes);
    }
    if (range[1] > data.bytes) {
        return refuse("the file is truncated: tensor %.200s ends %zu bytes past its end", name,
                      range[1] - data.bytes);
    }
    tensor->contents = (ly_span){data.data + range[0], bytes};
    return LAYAC_OK;
}

static int by_place(const void *a, const void *b) {
    ly_span first = ((const ly_safetensor *)a)->contents;
    ly_span second = ((const ly_safetensor *)b)->contents;
    if (first.data != second.data) {
        return first.data < second.data ? -1 : 1;
    }
    return (first.bytes > second.bytes) - (first.bytes < second.bytes);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const ly_safetensor *)a)->name, ((const ly_safetensor *)b)->name);
}

/* With no overlaps, the work that a file can ask for is bounded by its size. */
static layac_status check_coverage(ly_safetensor *tensors, size_t count, ly_span data) {
    qsort(tensors, count, sizeof *tensors, by_place);
    const char *end = data.data;
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].contents.data != end) {
            return refuse("tensor %.200s %s", tensors[i].name,
                          tensors[i].contents.data < end ? "overlaps another" : "follows a gap");
        }
        end += tensors[i].contents.bytes;
    }
    if (end != data.data + data.bytes) {
        return refuse("%zu bytes follow the last tensor", (size_t)(data.data + data.bytes - end));
    }
    return LAYAC_OK;
}

static layac_status split(ly_span contents, ly_span *header, ly_span *data) {
    static const char pointer[] = "version https://git-lfs";
    uint64_t bytes = 0;
    if (contents.bytes >= strlen(pointer) && memcmp(contents.data, pointer, strlen(pointer)) == 0) {
        return refuse("it is a Git LFS pointer, not the weights: run `git lfs pull`");
    }
    if (contents.bytes < sizeof bytes) {
        return refuse("the file is truncated: it has only %zu bytes", contents.bytes);
    }
    memcpy(&bytes, contents.data, sizeof bytes);
    if (bytes > LY_SAFETENSORS_HEADER_BYTES_MAX) {
        return refuse("it is not a safetensors file, or its header is past the limit of %d bytes",
                      LY_SAFETENSORS_HEADER_BYTES_MAX);
    }
    if (bytes > contents.bytes - sizeof bytes) {
        return refuse("the file is truncated within its header");
    }
    *header = (ly_span){contents.data + sizeof bytes, (size_t)bytes};
    *data = (ly_span){header->data + header->bytes, contents.bytes - sizeof bytes - header->bytes};
    return LAYAC_OK;
}

layac_status ly_safetensors_parse(ly_arena *arena, ly_span contents, ly_safetensors *file) {
    *file = (ly_safetensors){0};
    ly_span header;
    ly_span data;
    LY_TRY(split(contents, &header, &data));
    const ly_json *root = NULL;
    layac_status status = ly_json_parse(arena, header, &root);
    if (status != LAYAC_OK) {
        return status == LAYAC_ERROR_MEMORY ? status
                                            : refuse("the header is damaged: %s", layac_error_message());
    }
    if (root->type != LY_JSON_OBJECT) {
        return refuse("the header is %s, not an object", ly_json_type_name(root));
    }
    ly_safetensor *tensors = ly_arena_alloc(arena, root->count + 1, sizeof *tensors);
    if (!tensors) {
        return ly_fail_memory();
    }
    size_t count = 0;
    for (size_t i = 0; i < root->count; i++) {
        const ly_json_member *member = &root->members[i];
        if (!ly_span_is(member->key, "__metadata__")) {
            LY_TRY(read_tensor(member, data, &tensors[count++]));
        } else if (member->value.type == LY_JSON_OBJECT) {
            file->metadata = &member->value;
        }
    }
    LY_TRY(check_coverage(tensors, count, data));
    qsort(tensors, count, sizeof *tensors, by_name);
    file->tensors = tensors;
    file->count = count;
    file->data = data;
    return LAYAC_OK;
}

uint64_t ly_safetensors_checksum(ly_span data) {
    const size_t piece_bytes = (size_t)16 << 20; /* Stored files depend on it. */
    uint64_t hash = 0;
    for (size_t at = 0; at < data.bytes; at += piece_bytes) {
        const size_t bytes = ly_min(piece_bytes, data.bytes - at);
        hash = ly_hash(data.data + at, bytes, hash);
        ly_mapping_evict(data.data + at, bytes);
    }
    return hash;
}

bool ly_safetensors_is_sound(const ly_safetensors *file) {
    const ly_json *checksum = ly_json_get(file->metadata, LY_SAFETENSORS_CHECKSUM);
    return !checksum || (checksum->type == LY_JSON_STRING &&
                         strtoull(checksum->text.data, NULL, 16) == ly_safetensors_checksum(file->data));
}

const ly_safetensor *ly_safetensors_find(const ly_safetensors *file, const char *name) {
    const ly_safetensor key = {.name = name};
    return bsearch(&key, file->tensors, file->count, sizeof key, by_name);
}

layac_status ly_safetensor_view(const ly_safetensor *tensor, ly_tensor *view) {
    static const ly_dtype floats[] = {LY_F32, LY_F16, LY_BF16};
    if (tensor->rank != 1 && tensor->rank != 2) {
        return refuse("tensor %.200s has %zu dimensions, not 1 or 2", tensor->name, tensor->rank);
    }
    for (size_t i = 0; i < LY_COUNT(floats); i++) {
        if (strcmp(tensor->type, ly_safetensors_type(floats[i])) == 0) {
            size_t columns = tensor->shape[tensor->rank - 1];
            *view = (ly_tensor){.dtype = floats[i],
                                .rows = tensor->rank == 2 ? tensor->shape[0] : 1,
                                .columns = columns,
                                .row_bytes = ly_dtype_row_bytes(floats[i], columns),
                                .data = tensor->contents.data};
            return LAYAC_OK;
        }
    }
    return refuse("tensor %.200s has the type %s; only F32, F16 and BF16 are supported", tensor->name,
                  tensor->type);
}

void ly_safetensor_write_shape(ly_buffer *out, const ly_safetensor *tensor) {
    ly_buffer_putc(out, '[');
    for (size_t i = 0; i < tensor->rank; i++) {
        ly_buffer_printf(out, i > 0 ? ", %zu" : "%zu", tensor->shape[i]);
    }
    ly_buffer_putc(out, ']');
}
