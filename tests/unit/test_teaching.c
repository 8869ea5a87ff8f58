/* The statistics of teaching, on data whose truth is known. */
#include <stdlib.h>

#include "base/hash.h"
#include "layac_teach.h"
#include "support/unit.h"
#include "teach/guarantee.h"
#include "teach/logistic.h"

static double uniform(uint64_t *state) {
    return (double)(ly_hash_word(++*state) >> 11) * 0x1p-53;
}

/* Confidences are uniform and honest, so above a threshold t the true error is (1 - t) / 2. */
static void test_the_threshold_keeps_its_promise_and_is_not_timid(void **state) {
    (void)state;
    enum { DRAWS = 300, EXAMPLES = 1000 };
    static ly_verdict verdicts[EXAMPLES];
    uint64_t seed = 0;
    size_t broken = 0;
    double answered = 0;
    for (size_t draw = 0; draw < DRAWS; draw++) {
        for (size_t i = 0; i < EXAMPLES; i++) {
            const double confidence = uniform(&seed);
            verdicts[i] = (ly_verdict){confidence, uniform(&seed) < confidence};
        }
        const ly_guarantee found = ly_guarantee_find(verdicts, EXAMPLES, EXAMPLES, 0.25, 0);
        broken += found.met && (1 - found.cut.threshold) / 2 > 0.25 * 7 / 8; /* Without the reserve. */
        answered += (double)found.cut.answered / EXAMPLES / DRAWS;
    }
    assert_true(broken <= DRAWS / 20);
    assert_true(answered > 0.3); /* Knowing the truth, one could answer 0.5. */
}

static void test_a_few_right_answers_prove_nothing(void **state) {
    (void)state;
    ly_verdict verdicts[92];
    for (size_t i = 0; i < LY_COUNT(verdicts); i++) {
        verdicts[i] = (ly_verdict){1, true};
    }
    assert_false(ly_guarantee_find(verdicts, 91, 91, 0.05, 0).met);
    assert_true(ly_guarantee_find(verdicts, 92, 92, 0.05, 0).met);
}

/* Scores are uniform, so a threshold t catches 1 - t of the texts. */
static void test_the_recall_keeps_its_promise_and_is_not_timid(void **state) {
    (void)state;
    enum { DRAWS = 400, EXAMPLES = 200 };
    double scores[EXAMPLES];
    uint64_t seed = 0;
    size_t broken = 0;
    double recall = 0;
    for (size_t draw = 0; draw < DRAWS; draw++) {
        for (size_t i = 0; i < EXAMPLES; i++) {
            scores[i] = uniform(&seed);
        }
        const double caught = 1 - ly_recall_find(scores, EXAMPLES, 0.8).threshold;
        broken += caught < 0.8;
        recall += caught / DRAWS;
    }
    assert_true(broken <= DRAWS / 20);
    assert_true(recall < 0.88);
    assert_false(ly_recall_find(scores, 28, 0.9).met);
    assert_true(ly_recall_find(scores, 29, 0.9).met);
}

/* The sizes fill no tile, block or shard. */
enum { ROWS = 9001, WIDTH = 5, OPTIONS = 3 };

static void test_the_regression_recovers_the_truth_on_any_threads(void **state) {
    (void)state;
    static const float truth[OPTIONS][WIDTH + 1] = {
        {4, 0, -2, 0, 0, 1}, {-4, 3, 0, 0, 0, 0}, {0, -3, 2, 0, 0, -1}};
    static float values[ROWS][WIDTH];
    static ly_logistic_row rows[ROWS];
    uint64_t seed = 0;
    for (size_t row = 0; row < ROWS; row++) {
        double best = -INFINITY;
        for (size_t i = 0; i < WIDTH; i++) {
            values[row][i] = (float)(uniform(&seed) - 0.5);
        }
        for (size_t option = 0; option < OPTIONS; option++) {
            double logit =
                truth[option][WIDTH] - log(-log(uniform(&seed))); /* Gumbel noise samples a softmax. */
            for (size_t i = 0; i < WIDTH; i++) {
                logit += truth[option][i] * values[row][i];
            }
            rows[row].gold = logit > best ? option : rows[row].gold;
            best = logit > best ? logit : best;
        }
        rows[row].features.centred = values[row];
        rows[row].weight = 1;
    }
    float alone[OPTIONS][WIDTH + 1];
    float together[OPTIONS][WIDTH + 1];
    ly_logistic problem = {
        .rows = rows, .count = ROWS, .width = WIDTH, .options = OPTIONS, .variance = 30, .threads = 1};
    assert_ok(ly_logistic_fit(&problem, *alone, NULL));
    problem.threads = 3;
    assert_ok(ly_logistic_fit(&problem, *together, NULL));
    assert_memory_equal(alone, together, sizeof alone);
    for (size_t option = 0; option < OPTIONS; option++) {
        for (size_t i = 0; i <= WIDTH; i++) {
            assert_true(fabsf(alone[option][i] - truth[option][i]) < 0.5F);
        }
    }
}

static void test_a_flag_of_a_fit_must_be_a_boolean(void **state) {
    (void)state;
    const char *const requests[] = {"{\"fit\": \"thresholds\", \"records\": [], \"conservative\": 0}",
                                    "{\"fit\": \"temperatures\", \"records\": [], \"compute_ece\": 1}"};
    for (size_t i = 0; i < LY_COUNT(requests); i++) {
        char *json = NULL;
        assert_fails(layac_records_fit(requests[i], strlen(requests[i]), NULL, &json), LAYAC_ERROR_REQUEST,
                     "give true or false");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_threshold_keeps_its_promise_and_is_not_timid),
        cmocka_unit_test(test_the_recall_keeps_its_promise_and_is_not_timid),
        cmocka_unit_test(test_a_few_right_answers_prove_nothing),
        cmocka_unit_test(test_the_regression_recovers_the_truth_on_any_threads),
        cmocka_unit_test(test_a_flag_of_a_fit_must_be_a_boolean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
