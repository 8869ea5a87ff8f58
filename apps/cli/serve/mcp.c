/* layac mcp: answers an agent. */
#include "base/variable.h"
#include "cli/common/terminal.h"
#include "cli/serve/served.h"
#include "server/server.h"

static cli_exit run(void *settings, cli_operands operands) {
    (void)operands;
    server_source source;
    if (ly_variable("LAYA_BASE_URL", NULL)) {
        return cli_finish(
            ly_fail(LAYAC_ERROR_ARGUMENT,
                    "this server runs the models itself, and calls no other; unset LAYA_BASE_URL"));
    }
    layac_status status = cli_served_read(settings, &source);
    if (status == LAYAC_OK) {
        status = server_run_mcp(source, ly_variable_means_yes(ly_variable("LAYA_PRELOAD", "1")));
    }
    return cli_finish(status);
}

const cli_command cli_mcp_command = {
    .name = "mcp",
    .summary = "Serve the Model Context Protocol on standard input and output",
    .usage = "[FLAGS]",
    .description =
        "Gives an agent the ten tools of laya's MCP server, such as laya_predict and laya_decide. Name "
        "this command in the agent's settings. It ends when its input does.",
    .examples = "layac mcp --model starter",
    .settings_bytes = sizeof(cli_served),
    .groups = {{&cli_pipeline_group, offsetof(cli_served, pipeline)},
               {&cli_model_group, offsetof(cli_served, model)}},
    .run = run,
};
