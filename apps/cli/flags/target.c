/* Keeping outputs off inputs. */
#include "cli/flags/target.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

static bool is_same(const char *input, const char *path) {
    return input && ly_file_is_same(input, -1, path);
}

layac_status cli_target_check_is_no_input(const cli_sources *sources, const char *path) {
    bool is_input =
        ly_file_is_same(NULL, STDIN_FILENO, path) || cli_questions_read_from(sources->questions, path) ||
        is_same(sources->pipeline->taught.path, path) || is_same(sources->pipeline->embedder, path) ||
        is_same(sources->others[0], path) || is_same(sources->others[1], path);
    for (size_t i = 0; i < sources->tables.count; i++) {
        is_input |= is_same(sources->tables.items[i], path);
    }
    for (size_t i = 0; i < sources->model->value_count; i++) {
        is_input |= is_same(layac_setup_source(sources->model->values[i]), path);
    }
    return is_input ? ly_fail(LAYAC_ERROR_ARGUMENT,
                              "%s is an input, and would be overwritten; name another file", path)
                    : LAYAC_OK;
}

layac_status cli_target_check(const cli_sources *sources, const char *flag, const char *path,
                              ly_output_kind kind) {
    struct stat about;
    if (!path || !*path || strcmp(path, "-") == 0 || ly_file_is_same(NULL, STDOUT_FILENO, path) ||
        (stat(path, &about) == 0 && !S_ISREG(about.st_mode))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "name a plain file of its own with %s", flag);
    }
    LY_TRY(cli_target_check_is_no_input(sources, path));
    return ly_output_check(path, kind);
}
