/* layac pull: makes a model ready, so that later commands start at once and need no network. */
#include <unistd.h>

#include "base/error.h"
#include "cli/common/terminal.h"
#include "cli/flags/model.h"

/* A name or a repository that is no decision model may be an embedder. If not, the first failure stands. */
static layac_status open_either_kind(cli_model *model) {
    layac_status status = cli_model_open(model, true);
    if (status != LAYAC_ERROR_NOT_FOUND || model->path || !model->name || strchr(model->name, ',') ||
        access(model->name, F_OK) == 0) {
        return status;
    }
    char code[64];
    char message[2048];
    snprintf(code, sizeof code, "%s", layac_error_code());
    snprintf(message, sizeof message, "%s", layac_error_message());
    model->kind = LAYAC_HUB_EMBEDDER;
    status = cli_model_open(model, true);
    const bool is_embedders_name =
        strcmp(code, "unknown_model") == 0 && strcmp(layac_error_code(), "unknown_model") != 0;
    return status == LAYAC_ERROR_NOT_FOUND && !is_embedders_name ? ly_fail_as(status, code, "%s", message)
                                                                 : status;
}

static cli_exit run(void *settings, cli_operands operands) {
    cli_model *model = settings;
    layac_status status = cli_model_take_operand(model, operands);
    status = status == LAYAC_OK ? open_either_kind(model) : status;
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
    .description = "Downloads a model or an embedder, prepares it for this machine, and prints its folder. A "
                   "model that is already there is checked by SHA-256, repaired, and updated if its branch "
                   "has moved.",
    .examples = "layac pull starter\nlayac pull granite-english\nlayac pull aac6fef/laya-mlx@main",
    .most_operands = 1,
    .settings_bytes = sizeof(cli_model),
    .groups = {{&cli_model_group, 0}},
    .run = run,
};
