/* The models that `serve` and `mcp` load, as often as they are asked to. */
#ifndef CLI_SERVED_H
#define CLI_SERVED_H

#include "cli/flags/pipeline.h"
#include "server/models.h"

typedef struct cli_served {
    cli_pipeline pipeline;
    cli_model model;
} cli_served;

/* Checks the flags. `served` must outlive the source. */
layac_status cli_served_read(cli_served *served, server_source *source);

#endif
