/* The public functions that learn from examples. */
#include "teach/teach.h"

#include "api/context.h"
#include "base/arguments.h"

/* The caller frees `file`, also after a failure. */
static layac_status learn(layac_status (*step)(ly_learner *, ly_buffer *, ly_buffer *),
                          layac_context *context, layac_model *model, ly_span examples,
                          const layac_teach_options *options, ly_buffer *file, char **report) {
    layac_teach_options settings = LAYAC_TEACH_OPTIONS_INIT;
    LY_TRY(ly_options_read(options, &settings, sizeof settings));
    ly_learner learner = {
        .options = &settings, .model = layac_model_retain(model), .run = ly_context_run, .user = context};
    ly_buffer text = {0};
    layac_status status = ly_learner_open(&learner, examples);
    if (status == LAYAC_OK) {
        status = step(&learner, file, &text);
    }
    text.failed |= file->failed;
    ly_learner_close(&learner);
    return ly_buffer_finish(&text, status, report);
}

layac_status layac_teach(layac_context *context, layac_model *model, const char *examples,
                         size_t examples_bytes, const layac_teach_options *options, layac_taught **taught,
                         char **report) {
    LY_REQUIRE(taught);
    *taught = NULL;
    LY_REQUIRE(report);
    *report = NULL;
    LY_REQUIRE(context);
    LY_REQUIRE(examples);
    ly_buffer file = {0};
    layac_status status =
        learn(ly_teach, context, model, (ly_span){examples, examples_bytes}, options, &file, report);
    if (status == LAYAC_OK) {
        status = ly_taught_read(ly_buffer_span(&file), taught);
    }
    ly_buffer_free(&file);
    if (status != LAYAC_OK) {
        layac_free(*report);
        *report = NULL;
    }
    return status;
}

layac_status layac_calibrate(layac_context *context, layac_model *model, const char *examples,
                             size_t examples_bytes, const layac_teach_options *options, char **calibration,
                             char **report) {
    LY_REQUIRE(calibration);
    *calibration = NULL;
    LY_REQUIRE(report);
    *report = NULL;
    LY_REQUIRE(context);
    LY_REQUIRE(examples);
    ly_buffer file = {0};
    layac_status status =
        learn(ly_calibrate, context, model, (ly_span){examples, examples_bytes}, options, &file, report);
    return ly_buffer_finish(&file, status, calibration);
}
