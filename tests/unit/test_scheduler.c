/* Jobs and contexts, through the public header. */
#include <pthread.h>
#include <stdio.h>

#include "base/buffer.h"
#include "model/model.h"
#include "support/random.h"
#include "support/tiny_model.h"
#include "support/unit.h"

enum { JOBS = 5, ROW_TOKENS_MAX = 32 /* Of the requests below. */ };

static layac_model *shared_model;

/* Each state gives one row. */
static void write_request(size_t first, size_t states, ly_buffer *out) {
    ly_buffer_puts(out,
                   "{\"questions\": {\"q\": {\"type\": \"choice\", \"instructions\": \"?\", \"criteria\": "
                   "[\"a\", \"b\"]}}, \"states\": [");
    for (size_t i = 0; i < states; i++) {
        ly_buffer_printf(out, "%s\"%zu\"", i > 0 ? "," : "", first + i);
    }
    ly_buffer_puts(out, "]}");
}

static layac_job *create_job(layac_model *model, size_t first, size_t states) {
    ly_buffer request = {0};
    write_request(first, states, &request);
    layac_job *job = NULL;
    assert_ok(layac_job_create(model, request.data, request.bytes, NULL, &job));
    ly_buffer_free(&request);
    return job;
}

static layac_job *submit(layac_context *context, layac_model *model, size_t first, size_t states) {
    layac_job *job = create_job(model, first, states);
    assert_ok(layac_context_submit(context, job));
    return job;
}

static layac_context *create_context(size_t batch_tokens) {
    layac_context_options options = LAYAC_CONTEXT_OPTIONS_INIT;
    options.batch_tokens = batch_tokens;
    layac_context *context = NULL;
    assert_ok(layac_context_create(&options, &context));
    return context;
}

static size_t run_all(layac_context *context) {
    size_t steps = 1;
    while (layac_context_step(context)) {
        steps++;
    }
    return steps;
}

/* With a row in each batch. NULL on a failure. Any thread may call it. */
static char *answer_alone(layac_model *model, size_t first, size_t states) {
    ly_buffer request = {0};
    write_request(first, states, &request);
    const layac_context_options options = {sizeof options, .batch_tokens = 1};
    layac_context *context = NULL;
    char *response = NULL;
    if (layac_context_create(&options, &context) == LAYAC_OK) {
        layac_predict(context, model, request.data, request.bytes, NULL, &response);
    }
    layac_context_free(context);
    ly_buffer_free(&request);
    return response;
}

static void expect_answer_and_free(layac_job *job, layac_model *model, size_t first, size_t states) {
    const char *response = NULL;
    assert_ok(layac_job_result(job, &response, NULL));
    char *alone = answer_alone(model, first, states);
    assert_non_null(alone);
    assert_string_equal(response, alone);
    layac_free(alone);
    layac_job_free(job);
}

static void test_waiting_jobs_share_a_batch(void **state) {
    (void)state;
    layac_context *context = create_context((size_t)JOBS * ROW_TOKENS_MAX);
    layac_job *jobs[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        jobs[i] = submit(context, shared_model, i, 1);
    }
    assert_null(layac_context_next(context));
    assert_int_equal(run_all(context), 1);
    size_t rows = 0;
    layac_context_last_batch(context, &rows, NULL);
    assert_int_equal(rows, JOBS);
    for (size_t i = 0; i < JOBS; i++) {
        assert_ptr_equal(layac_context_next(context), jobs[i]);
        expect_answer_and_free(jobs[i], shared_model, i, 1);
    }
    layac_context_free(context);
}

static void test_a_small_job_does_not_wait_for_large_ones(void **state) {
    (void)state;
    layac_model *other_model = test_tiny_open("int8", 1);
    layac_model *models[] = {shared_model, other_model};
    for (size_t i = 0; i < 2; i++) {
        layac_context *context = create_context((size_t)2 * ROW_TOKENS_MAX);
        layac_job *large[] = {submit(context, shared_model, 0, 500), submit(context, shared_model, 0, 500)};
        assert_true(layac_context_step(context));
        layac_job *small = submit(context, models[i], 7, 1);
        for (size_t turn = 0; turn < 3; turn++) {
            assert_true(layac_context_step(context));
        }
        assert_ptr_equal(layac_context_next(context), small);
        expect_answer_and_free(small, models[i], 7, 1);
        layac_job_free(large[0]);
        layac_job_free(large[1]);
        assert_false(layac_context_step(context));
        layac_context_free(context);
    }
    layac_model_release(other_model);
}

/* The CPU poses as a device that works while the host does, so rows are fed a batch late. */
static void test_a_blocking_call_overlaps_batches_and_leaves_no_row_unfed(void **state) {
    (void)state;
    layac_model *model = test_tiny_open("f32", 1);
    ly_backend_facts *facts = (ly_backend_facts *)&ly_model_traits_of(model)->facts;
    facts->batch_tokens = (size_t)2 * ROW_TOKENS_MAX;
    facts->overlaps = true;
    layac_context *context = create_context(0);
    for (size_t states = 1; states < 14; states += 2) {
        layac_job *other = submit(context, states % 3 ? model : shared_model, 100, 9);
        ly_buffer request = {0};
        write_request(0, states, &request);
        char *response = NULL;
        assert_ok(layac_predict(context, model, request.data, request.bytes, NULL, &response));
        char *alone = answer_alone(model, 0, states);
        assert_string_equal(response, alone);
        run_all(context);
        expect_answer_and_free(other, states % 3 ? model : shared_model, 100, 9);
        layac_free(alone);
        layac_free(response);
        ly_buffer_free(&request);
    }
    layac_context_free(context);
    layac_model_release(model);
}

