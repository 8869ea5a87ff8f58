/* Reading a taught file and a calibration file for a command. */
#include "cli/flags/taught.h"

#include "base/error.h"
#include "cli/common/input.h"

static layac_status read_file(cli_taught *taught) {
    char *info = NULL;
    LY_TRY(layac_taught_open(taught->path, &taught->file));
    return ly_json_parse_result(&taught->arena, layac_taught_info(taught->file, &info), &info, &taught->info);
}

layac_status cli_taught_read(cli_taught *taught, cli_questions *questions) {
    if (taught->calibration_path && !taught->calibration) {
        const ly_json *unused = NULL;
        LY_TRY(cli_input_read_json(taught->calibration_path, &taught->arena, &unused, &taught->calibration));
    }
    LY_TRY(taught->path && !taught->file ? read_file(taught) : LAYAC_OK);
    if (taught->info && questions) {
        taught->with_other_questions = cli_questions_asked(questions);
        questions->taught = ly_json_get(taught->info, "questions");
    }
    return LAYAC_OK;
}

bool cli_taught_spares_model(const cli_taught *taught) {
    return taught->info && !taught->with_other_questions &&
           ly_json_is_unset(ly_json_get(taught->info, "model"));
}

/* A file must not be able to make us fetch or open whatever it likes, so only our own names count. */
layac_status cli_taught_choose_model(const cli_taught *taught, cli_model *model) {
    static const char *const known[] = {"laya", "multilingual", "typed-decisions", "starter"};
    const ly_json *name = ly_json_get(ly_json_get(taught->info, "model"), "name");
    model->starter = taught->starter;
    LY_TRY(model->starter ? LAYAC_OK
                          : layac_hub_starter_for(taught->file, taught->calibration, &model->starter));
    if (!name || model->name) {
        return LAYAC_OK;
    }
    const char *plain = ly_json_is_text(name, model->starter) ? "starter" : name->text.data;
    for (size_t i = 0; i < LY_COUNT(known); i++) {
        if (strcmp(plain, known[i]) == 0) {
            model->name = model->values[model->value_count++] = known[i];
            return LAYAC_OK;
        }
    }
    return ly_fail(LAYAC_ERROR_ARGUMENT, "%s needs the model \"%.100s\"; say where that is with --model",
                   taught->path, name->text.data);
}

void cli_taught_release(cli_taught *taught) {
    layac_taught_release(taught->file);
    ly_arena_free(&taught->arena);
}
