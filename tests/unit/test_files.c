/* The files that the library writes. */
#include "support/unit.h"

#include <sys/stat.h>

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

static ly_mapping quantized(const char *folder, const char *name, bool detached) {
    static const char request[] = "{\"state\": \"a\"}";
    const layac_model_options model = {sizeof model, .threads = 1, .cache_dir = "", .detached = detached};
    const layac_quantize_options options = {sizeof options, 8, request, strlen(request), &model};
    ly_mapping file;
    assert_ok(layac_quantize(folder, path_of(name).text, &options, NULL));
    assert_ok(ly_mapping_open(path_of(name).text, &file));
    return file;
}

static void detaching_does_not_change_a_quantized_file(void **state) {
    (void)state;
    const ly_path folder = path_of("narrow");
    test_checkpoint shapes = test_checkpoint_tiny();
    shapes.embedder = true;
    shapes.width = shapes.inner_width = 16;
    shapes.heads = shapes.layers = 1;
    assert_ok(test_checkpoint_write(&shapes, folder.text));
    ly_mapping plain = quantized(folder.text, "plain.q8", false);
    ly_mapping detached = quantized(folder.text, "detached.q8", true);
    assert_true(ly_span_equal(plain.contents, detached.contents));
    ly_mapping_close(&plain);
    ly_mapping_close(&detached);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_regular_file_is_replaced),
        cmocka_unit_test(a_message_cannot_steer_a_display),
        cmocka_unit_test(detaching_does_not_change_a_quantized_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
