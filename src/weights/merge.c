/* Merging an adapter into an encoder: layac_adapter_merge. It also merges what training has learned. */
#include "weights/merge.h"

#include <math.h>
#include <stdio.h>

#include "base/arguments.h"
#include "base/half.h"

/* Where one tensor of the result comes from: base + up @ down, or the base alone if `up` is absent. */
typedef struct recipe {
    ly_tensor base;
    ly_tensor up;
    ly_tensor down;
    ly_dtype dtype; /* Of the result. */
} recipe;

typedef struct merger {
    ly_arena arena;
    ly_safetensors encoder;
    ly_safetensors adapter;
    bool *used; /* For each tensor of the adapter. */
    ly_safetensor *results;
    recipe *recipes;
    size_t count;
} merger;

/* The layout has this tensor, though the config decides the temperatures. */
static const float unused_temperature[3] = {1, 1, 1};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *join(ly_arena *arena, const char *first, const char *second) {
    size_t bytes = strlen(first) + strlen(second) + 1;
    char *text = ly_arena_alloc(arena, bytes, 1);
    if (text) {
        snprintf(text, bytes, "%s%s", first, second);
    }
    return text;
}

static layac_status take(merger *merge, const char *name, const char *suffix, const ly_safetensor **tensor) {
    const char *whole = join(&merge->arena, name, suffix);
    if (!whole) {
        return ly_fail_memory();
    }
    *tensor = ly_safetensors_find(&merge->adapter, whole);
    if (*tensor) {
        merge->used[*tensor - merge->adapter.tensors] = true;
    }
    return LAYAC_OK;
}

static layac_status add_result(merger *merge, const char *name, const ly_safetensor *base) {
    const ly_safetensor *whole = NULL;
    const ly_safetensor *up = NULL;
    const ly_safetensor *down = NULL;
    LY_TRY(take(merge, name, "", &whole));
    LY_TRY(take(merge, name, ".lora_b", &up));
    LY_TRY(take(merge, name, ".lora_a", &down));
    base = whole ? whole : base;
    recipe *from = &merge->recipes[merge->count];
    ly_safetensor *result = &merge->results[merge->count++];
    *result = *base;
    result->name = name;
    result->type = ly_safetensors_type(LY_F16);
    from->dtype = LY_F16;
    LY_TRY(ly_safetensor_view(base, &from->base));
    if (!up && !down) {
        return LAYAC_OK;
    }
    if (!up || !down || whole) {
        return ly_fail(LAYAC_ERROR_MODEL,
                       "the adapter must hold either %s, or both its lora_a and its lora_b", name);
    }
    LY_TRY(ly_safetensor_view(up, &from->up));
    LY_TRY(ly_safetensor_view(down, &from->down));
    if (from->up.rows != from->base.rows || from->up.columns != from->down.rows ||
        from->down.columns != from->base.columns) {
        return ly_fail(LAYAC_ERROR_MODEL, "the adapter's update of %s does not have that tensor's shape",
                       name);
    }
    return LAYAC_OK;
}

static layac_status plan_results(merger *merge) {
    size_t most = 1 + merge->encoder.count + merge->adapter.count;
    merge->used = ly_arena_alloc(&merge->arena, most, sizeof *merge->used);
    merge->results = ly_arena_alloc(&merge->arena, most, sizeof *merge->results);
    merge->recipes = ly_arena_alloc(&merge->arena, most, sizeof *merge->recipes);
    if (!merge->used || !merge->results || !merge->recipes) {
        return ly_fail_memory();
    }
    const ly_safetensor temperature = {
        "temperature", "F32", 1, {3}, {(const char *)unused_temperature, sizeof unused_temperature}};
    LY_TRY(add_result(merge, temperature.name, &temperature));
    merge->results[0].type = temperature.type;
    merge->recipes[0].dtype = LY_F32;
    for (size_t i = 0; i < merge->encoder.count; i++) {
        const char *name = merge->encoder.tensors[i].name;
        name += starts_with(name, "model.") ? strlen("model.") : 0;
        if (starts_with(name, "embeddings.") || starts_with(name, "layers.") ||
            starts_with(name, "final_norm.")) {
            name = join(&merge->arena, "encoder.", name);
            LY_TRY(name ? add_result(merge, name, &merge->encoder.tensors[i]) : ly_fail_memory());
        }
    }
    for (size_t i = 0; i < merge->adapter.count; i++) {
        const ly_safetensor *tensor = &merge->adapter.tensors[i];
        if (!merge->used[i] && (starts_with(tensor->name, "encoder.") || strstr(tensor->name, ".lora_"))) {
            return ly_fail(LAYAC_ERROR_MODEL, "the adapter holds %s, which matches nothing in the encoder",
                           tensor->name);
        }
        if (!merge->used[i]) {
            LY_TRY(add_result(merge, tensor->name, tensor));
        }
    }
    return LAYAC_OK;
}

/* Rounds to odd, so that rounding the result to 16 bits is the same as rounding the double once. */
static float narrow_to_odd(double value) {
    float nearest = (float)value;
    if ((double)nearest == value || !isfinite(nearest)) {
        return nearest;
    }
    return ly_float_of_bits((ly_float_bits(nearest) - (fabs((double)nearest) > fabs(value))) | 1);
}

