/* Labelling texts in memory. The command's tests cover a table's job. */
#include "support/unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "layac_label.h"
#include "support/tiny_model.h"

static const char *const teams[] = {"billing", "technical"};
static const layac_state states[] = {{.text = "I was billed twice", .bytes = 18},
                                     {.text = NULL},
                                     {.text = "NULL", .bytes = 4},
                                     {.text = "{", .bytes = 1, .is_json = true},
                                     {.text = "It crashes", .bytes = 10},
                                     {.text = "I was billed twice", .bytes = 18}};

typedef struct fixture {
    layac_job *job; /* The same states, asked of the engine itself. */
    size_t rows;
    bool goes_on;
} fixture;

static layac_status check_row(void *user, size_t index, const layac_table_cell *cells) {
    fixture *self = user;
    assert_int_equal(index, self->rows++);
    if (index >= 1 && index <= 3) {
        assert_int_equal(cells[0].bytes + cells[1].bytes, 0);
        assert_non_null(strstr(cells[2].text, index == 3 ? "failed: " : "empty"));
        return LAYAC_OK;
    }
    const layac_answer *answer = layac_result_answer(layac_job_result_at(self->job, index == 4), 0);
    assert_string_equal(cells[0].text, teams[answer->pick]);
    assert_true(cells[1].is_json && fabs(strtod(cells[1].text, NULL) - answer->confidence) <= 0.00005);
    assert_string_equal(cells[2].text, "ok");
    return LAYAC_OK;
}

static bool go_on(void *user, const char *task, uint64_t done, uint64_t total) {
    (void)task;
    assert_true(done <= total);
    return ((fixture *)user)->goes_on;
}

static void each_state_gets_its_cells_in_order_even_after_a_cancelled_run(void **state) {
    (void)state;
    const layac_question_spec team = {
        .id = "team", .type = LAYAC_CHOICE, .instructions = "Which?", .labels = teams, .option_count = 2};
    const char *const taken[] = {"body", "Status"};
    fixture self = {0};
    const layac_label_options options = {.size = sizeof options, .progress = go_on, .user = &self};
    layac_model *model = NULL;
    layac_engine *engine = NULL;
    layac_query *query = NULL;
    layac_labeller *labeller = NULL;
    assert_ok(layac_model_open(
        test_tiny_folder(),
        &(layac_model_options){.size = sizeof(layac_model_options), .threads = 1, .cache_dir = ""}, &model));
    assert_ok(layac_engine_create(model, NULL, &engine));
    assert_ok(layac_query_create(engine, &team, 1, NULL, &query));
    assert_ok(layac_ask(query, (layac_state[]){states[0], states[4]}, 2, NULL, &self.job));
    assert_ok(layac_labeller_create(query, taken, LY_COUNT(taken), &options, &labeller));

    assert_string_equal(layac_labeller_column(labeller, 1)->name, "team_confidence");
    assert_int_equal(layac_labeller_column(labeller, 1)->kind, LAYAC_COLUMN_NUMBER);
    assert_string_equal(layac_labeller_column(labeller, 2)->name, "layac_status");
    assert_null(layac_labeller_column(labeller, 3));

    assert_fails(layac_labeller_run(labeller, states, LY_COUNT(states), check_row), LAYAC_ERROR_CANCELLED,
                 "labelling was cancelled");
    self.goes_on = true;
    assert_ok(layac_labeller_run(labeller, states, LY_COUNT(states), check_row));
    assert_int_equal(self.rows, LY_COUNT(states));

    layac_labeller_free(labeller);
    layac_job_free(self.job);
    layac_query_release(query);
    layac_engine_release(engine);
    layac_model_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_state_gets_its_cells_in_order_even_after_a_cancelled_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
