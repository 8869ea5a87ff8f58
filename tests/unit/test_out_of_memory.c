/* Running out of memory gives LAYAC_ERROR_MEMORY or the right answer, never another answer.
 *
 * The linker sends the library's allocations here (--wrap). Under ASan, a leak fails too. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "layac_teach.h"
#include "support/tiny_model.h"
#include "support/unit.h"

static struct {
    size_t countdown;          /* The allocation that brings it to 0 fails. */
    size_t mapping_bytes_most; /* 0: any. */
    size_t largest_mapping_bytes;
    size_t failures;
} memory;

static bool fails(bool too_large) {
    const bool failing = too_large || (memory.countdown > 0 && --memory.countdown == 0);
    memory.failures += failing;
    errno = failing ? ENOMEM : errno;
    return failing;
}

#define WRAP(name, parameters, arguments)                                                                    \
    void *__real_##name parameters;                                                                          \
    void *__wrap_##name parameters;                                                                          \
    void *__wrap_##name parameters {                                                                         \
        return fails(false) ? NULL : __real_##name arguments;                                                \
    }

WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))

void *__real_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset);

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
    memory.largest_mapping_bytes = ly_max(memory.largest_mapping_bytes, bytes);
    return fd < 0 && fails(memory.mapping_bytes_most > 0 && bytes > memory.mapping_bytes_most)
               ? MAP_FAILED
               : __real_mmap(address, bytes, protection, flags, fd, offset);
}

/* A state that is cut, a key that is misspelt, and text that needs normalizing. */
static const char REQUEST[] =
    "{\"states\": [\"e\\u0301 [MASK] and words that do not fit in the row at all\", [{\"a\": 1.5}]], "
    "\"long_input\": \"truncate\", \"max_len\": 40, \"head_max_len\": 24, \"min_confidence\": {\"default\": "
    "0.5}, \"questions\": {"
    "\"a\": {\"type\": \"choice\", \"instructions\": [1], \"criteria\": [\"x\", 2], \"option_order\": [1, "
    "0]}, "
    "\"b\": {\"type\": \"noul\", \"instructions\": \"So?\", \"critera\": 1}}}";

/* Every stage of the pipeline. Without the registry's embedder, the shortlist gives way to a tournament. */
static const char PIPELINE[] =
    "{\"state\": [\"a. [MASK] b\"], \"long_input\": {\"window\": 6}, \"stability\": {\"margin\": 1}, "
    "\"many_options\": {\"k\": 2, \"group_size\": 2}, \"questions\": {\"a\": {\"type\": \"choice\", "
    "\"instructions\": \"?\", \"criteria\": [\"[MASK]\", \" \", \"b\", \"c\"]}}}";

/* A long conversation, read as a whole. */
static const char WHOLE[] = "{\"state\": [\"~~~~~~~~~~~~ ~~~~~~~~~~~~. ~~~~~~~~~~~~\", \"~~~~~~~~~~~~. "
                            "~~~~~~~~~~~~\"], \"max_len\": 64, "
                            "\"clean_mail\": true, \"schema\": {\"properties\": {\"a\": {\"enum\": [1, "
                            "\"b\"], \"description\": \"?\"}}}}";

static layac_registry *registry;

/* The response, then the warnings. */
static layac_status answer(layac_model *model, const char *request, size_t batch_tokens, char *out,
                           size_t out_bytes) {
    const layac_context_options settings = {sizeof settings, .batch_tokens = batch_tokens};
    const layac_job_options options = {sizeof options, .rows = true, .registry = registry};
    layac_context *context = NULL;
    layac_job *job = NULL;
    const char *text = NULL;
    layac_status status = layac_context_create(&settings, &context);
    status = status == LAYAC_OK ? layac_job_create(model, request, strlen(request), &options, &job) : status;
    status = status == LAYAC_OK ? layac_context_submit(context, job) : status;
    while (status == LAYAC_OK && layac_context_step(context)) {
    }
    status = status == LAYAC_OK ? layac_job_result(job, &text, NULL) : status;
    for (size_t i = 0, used = 0; text; text = layac_job_warning(job, i++)) {
        assert_true(used + strlen(text) < out_bytes);
        used = (size_t)(stpcpy(out + used, text) - out);
    }
    layac_job_free(job);
    layac_context_free(context);
    return status;
}

static char expected[1 << 16];
static char actual[sizeof expected];

/* Returns whether an allocation failed. */
static bool check_outcome(layac_status status, size_t allocation) {
    memory.countdown = 0;
    if (status == LAYAC_OK ? strcmp(actual, expected) != 0 : status != LAYAC_ERROR_MEMORY) {
        fail_msg("without allocation %zu: %s", allocation,
                 status == LAYAC_OK ? actual : layac_error_message());
    }
    const bool failed = memory.failures > 0;
    memory.failures = 0;
    return failed;
}