/* Products of 16-bit weights and their sums are exact in a double, so the order of the sum does not matter.
 */
static void add_update(float *row, const float *up, const float *down, size_t rank, size_t columns,
                       double *sums) {
    memset(sums, 0, columns * sizeof *sums);
    for (size_t k = 0; k < rank; k++) {
        for (size_t j = 0; j < columns; j++) {
            sums[j] += (double)up[k] * (double)down[k * columns + j];
        }
    }
    for (size_t j = 0; j < columns; j++) {
        row[j] = narrow_to_odd((double)row[j] + sums[j]);
    }
}

static layac_status write_result(ly_arena *scratch, const recipe *from, ly_safetensors_writer *writer) {
    size_t columns = from->base.columns;
    size_t rank = from->down.rows;
    size_t block_rows = ly_max(1, 65536 / ly_max(columns, 1));
    float *block = ly_arena_alloc(scratch, block_rows * columns + 1, sizeof *block);
    float *up = ly_arena_alloc(scratch, rank + 1, sizeof *up);
    float *down = ly_arena_alloc(scratch, rank * columns + 1, sizeof *down);
    double *sums = ly_arena_alloc(scratch, columns + 1, sizeof *sums);
    if (!block || !up || !down || !sums) {
        return ly_fail_memory();
    }
    for (size_t k = 0; k < rank; k++) {
        ly_tensor_read_row(&from->down, k, down + k * columns);
    }
    for (size_t first = 0; first < from->base.rows; first += block_rows) {
        size_t rows = ly_min(block_rows, from->base.rows - first);
        for (size_t i = 0; i < rows; i++) {
            ly_tensor_read_row(&from->base, first + i, block + i * columns);
            if (rank > 0) {
                ly_tensor_read_row(&from->up, first + i, up);
                add_update(block + i * columns, up, down, rank, columns, sums);
            }
        }
        LY_TRY(ly_safetensors_append_floats(writer, from->dtype, block, rows * columns));
        if (from->base.mapped) {
            ly_mapping_evict(from->base.data, (first + rows) * from->base.row_bytes);
        }
    }
    return LAYAC_OK;
}

static layac_status write_results(const merger *merge, const char *path) {
    ly_safetensors_writer writer;
    LY_TRY(ly_safetensors_create(path, merge->results, merge->count, "{" LY_SAFETENSORS_CHECKSUM_MEMBER "}",
                                 &writer));
    layac_status status = LAYAC_OK;
    for (size_t i = 0; status == LAYAC_OK && i < merge->count; i++) {
        ly_arena scratch = {0};
        status = write_result(&scratch, &merge->recipes[i], &writer);
        ly_arena_free(&scratch);
    }
    return ly_safetensors_finish(&writer, status);
}

static layac_status plan_updates(merger *merge, const ly_safetensors *base, const ly_low_rank *updates,
                                 size_t count) {
    merge->count = base->count;
    merge->results = ly_arena_duplicate(&merge->arena, base->tensors, base->count, sizeof *merge->results);
    merge->recipes = ly_arena_alloc(&merge->arena, base->count, sizeof *merge->recipes);
    if (!merge->results || !merge->recipes) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < base->count; i++) {
        recipe *from = &merge->recipes[i];
        LY_TRY(ly_safetensor_view(&base->tensors[i], &from->base));
        from->base.mapped = true;
        from->dtype = from->base.dtype;
        for (const ly_low_rank *update = updates; update < updates + count; update++) {
            if (update->data == from->base.data) {
                from->up = update->up;
                from->down = update->down;
                from->dtype = from->dtype == LY_BF16 ? LY_F16 : from->dtype;
            }
        }
        merge->results[i].type = ly_safetensors_type(from->dtype);
    }
    return LAYAC_OK;
}

layac_status ly_merge_updates(const ly_safetensors *base, const ly_low_rank *updates, size_t count,
                              const char *path) {
    merger merge = {{0}};
    layac_status status = plan_updates(&merge, base, updates, count);
    if (status == LAYAC_OK) {
        status = write_results(&merge, path);
    }
    ly_arena_free(&merge.arena);
    return status;
}

static layac_status read_weights(ly_arena *arena, const char *path, ly_mapping *mapping,
                                 ly_safetensors *file) {
    LY_TRY(ly_mapping_open(path, mapping));
    layac_status status = ly_safetensors_parse(arena, mapping->contents, file);
    return status == LAYAC_OK ? LAYAC_OK : ly_fail_within(status, "%s", path);
}

layac_status layac_adapter_merge(const char *encoder_path, const char *adapter_path,
                                 const char *output_path) {
    LY_REQUIRE(encoder_path);
    LY_REQUIRE(adapter_path);
    LY_REQUIRE(output_path);
    merger merge = {{0}};
    ly_mapping encoder = {0};
    ly_mapping adapter = {0};
    layac_status status = read_weights(&merge.arena, encoder_path, &encoder, &merge.encoder);
    status = status == LAYAC_OK ? read_weights(&merge.arena, adapter_path, &adapter, &merge.adapter) : status;
    status = status == LAYAC_OK ? plan_results(&merge) : status;
    status = status == LAYAC_OK ? write_results(&merge, output_path) : status;
    ly_mapping_close(&adapter);
    ly_mapping_close(&encoder);
    ly_arena_free(&merge.arena);
    return status;
}
