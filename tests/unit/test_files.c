/* The files that the library writes, and those that change while it reads them. */
#include "support/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/checkpoint.h"
#include "support/tiny_model.h"

static ly_path path_of(const char *name) {
    ly_path path;
    assert_ok(ly_path_format(&path, "%s/%s", test_tiny_folder(), name));
    return path;
}

static void only_a_regular_file_is_replaced(void **state) {
    (void)state;
    const ly_path pipe = path_of("pipe");
    struct stat about;
    assert_int_equal(mkfifo(pipe.text, 0600), 0);
    assert_fails(ly_file_write(pipe.text, ly_span_of("a")), LAYAC_ERROR_IO, "not a regular file");
    assert_true(stat(pipe.text, &about) == 0 && S_ISFIFO(about.st_mode));
}

static void a_message_cannot_steer_a_display(void **state) {
    (void)state;
    ly_mapping file;
    const char name[] = {'a', '\x1B', '\n', '\xE2', '\x80', '\xAE', '\xFF', '\xC3', '\xA9', 0};
    assert_fails(ly_mapping_open(path_of(name).text, &file), LAYAC_ERROR_NOT_FOUND, "/a? ????\u00E9: ");
}

typedef struct overwriting {
    ly_path weights;
    bool truncate;
    bool done;
} overwriting;

static bool overwrite_once(void *user, const char *task, uint64_t done, uint64_t total) {
    (void)task, (void)done, (void)total;
    overwriting *self = user;
    if (!self->done) {
        const int fd = open(self->weights.text, O_WRONLY | (self->truncate ? O_TRUNC : 0));
        assert_int_equal(pwrite(fd, "other weights", 13, self->truncate ? 0 : 100000), 13);
        close(fd);
    }
    self->done = true;
    return true;
}

static void weights_that_are_overwritten_while_they_are_packed_are_refused(void **state) {
    (void)state;
    const ly_path folder = path_of("overwritten");
    const ly_path cache = path_of("cache");
    const test_checkpoint shapes = test_checkpoint_tiny();
    struct sigaction before;
    struct sigaction after;
    sigaction(SIGBUS, NULL, &before);
    for (int truncate = 0; truncate < 2; truncate++) {
        assert_ok(test_checkpoint_write(&shapes, folder.text));
        overwriting how = {.weights = path_of("overwritten/model.safetensors"), .truncate = truncate};
        const layac_model_options options = {.size = sizeof options,
                                             .device = "cpu",
                                             .precision = "int8",
                                             .threads = 2,
                                             .cache_dir = cache.text,
                                             .progress = overwrite_once,
                                             .progress_user = &how};
        layac_model *model = NULL;
        assert_fails(layac_model_open(folder.text, &options, &model), LAYAC_ERROR_IO, "was overwritten");
        assert_null(model);
    }
    sigaction(SIGBUS, NULL, &after);
    assert_true(before.sa_handler == after.sa_handler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_regular_file_is_replaced),
        cmocka_unit_test(a_message_cannot_steer_a_display),
        cmocka_unit_test(weights_that_are_overwritten_while_they_are_packed_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
