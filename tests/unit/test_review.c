/* Appending to a review file, as a server does. label's tests cover the sorted kind. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "layac_table.h"
#include "support/unit.h"

static void append(const char *path, const char *text, double confidence) {
    layac_review_options options = LAYAC_REVIEW_OPTIONS_INIT;
    options.append = true;
    layac_table_cell cell = {text, strlen(text)};
    layac_review_item item = {sizeof item, &cell, "team", {"-1", 2, true}, confidence, "abstained"};
    layac_review *review = NULL;
    assert_ok(layac_review_open(path, &options, &review));
    assert_ok(layac_review_add(review, &item));
    layac_review_free(review);
}

static void test_rows_are_appended_under_one_header(void **state) {
    (void)state;
    char path[] = "review-XXXXXX";
    close(mkstemp(path));
    append(path, "a;=1", 0.5);
    append(path, " +b \"c\"", 0.25);

    const char *const texts[] = {"body"};
    layac_review_options other = {sizeof other, texts, 1, .append = true};
    layac_review *review = NULL;
    assert_fails(layac_review_open(path, &other, &review), LAYAC_ERROR_ARGUMENT, "with these columns");

    ly_mapping file;
    assert_ok(ly_mapping_open(path, &file));
    unlink(path);
    assert_true(ly_span_is(file.contents,
                           "\xEF\xBB\xBF"
                           "text,question_id,model_answer,model_confidence,correct_answer,reason,source\n"
                           "\"a;=1\",team,-1,0.5,,abstained,\n"
                           "\"' +b \"\"c\"\"\",team,-1,0.25,,abstained,\n"));
    ly_mapping_close(&file);
}

static void assert_holds(const char *path, const char *contents) {
    ly_mapping file;
    assert_ok(ly_mapping_open(path, &file));
    assert_int_equal(file.contents.bytes, strlen(contents));
    assert_memory_equal(file.contents.data, contents, strlen(contents));
    ly_mapping_close(&file);
}

#define SAVED                                                                                                \
    "\"text\";question_id;model_answer;model_confidence;correct_answer;reason;source;note\r\na;b;c;1;d;;;e"

static void test_rows_go_to_the_file_that_an_editor_saved(void **state) {
    (void)state;
    char path[] = "review-XXXXXX";
    close(mkstemp(path));
    const layac_review_options options = {sizeof options, .append = true};
    const layac_table_cell cell = {"new", 3};
    const layac_review_item item = {sizeof item, &cell, "team", {"x", 1}, 0.5, "unsure"};
    layac_review *review = NULL;
    assert_ok(layac_review_open(path, &options, &review));

    assert_ok(ly_file_write(path, ly_span_of(SAVED)));
    assert_ok(layac_review_add(review, &item));
    assert_holds(path, SAVED "\nnew;team;x;0.5;;unsure;;\n");

    assert_ok(ly_file_write(path, ly_span_of("id,body\n")));
    assert_fails(layac_review_add(review, &item), LAYAC_ERROR_ARGUMENT, "not a review file");
    assert_holds(path, "id,body\n");

    unlink(path);
    assert_ok(layac_review_add(review, &item));
    assert_holds(path, "\xEF\xBB\xBF"
                       "text,question_id,model_answer,model_confidence,correct_answer,reason,source\n"
                       "new,team,x,0.5,,unsure,\n");
    struct stat about;
    assert_true(stat(path, &about) == 0 && (about.st_mode & 0077) == 0);
    unlink(path);
    layac_review_free(review);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_rows_are_appended_under_one_header),
                                       cmocka_unit_test(test_rows_go_to_the_file_that_an_editor_saved)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
