/* layac check: compares a plug-in's kernels or back end with the reference. */
#include <stdlib.h>

#include "base/error.h"
#include "cli/common/terminal.h"
#include "cli/flags/model.h"
#include "layac_backend.h"
#include "json/json.h"

typedef struct settings {
    cli_model model;
    const char *tolerance;
    bool json;
} settings;

static const cli_flag flags[] = {
    {"--tolerance", "X", "The largest error that passes. Default: 0.001, which suits f32", CLI_TEXT,
     offsetof(settings, tolerance)},
    {"--json", NULL, "Write the result as JSON", CLI_SWITCH, offsetof(settings, json)},
    {NULL},
};

static const cli_group group = {"Check", flags};

static bool has_passed(const ly_json *result) {
    return ly_json_get(result, "passed")->boolean;
}

static void print_checks(const ly_json *checks) {
    for (const ly_json *check = checks->items; check < checks->items + checks->count; check++) {
        double error = 0;
        printf("%-4s  %-44s  %s  ", has_passed(check) ? "ok" : "FAIL", ly_json_get(check, "name")->text.data,
               ly_json_get(check, "by")->text.data);
        if (ly_json_to_double(ly_json_get(check, "error"), &error)) {
            printf("error %.1e\n", error);
        } else {
            puts("a value is not finite, or was not written");
        }
    }
}

static layac_status check(settings *given, bool *passed) {
    char *end = NULL;
    const double tolerance = given->tolerance ? strtod(given->tolerance, &end) : 0;
    if (given->tolerance && (*end || !(tolerance > 0))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "--tolerance needs a number above 0, not \"%s\"",
                       given->tolerance);
    }
    char *text = NULL;
    LY_TRY(cli_model_open(&given->model, false));
    LY_TRY(layac_plugin_check(given->model.model, tolerance, &text));
    ly_arena arena = {0};
    const ly_json *result = NULL;
    const layac_status status = ly_json_parse(&arena, ly_span_of(text), &result);
    *passed = status == LAYAC_OK && has_passed(result);
    if (given->json) {
        puts(text);
    } else if (status == LAYAC_OK) {
        print_checks(ly_json_get(result, "checks"));
    }
    ly_arena_free(&arena);
    layac_free(text);
    return status;
}

static cli_exit run(void *given, cli_operands operands) {
    (void)operands;
    bool passed = false;
    const cli_exit outcome = cli_finish(check(given, &passed));
    return outcome == CLI_EXIT_OK && !passed ? CLI_EXIT_NO : outcome;
}

const cli_command cli_check_command = {
    .name = "check",
    .summary = "Compare a plug-in's kernels or back end with the reference",
    .usage = "--plugin FILE [FLAGS]",
    .description =
        "Runs each shape of step that a custom kernel replaces, or a custom back end's whole pass, "
        "beside the reference loops on seeded tokens. Exits with 1 if they differ.",
    .examples = "layac check --plugin attention.so --model starter",
    .settings_bytes = sizeof(settings),
    .groups = {{&group, 0}, {&cli_model_group, offsetof(settings, model)}},
    .run = run,
};
