/* The safetensors format: the length of a JSON header, the header, then the tensors' bytes with no gaps. */
#ifndef LY_WEIGHTS_SAFETENSORS_H
#define LY_WEIGHTS_SAFETENSORS_H

#include "base/file.h"
#include "weights/tensor.h"
#include "json/json.h"

enum { LY_SAFETENSORS_RANK_MAX = 8, LY_SAFETENSORS_HEADER_BYTES_MAX = 16 << 20 };

typedef struct ly_safetensor {
    const char *name;
    const char *type; /* As the format spells it: "F16", "U8", ... */
    size_t rank;
    size_t shape[LY_SAFETENSORS_RANK_MAX];
    ly_span contents; /* Possibly unaligned. The writer ignores it. */
} ly_safetensor;

/* ---- Reading ---- */

typedef struct ly_safetensors {
    const ly_safetensor *tensors; /* Sorted by name. */
    size_t count;
    const ly_json *metadata; /* An object, or NULL. */
    ly_span data;            /* All that follows the header. */
} ly_safetensors;

/* Checks the header against the file's size, and touches no tensor. The result lives in the arena and points
 * into `contents`. Fails with LAYAC_ERROR_MODEL. */
layac_status ly_safetensors_parse(ly_arena *arena, ly_span contents, ly_safetensors *file);

/* The metadata may hold a checksum of the data, as 16 hex digits under this key. */
#define LY_SAFETENSORS_CHECKSUM "layac_checksum"

/* `data` must be part of a file mapping, which it evicts as it goes. */
uint64_t ly_safetensors_checksum(ly_span data);

/* False if the file has a checksum, and does not meet it. */
bool ly_safetensors_is_sound(const ly_safetensors *file);

/* NULL if there is none. */
const ly_safetensor *ly_safetensors_find(const ly_safetensors *file, const char *name);

/* The bytes that a type and a shape call for. Fails on an unknown type or an overflow. */
layac_status ly_safetensor_bytes(const ly_safetensor *tensor, size_t *bytes);

/* Views an F32, F16 or BF16 vector or matrix. Fails on anything else. */
layac_status ly_safetensor_view(const ly_safetensor *tensor, ly_tensor *view);

/* The format's name for LY_F32, LY_F16 or LY_BF16. */
const char *ly_safetensors_type(ly_dtype dtype);

/* Appends a shape as "[3, 64]". */
void ly_safetensor_write_shape(ly_buffer *out, const ly_safetensor *tensor);

/* ---- Writing: declare the tensors, then append their bytes in that order, in pieces of any size. ---- */

typedef struct ly_safetensors_writer {
    ly_new_file file;
    size_t bytes_left;
    size_t data_start;
    size_t checksum_start; /* 0 if it has none. */
} ly_safetensors_writer;

/* A member of the metadata, in which the writer fills in the checksum. */
#define LY_SAFETENSORS_CHECKSUM_MEMBER "\"" LY_SAFETENSORS_CHECKSUM "\": \"0000000000000000\""

/* `metadata` is NULL, or the JSON text of an object of strings. After success, end with _finish. */
layac_status ly_safetensors_create(const char *path, const ly_safetensor *tensors, size_t count,
                                   const char *metadata, ly_safetensors_writer *writer);
layac_status ly_safetensors_append(ly_safetensors_writer *writer, const void *data, size_t bytes);

/* Rounds to LY_F32, LY_F16 or LY_BF16, and appends. */
layac_status ly_safetensors_append_floats(ly_safetensors_writer *writer, ly_dtype dtype, const float *values,
                                          size_t count);

/* The file appears if `status` is LAYAC_OK and every declared byte was appended. Returns the first failure.
 */
layac_status ly_safetensors_finish(ly_safetensors_writer *writer, layac_status status);

/* For a caller that creates and finishes `writer->file` itself: these stand in for _create and _finish. */
layac_status ly_safetensors_begin(ly_safetensors_writer *writer, const ly_safetensor *tensors, size_t count,
                                  const char *metadata);
layac_status ly_safetensors_end(ly_safetensors_writer *writer);

#endif
