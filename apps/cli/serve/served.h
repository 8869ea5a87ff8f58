/* The engine that `serve` and `mcp` open, as often as they are asked to. */
#ifndef CLI_SERVED_H
#define CLI_SERVED_H

#include "cli/flags/pipeline.h"
#include "server/server.h"

typedef struct cli_served {
    cli_pipeline pipeline;
    cli_model model;
} cli_served;

/* Sets how the server opens it, and reads the variables that laya's two servers share. `served` must outlive
 * the settings. */
layac_status cli_served_read(cli_served *served, server_settings *settings);

#endif
