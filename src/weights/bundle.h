/* A bundle: a quantized model as one safetensors file. docs/precision.md describes the format. */
#ifndef LY_WEIGHTS_BUNDLE_H
#define LY_WEIGHTS_BUNDLE_H

#include "weights/safetensors.h"

enum { LY_BUNDLE_VERSION = 1 };

/* ---- Reading ---- */

/* Whether the file says that it is a bundle, of any version. */
bool ly_bundle_is(const ly_safetensors *file);

/* Refuses a version that this library cannot read. `record` is the JSON object that the writer was given. */
layac_status ly_bundle_open(ly_arena *arena, const ly_safetensors *file, const ly_json **record);

/* The tensor that holds one of the checkpoint's other files, or NULL. */
const ly_safetensor *ly_bundle_file(const ly_safetensors *file, const char *name);
bool ly_bundle_is_file(const ly_safetensor *tensor);

bool ly_bundle_is_quantized(const ly_safetensor *tensor);

/* As ly_safetensors_is_sound. In a bundle with no checksum, it looks for rows that have been zeroed. */
bool ly_bundle_is_sound(const ly_safetensors *file);

/* Views a quantized tensor, if it has this shape, and gives the tensor of its scales. */
layac_status ly_bundle_view(const ly_safetensors *file, const ly_safetensor *stored, size_t rows,
                            size_t columns, ly_tensor *view, const ly_safetensor **scales);

/* ---- Writing: add the parts, which are borrowed, then write. Start from {0}. Failure is sticky. ---- */

typedef struct ly_bundle {
    ly_arena names;
    ly_buffer tensors;
} ly_bundle;

void ly_bundle_add_file(ly_bundle *bundle, const char *name, ly_span contents);
void ly_bundle_add_tensor(ly_bundle *bundle, const ly_safetensor *tensor);
void ly_bundle_add_quantized(ly_bundle *bundle, const char *name, const ly_tensor *tensor);

/* `record` is the text of a JSON object that says how the bundle was made. */
layac_status ly_bundle_write(const ly_bundle *bundle, const char *record, const char *path);
void ly_bundle_free(ly_bundle *bundle);

#endif
