/* Custom kernels and back ends, through the public headers. */
#include "support/unit.h"

#include "layac_backend.h"
#include "support/tiny_model.h"

static const char REQUEST[] =
    "{\"states\": [\"a\", \"a much longer text, which a device that takes only short rows must leave to the "
    "processor, since nothing may be cut from it, however long it goes on and on and on\", \"b\"],"
    " \"questions\": {\"q\": {\"type\": \"noul\", \"instructions\": \"ok\"}}}";

static layac_status open_with(const char *device, const char *kernels, layac_model **model) {
    layac_model_options options = LAYAC_MODEL_OPTIONS_INIT;
    options.device = device;
    options.precision = "f32";
    options.kernels = kernels;
    return layac_model_open(test_tiny_folder(), &options, model);
}

static layac_status answer_with(const char *device, const char *kernels, char **response) {
    layac_model *model = NULL;
    layac_context *context = NULL;
    assert_ok(open_with(device, kernels, &model));
    assert_ok(layac_context_create(NULL, &context));
    const layac_status status = layac_predict(context, model, REQUEST, strlen(REQUEST), NULL, response);
    layac_context_free(context);
    layac_model_release(model);
    return status;
}

static bool passes_check(const char *device, const char *kernels) {
    layac_model *model = NULL;
    char *json = NULL;
    assert_ok(open_with(device, kernels, &model));
    assert_ok(layac_plugin_check(model, 0, &json));
    const bool passed = strstr(json, "\"passed\": true}") && !strstr(json, "\"passed\": false");
    layac_free(json);
    layac_model_release(model);
    return passed;
}

/* ---- Kernels ---- */

typedef enum fault { NO_FAULT, WRONG_ROW, FORGETS_A_ROW, FAILS } fault;

static int prepared;

static layac_status prepare(void *user, const layac_step *step, void **state) {
    assert_true(step->output->wanted);
    prepared++;
    *state = user;
    return LAYAC_OK;
}

static void release(void *state) {
    (void)state;
    prepared--;
}

static layac_status gather(void *state, const layac_step *step, const layac_batch *batch, const float *input,
                           float *output) {
    const fault kind = *(const fault *)state;
    const size_t width = step->output->width;
    for (size_t row = kind == FORGETS_A_ROW; row < batch->wanted_count; row++) {
        memcpy(output + row * width, input + batch->wanted[kind == WRONG_ROW ? 0 : row] * width,
               width * sizeof *input);
    }
    return kind == FAILS ? layac_error_set(LAYAC_ERROR_DEVICE, NULL, "on purpose") : LAYAC_OK;
}

static bool accept_nothing(void *user, const layac_step *step) {
    (void)user;
    (void)step;
    return false;
}

static layac_status register_gather(const char *name, fault kind, bool picky) {
    static fault faults[] = {NO_FAULT, WRONG_ROW, FORGETS_A_ROW, FAILS};
    return layac_kernel_register(&(layac_kernel){sizeof(layac_kernel), name, LAYAC_STEP_GATHER, &faults[kind],
                                                 gather, picky ? accept_nothing : NULL, prepare, release});
}

static void a_right_kernel_changes_nothing(void **state) {
    (void)state;
    char *plain = NULL;
    char *custom = NULL;
    assert_ok(register_gather("mine", NO_FAULT, false));
    assert_ok(answer_with("cpu", NULL, &plain));
    assert_ok(answer_with("cpu", "mine", &custom));
    assert_string_equal(plain, custom);
    assert_true(passes_check("cpu", "mine"));
    assert_int_equal(prepared, 0);
    layac_free(plain);
    layac_free(custom);
}

static void a_faulty_kernel_is_caught(void **state) {
    (void)state;
    char *response = NULL;
    assert_ok(register_gather("mine", WRONG_ROW, false));
    assert_false(passes_check("cpu", "mine"));
    assert_ok(register_gather("mine", FORGETS_A_ROW, false));
    assert_false(passes_check("cpu", "mine"));
    assert_int_equal(answer_with("cpu", "mine", &response), LAYAC_ERROR_NUMERIC);
    assert_ok(register_gather("mine", FAILS, false));
    assert_fails(answer_with("cpu", "mine", &response), LAYAC_ERROR_DEVICE, "gather_hidden: on purpose");
}

