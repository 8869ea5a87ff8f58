/* layac pull: makes a model ready, so that later commands start at once and need no network. */
#include "cli/common/terminal.h"
#include "cli/flags/model.h"

static cli_exit run(void *settings, cli_operands operands) {
    cli_model *model = settings;
    layac_status status = cli_model_take_operand(model, operands);
    status = status == LAYAC_OK ? cli_model_open(model, true) : status;
    if (status == LAYAC_OK) {
        cli_say("%s is ready", model->chosen);
        puts(model->path);
    }
    return cli_finish(status);
}

const cli_command cli_pull_command = {
    .name = "pull",
    .summary = "Download a model and prepare it for this machine",
    .usage = "[MODEL] [FLAGS]",
    .description = "Downloads a model, prepares it for this machine, and prints its folder. A model that is "
                   "already there is checked by SHA-256, repaired, and updated if its branch has moved.",
    .examples = "layac pull starter\nlayac pull aac6fef/laya-mlx@main",
    .most_operands = 1,
    .settings_bytes = sizeof(cli_model),
    .groups = {{&cli_model_group, 0}},
    .run = run,
};
