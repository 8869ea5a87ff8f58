/* Embedding through the public header, and the option vectors that jobs and threads share. */
#include <pthread.h>

#include "decide/option_vectors.h"
#include "engine/job.h"
#include "layac_embed.h"
#include "layac_registry.h"
#include "support/tiny_model.h"
#include "support/unit.h"

enum { OPTIONS = 24, OPTION_ROWS = 3 * OPTIONS, JOBS = 6 };

static layac_model *model;
static layac_model *embedder;
static layac_job_options options = LAYAC_JOB_OPTIONS_INIT;

/* Jobs with the same `list` have the same options. NULL on a failure. Any thread may call it. */
static layac_job *create_job(int list) {
    ly_buffer request = {0};
    ly_buffer_puts(&request, "{\"state\": \"a card\", \"questions\": {\"q\": {\"type\": \"choice\", "
                             "\"instructions\": \"?\", \"criteria\": [");
    for (int i = 0; i < OPTIONS; i++) {
        ly_buffer_printf(&request, "%s\"%d %d\"", i > 0 ? "," : "", list, i);
    }
    ly_buffer_puts(&request, "]}}}");
    layac_job *job = NULL;
    layac_job_create(model, request.data, request.bytes, &options, &job);
    ly_buffer_free(&request);
    return job;
}

static const char *response_of(const layac_job *job) {
    const char *response = NULL;
    assert_ok(layac_job_result(job, &response, NULL));
    return response;
}

/* Runs the job in a context of its own, and gives its response. NULL on a failure. */
static const char *run(layac_job *job) {
    layac_context *context = NULL;
    const char *response = NULL;
    if (layac_context_create(NULL, &context) == LAYAC_OK && layac_context_submit(context, job) == LAYAC_OK) {
        while (layac_context_step(context)) {
        }
        layac_job_result(job, &response, NULL);
    }
    layac_context_free(context);
    return response;
}

/* How many rows a new job would start with. It is freed with those out. */
static size_t count_first_rows(int list) {
    layac_job *job = create_job(list);
    assert_non_null(job);
    ly_job_prepare(job, SIZE_MAX);
    size_t rows = job->rows_out;
    layac_job_free(job);
    return rows;
}

static void test_option_vectors_are_computed_once_and_kept_within_bounds(void **state) {
    (void)state;
    assert_int_equal(count_first_rows(0), OPTION_ROWS + 1);
    layac_job *cold = create_job(0); /* What the freed job claimed is not lost. */
    assert_non_null(run(cold));
    assert_int_equal(count_first_rows(0), 1);

    layac_job *warm = create_job(0);
    for (int list = 1; list <= LY_OPTION_LISTS_MAX; list++) {
        layac_job_free(create_job(-list));
    }
    assert_int_equal(count_first_rows(0), OPTION_ROWS + 1);
    assert_string_equal(run(warm), response_of(cold)); /* Its list outlived the cache's. */
    layac_job_free(warm);
    layac_job_free(cold);
}

static void test_jobs_that_start_together_share_the_work(void **state) {
    (void)state;
    const layac_context_options settings = {sizeof settings, .batch_tokens = 1};
    layac_context *context = NULL;
    layac_job *jobs[JOBS];
    assert_ok(layac_context_create(&settings, &context));
    for (size_t i = 0; i < JOBS; i++) {
        jobs[i] = create_job(1);
        assert_ok(layac_context_submit(context, jobs[i]));
    }
    size_t rows = 1;
    for (; layac_context_step(context); rows++) {
        if (rows == JOBS) {
            layac_job_cancel(jobs[0]);
        }
    }
    assert_in_range(rows, OPTION_ROWS, OPTION_ROWS + 5 * JOBS);
    for (size_t i = 1; i < JOBS; i++) {
        assert_string_equal(response_of(jobs[i]), response_of(jobs[1]));
    }
    for (size_t i = 0; i < JOBS; i++) {
        layac_job_free(jobs[i]);
    }
    layac_context_free(context);
}

static void *answer_on_a_thread(void *job) {
    *(layac_job **)job = create_job(2);
    run(*(layac_job **)job);
    return NULL;
}

static void test_threads_fill_one_list(void **state) {
    (void)state;
    pthread_t threads[3];
    layac_job *jobs[LY_COUNT(threads)];
    for (size_t i = 0; i < LY_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, answer_on_a_thread, (void *)&jobs[i]), 0);
    }
    for (size_t i = 0; i < LY_COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    layac_job *later = create_job(2);
    const char *expected = run(later);
    for (size_t i = 0; i < LY_COUNT(threads); i++) {
        assert_string_equal(response_of(jobs[i]), expected);
        layac_job_free(jobs[i]);
    }
    layac_job_free(later);
}

static bool stop(void *user, const char *task, uint64_t done, uint64_t total) {
    (void)user, (void)task;
    return done < total;
}

static void test_embedding_refuses_what_it_cannot_do(void **state) {
    (void)state;
    const char *texts[] = {"a", "\1\1\1", "\xff", NULL};
    float vectors[2 * 128];
    layac_context *context = NULL;
    layac_embed_options settings = LAYAC_EMBED_OPTIONS_INIT;
    assert_ok(layac_context_create(NULL, &context));
    assert_int_equal(layac_embed_width(embedder), 128);
    assert_int_equal(layac_embed_width(model), 0);
    assert_ok(layac_embed(context, embedder, NULL, NULL, 0, NULL, NULL, NULL));
    assert_fails(layac_embed(context, embedder, texts + 1, NULL, 2, NULL, vectors, NULL), LAYAC_ERROR_REQUEST,
                 "texts[1]: the text is not valid UTF-8");
    assert_fails(layac_embed(context, embedder, texts + 3, NULL, 1, NULL, vectors, NULL),
                 LAYAC_ERROR_ARGUMENT, "texts[0]: is NULL");
    settings.progress = stop;
    assert_fails(layac_embed(context, embedder, texts, NULL, 2, &settings, vectors, NULL),
                 LAYAC_ERROR_CANCELLED, "cancelled");
    settings.max_len = 4;
    assert_fails(layac_embed(context, embedder, texts, NULL, 2, &settings, vectors, NULL),
                 LAYAC_ERROR_REQUEST, "texts[1]: has 3 tokens, and 2 fit");
    layac_context_free(context);
}

static int open_models(void **state) {
    (void)state;
    model = test_tiny_open("int8", 1);
    embedder = test_tiny_open_embedder("int8", 1);
    options.many_options = "shortlist";
    return layac_registry_create(NULL, &options.registry) != LAYAC_OK ||
           layac_registry_set(options.registry, LAYAC_MODEL_EMBEDDER, "english", NULL, embedder) != LAYAC_OK;
}

static int close_models(void **state) {
    (void)state;
    layac_registry_release(options.registry);
    layac_model_release(embedder);
    layac_model_release(model);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_option_vectors_are_computed_once_and_kept_within_bounds),
        cmocka_unit_test(test_jobs_that_start_together_share_the_work),
        cmocka_unit_test(test_threads_fill_one_list),
        cmocka_unit_test(test_embedding_refuses_what_it_cannot_do),
    };
    return cmocka_run_group_tests(tests, open_models, close_models);
}