static void *cancel(void *job) {
    layac_job_cancel(job);
    return NULL;
}

static void test_cancelling_from_another_thread_ends_only_that_job(void **state) {
    (void)state;
    layac_context *context = create_context((size_t)2 * ROW_TOKENS_MAX);
    layac_job *doomed = submit(context, shared_model, 0, 20000);
    layac_job *spared = submit(context, shared_model, 0, 3);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, doomed), 0);
    layac_context_step(context);
    pthread_join(thread, NULL);
    assert_true(run_all(context) <= 3);
    const char *response = "";
    assert_fails(layac_job_result(doomed, &response, NULL), LAYAC_ERROR_CANCELLED, "cancelled");
    assert_null(response);
    layac_job_cancel(spared); /* Too late. */
    layac_context_step(context);
    expect_answer_and_free(spared, shared_model, 0, 3);
    layac_job_free(doomed);
    layac_context_free(context);
}

static void test_misuse_is_an_error(void **state) {
    (void)state;
    layac_context *context = create_context(0);
    layac_job *job = submit(context, shared_model, 0, 1);
    const char *response = NULL;
    assert_fails(layac_context_submit(context, job), LAYAC_ERROR_ARGUMENT, "already been submitted");
    assert_int_equal(layac_job_result(job, &response, NULL), LAYAC_ERROR_ARGUMENT);
    assert_int_equal(layac_context_submit(context, NULL), LAYAC_ERROR_ARGUMENT);
    layac_context_free(context);
    assert_fails(layac_job_result(job, &response, NULL), LAYAC_ERROR_CANCELLED, "context was freed");
    layac_job_free(job);
    assert_int_equal(layac_job_create(NULL, "{}", 2, NULL, &job), LAYAC_ERROR_ARGUMENT);
    assert_null(job);
    assert_int_equal(layac_context_create(&(layac_context_options){0}, &context), LAYAC_ERROR_ARGUMENT);
    assert_null(context);
}

/* A garbage collector picks any order. The sanitizers catch what the last assertion does not. */
static void test_things_may_be_freed_in_any_order(void **state) {
    (void)state;
    static const char orders[][4] = {"mcj", "mjc", "cmj", "cjm", "jmc", "jcm"};
    layac_context *lasting = create_context(0);
    for (size_t i = 0; i < LY_COUNT(orders); i++) {
        layac_model *model = test_tiny_open(i % 2 ? "f32" : "int8", 1);
        layac_context *context = create_context(1);
        layac_job *job = submit(context, model, 0, 2);
        assert_true(layac_context_step(context));
        /* A model may get the address of an earlier one, and must not get its working memory. */
        layac_job *other = submit(lasting, model, i, 1);
        run_all(lasting);
        expect_answer_and_free(other, model, i, 1);
        for (const char *thing = orders[i]; *thing; thing++) {
            layac_model_release(*thing == 'm' ? model : NULL);
            layac_context_free(*thing == 'c' ? context : NULL);
            layac_job_free(*thing == 'j' ? job : NULL);
        }
    }
    assert_null(layac_context_next(lasting));
    layac_context_free(lasting);
}

static void test_jobs_may_come_and_go_between_any_steps(void **state) {
    (void)state;
    test_random random = {3};
    layac_context *context = create_context((size_t)3 * ROW_TOKENS_MAX);
    layac_job *jobs[JOBS] = {0};
    size_t answered = 0;
    for (size_t round = 0; round < 80; round++) {
        const size_t i = test_random_below(&random, JOBS);
        const char *response = NULL;
        if (!jobs[i]) {
            jobs[i] = submit(context, shared_model, i, i);
        } else if (layac_job_result(jobs[i], &response, NULL) == LAYAC_OK) {
            expect_answer_and_free(jobs[i], shared_model, i, i);
            jobs[i] = NULL;
            answered++;
        } else if (test_random_below(&random, 3) == 0) {
            layac_job_free(jobs[i]);
            jobs[i] = NULL;
        } else {
            layac_context_step(context);
        }
    }
    assert_true(answered >= 10);
    layac_context_free(context);
    for (size_t i = 0; i < JOBS; i++) {
        layac_job_free(jobs[i]);
    }
}

static void *answer_on_a_thread(void *model) {
    return answer_alone(model, 0, 3);
}

static void test_threads_share_a_model_and_the_pool(void **state) {
    (void)state;
    layac_model *model = test_tiny_open("f32", 2);
    char *expected = answer_alone(shared_model, 0, 3);
    pthread_t threads[3];
    for (size_t i = 0; i < LY_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, answer_on_a_thread, model), 0);
    }
    for (size_t i = 0; i < LY_COUNT(threads); i++) {
        void *response = NULL;
        pthread_join(threads[i], &response);
        assert_non_null(response);
        assert_string_equal(response, expected);
        layac_free(response);
    }
    layac_free(expected);
    layac_model_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waiting_jobs_share_a_batch),
        cmocka_unit_test(test_a_small_job_does_not_wait_for_large_ones),
        cmocka_unit_test(test_cancelling_from_another_thread_ends_only_that_job),
        cmocka_unit_test(test_a_blocking_call_overlaps_batches_and_leaves_no_row_unfed),
        cmocka_unit_test(test_misuse_is_an_error),
        cmocka_unit_test(test_things_may_be_freed_in_any_order),
        cmocka_unit_test(test_jobs_may_come_and_go_between_any_steps),
        cmocka_unit_test(test_threads_share_a_model_and_the_pool),
    };
    shared_model = test_tiny_open("f32", 1);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    layac_model_release(shared_model);
    return failures;
}