static void a_kernel_is_never_ignored(void **state) {
    (void)state;
    layac_model *model = NULL;
    assert_fails(register_gather("a,b", NO_FAULT, false), LAYAC_ERROR_ARGUMENT, "needs a name");
    assert_ok(register_gather("one", NO_FAULT, false));
    assert_ok(register_gather("two", NO_FAULT, false));
    assert_ok(register_gather("picky", NO_FAULT, true));
    assert_fails(open_with("cpu", "one,three", &model), LAYAC_ERROR_ARGUMENT, "no kernel named \"three\"");
    assert_fails(open_with("cpu", "one,two", &model), LAYAC_ERROR_ARGUMENT, "one and two both replace");
    assert_fails(open_with("cpu", "picky", &model), LAYAC_ERROR_ARGUMENT, "takes no step");
    assert_null(model);
    assert_int_equal(prepared, 0);
}

/* ---- Back ends ---- */

static size_t longest_taken;
static size_t sequences_run;

static layac_status load(void *user, const layac_plan *plan, void **program, size_t *longest) {
    *program = (void *)plan;
    *longest = *(const size_t *)user;
    return LAYAC_OK;
}

/* Every logit is the same, so its answers are exactly one half. */
static layac_status run_flat(void *program, const layac_batch *batch, float *const *outputs) {
    const layac_plan *plan = program;
    assert_int_equal(batch->offsets[0], 0);
    assert_true(batch->wanted[batch->wanted_count - 1] < batch->token_count);
    assert_true(!longest_taken || batch->positions[batch->token_count - 1] < longest_taken);
    for (size_t i = 0; i < plan->output_count; i++) {
        memset(outputs[i], 0, batch->wanted_count * plan->outputs[i]->width * sizeof(float));
    }
    sequences_run += batch->sequence_count;
    return LAYAC_OK;
}

static void register_flat(size_t longest) {
    longest_taken = longest;
    sequences_run = 0;
    assert_ok(layac_backend_register(
        &(layac_backend){sizeof(layac_backend), "flat", &longest_taken, load, run_flat}));
}

static const char *nth_answer(const char *response, size_t index) {
    for (size_t i = 0; i <= index; i++) {
        response = strstr(response + 1, "\"noul\": ");
    }
    return response;
}

static void long_rows_stay_on_the_cpu(void **state) {
    (void)state;
    char *plain = NULL;
    char *custom = NULL;
    register_flat(100);
    assert_ok(answer_with("cpu", NULL, &plain));
    assert_ok(answer_with("flat", NULL, &custom));
    assert_int_equal(sequences_run, 2);
    assert_memory_equal(nth_answer(custom, 0), "\"noul\": 0.5,", 12);
    assert_memory_equal(nth_answer(custom, 1), nth_answer(plain, 1), 60);
    assert_memory_equal(nth_answer(custom, 2), "\"noul\": 0.5,", 12);
    assert_false(passes_check("flat", NULL));
    layac_free(plain);
    layac_free(custom);
}

static void a_longest_of_0_is_no_limit(void **state) {
    (void)state;
    char *response = NULL;
    register_flat(0);
    assert_ok(answer_with("flat", NULL, &response));
    assert_int_equal(sequences_run, 3);
    assert_false(passes_check("flat", NULL));
    layac_free(response);
}

static void a_plan_outlives_its_handle(void **state) {
    (void)state;
    layac_model *model = NULL;
    layac_plan *plan = NULL;
    assert_ok(open_with("cpu", NULL, &model));
    assert_ok(layac_plan_create(model, &plan));
    layac_model_release(model);
    const layac_step *qkv = plan->steps[1];
    assert_null(plan->steps[0]->input);
    assert_string_equal(qkv->name, "encoder.layers.0.attn.Wqkv.weight");
    assert_int_equal(qkv->epilogue, LAYAC_EPILOGUE_ROPE);
    assert_null(qkv->norm_weight);
    assert_int_equal(qkv->weight->rows, qkv->output->width);
    float both[2][128];
    float second[128];
    assert_int_equal(qkv->weight->columns, 128);
    qkv->weight->read(qkv->weight, 4, 2, both[0]);
    qkv->weight->read(qkv->weight, 5, 1, second);
    assert_memory_equal(both[1], second, sizeof second);
    assert_memory_not_equal(both[0], second, sizeof second);
    layac_plan_free(plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_right_kernel_changes_nothing), cmocka_unit_test(a_faulty_kernel_is_caught),
        cmocka_unit_test(a_kernel_is_never_ignored),      cmocka_unit_test(long_rows_stay_on_the_cpu),
        cmocka_unit_test(a_longest_of_0_is_no_limit),     cmocka_unit_test(a_plan_outlives_its_handle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