static void fail_each_allocation(const char *request, const char *words) {
    layac_model *model = test_tiny_open("f32", 1);
    assert_ok(answer(model, request, 0, expected, sizeof expected));
    assert_non_null(strstr(expected, words));
    size_t allocation = 0;
    do {
        memory.countdown = ++allocation;
    } while (check_outcome(answer(model, request, 0, actual, sizeof actual), allocation));
    assert_true(allocation > 20);
    layac_model_release(model);
}

static void test_each_allocation_of_a_job_may_fail(void **state) {
    (void)state;
    fail_each_allocation(REQUEST, "truncated");
    fail_each_allocation(WHOLE, "passages");
}

static void test_each_allocation_of_the_pipeline_may_fail(void **state) {
    (void)state;
    fail_each_allocation(PIPELINE, "\"tournament\"");
    layac_model *embedder = test_tiny_open_embedder("f32", 1);
    assert_ok(layac_registry_create(NULL, &registry));
    assert_ok(layac_registry_set(registry, LAYAC_MODEL_EMBEDDER, "english", NULL, embedder));
    layac_model_release(embedder);
    fail_each_allocation(PIPELINE, "\"shortlist\"");
    layac_registry_release(registry);
    registry = NULL;
}

static layac_status open_and_answer(char *out) {
    const layac_model_options options = {sizeof options, "cpu", "f32", .threads = 1, .cache_dir = ""};
    layac_model *model = NULL;
    layac_status status = layac_model_open(test_tiny_folder(), &options, &model);
    memory.countdown = 0;
    status = status == LAYAC_OK ? answer(model, REQUEST, 0, out, sizeof expected) : status;
    layac_model_release(model);
    return status;
}

static void test_each_allocation_of_a_model_may_fail(void **state) {
    (void)state;
    assert_ok(open_and_answer(expected));
    size_t allocation = 0;
    do {
        memory.countdown = ++allocation;
    } while (check_outcome(open_and_answer(actual), allocation));
    assert_true(allocation > 20);
}

/* The taught file's description, which has its checksum, then the report. */
static layac_status teach(layac_context *context, char *out) {
    static const char examples[] =
        "{\"examples\": [{\"state\": \"a\", \"expected\": {\"q\": 1}}, {\"state\": \"b\", \"expected\": "
        "{\"q\": 1}}, "
        "{\"state\": \"c\", \"expected\": {\"q\": 2}}, {\"state\": \"d\", \"expected\": {\"q\": 2}}]}";
    const layac_teach_options options = {sizeof options, registry, .method = "embedder"};
    layac_taught *taught = NULL;
    char *report = NULL;
    char *info = NULL;
    layac_status status = layac_teach(context, NULL, examples, strlen(examples), &options, &taught, &report);
    status = status == LAYAC_OK ? layac_taught_info(taught, &info) : status;
    if (status == LAYAC_OK) {
        stpcpy(stpcpy(out, info), report);
    }
    layac_free(info);
    layac_free(report);
    layac_taught_release(taught);
    return status;
}

static void test_each_allocation_of_teaching_may_fail(void **state) {
    (void)state;
    layac_context *context = NULL;
    layac_model *embedder = test_tiny_open_embedder("f32", 1);
    assert_ok(layac_context_create(NULL, &context));
    assert_ok(layac_registry_create(NULL, &registry));
    assert_ok(layac_registry_set(registry, LAYAC_MODEL_EMBEDDER, "english", NULL, embedder));
    assert_ok(teach(context, expected));
    size_t allocation = 0;
    do {
        memory.countdown = ++allocation;
    } while (check_outcome(teach(context, actual), allocation));
    assert_true(allocation > 20);
    layac_context_free(context);
    layac_model_release(embedder);
    layac_registry_release(registry);
    registry = NULL;
}

static void test_a_batch_too_large_for_memory_is_split(void **state) {
    (void)state;
    ly_buffer request = {0};
    ly_buffer_puts(&request,
                   "{\"questions\": {\"q\": {\"type\": \"noul\", \"instructions\": \"?\"}}, \"states\": [0");
    for (int i = 1; i < 12; i++) {
        ly_buffer_printf(&request, ",%d", i);
    }
    ly_buffer_puts(&request, "]}");
    layac_model *model = test_tiny_open("f32", 1);
    memory.largest_mapping_bytes = 0;
    assert_ok(answer(model, request.data, 1, expected, sizeof expected));

    memory.mapping_bytes_most = memory.largest_mapping_bytes; /* What one row needs. */
    assert_ok(answer(model, request.data, 4096, actual, sizeof actual));
    assert_true(check_outcome(LAYAC_OK, 0));

    memory.mapping_bytes_most = 1;
    assert_fails(answer(model, request.data, 4096, actual, sizeof actual), LAYAC_ERROR_MEMORY,
                 "out of memory");
    memory.mapping_bytes_most = 0;
    layac_model_release(model);
    ly_buffer_free(&request);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_allocation_of_a_job_may_fail),
        cmocka_unit_test(test_each_allocation_of_the_pipeline_may_fail),
        cmocka_unit_test(test_each_allocation_of_a_model_may_fail),
        cmocka_unit_test(test_each_allocation_of_teaching_may_fail),
        cmocka_unit_test(test_a_batch_too_large_for_memory_is_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
