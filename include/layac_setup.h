/* liblayac-io: an engine from names, as the command, the server and Python set theirs up.
 *
 *     const char *const models[] = {"laya,starter"};
 *     const layac_setup setup = {.size = sizeof setup, .models = models, .model_count = 1};
 *     layac_engine_open(&setup, &engine);
 *
 * Errors, memory and options follow layac.h. */
#ifndef LAYAC_SETUP_H
#define LAYAC_SETUP_H

#include "layac_engine.h"
#include "layac_io.h"

#ifdef __cplusplus
extern "C" {
#endif

/* When a single model is opened. Until then, states are routed to it. */
typedef enum layac_loading {
    LAYAC_LOAD_IF_NEEDED = 0, /* At once, unless a taught file's questions do without it. */
    LAYAC_LOAD_AT_ONCE = 1,
    LAYAC_LOAD_ON_DEMAND = 2
} layac_loading;

typedef struct layac_setup {
    size_t size;
    /* Each is whatever layac_hub_resolve takes, "NAME=MODEL", or "auto" for the published ones. One that has
     * no NAME answers every state. Otherwise states are routed, and a model loads when it is first needed.
     *
     * With none, it is the model that the taught file needs; but only a published name, since a file must not
     * make us open whatever it likes. Otherwise it is "auto" if the defaults have a `lang`, and else "laya".
     */
    const char *const *models;
    size_t model_count;
    layac_model *model; /* The one model, if the caller has opened it. `models` then only names it. */
    layac_loading loading;
    bool route;           /* Route even to a single model, so that responses have "routing". */
    const char *embedder; /* NULL: the published one for each text's language. */

    /* In place of the defaults' `taught`. */
    const char *taught_path;

    const layac_model_options *model_options; /* Embedders get no custom kernels or back ends. */
    const layac_hub_options *hub_options;     /* A NULL `starter` means the taught file's or calibration's. */
    const layac_engine_options *engine;       /* But for its registry. */
} layac_setup;

/* The MODEL of one of `models`: what follows any NAME=. */
LAYAC_API const char *layac_setup_source(const char *model);

/* Finds, downloads and opens what is needed now, and checks that a taught file fits it. */
LAYAC_API layac_status layac_engine_open(const layac_setup *setup, layac_engine **engine);

#ifdef __cplusplus
}
#endif

#endif
