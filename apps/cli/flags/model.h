/* The flags that choose a model and how it runs. Every command has them. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "cli/common/command.h"
#include "layac_setup.h"

enum { CLI_MODELS_MAX = 32 };

typedef struct cli_model {
    const char *name;                   /* The first --model. */
    const char *values[CLI_MODELS_MAX]; /* Each --model: MODEL, NAME=MODEL or "auto". */
    size_t value_count;
    const char *device;
    const char *precision;
    const char *isa;
    int threads;
    char kernels[256];   /* Those that each --plugin registered, with commas. */
    const char *starter; /* As in layac_hub_options. No flag sets it. */
    layac_hub_kind kind; /* Likewise. */

    /* Set by cli_model_open, and released with the group. */
    char *chosen;
    char *path;
    layac_model *model;
} cli_model;

extern const cli_group cli_model_group;

/* For commands that take the model as an operand too. */
layac_status cli_model_take_operand(cli_model *settings, cli_operands operands);

/* Whether the flags name one model, and not a set to route among. */
bool cli_model_is_single(const cli_model *settings);

/* What the flags say, with callbacks that tell the user of anything slow. */
layac_model_options cli_model_options(const cli_model *settings);
layac_hub_options cli_hub_options(const cli_model *settings);

/* Finds, downloads and opens the model, and tells the user of anything slow. For `refresh`, see layac_io.h.
 */
layac_status cli_model_open(cli_model *settings, bool refresh);

/* The same, short of opening it. */
layac_status cli_model_find(cli_model *settings, bool refresh);

#endif
