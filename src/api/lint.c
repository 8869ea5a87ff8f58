/* The public lint. */
#include "strategy/lint/lint.h"

#include "api/context.h"
#include "base/arguments.h"
#include "layac_request.h"

layac_status layac_lint(layac_context *context, layac_model *model, const char *request, size_t request_bytes,
                        const layac_job_options *options, char **json) {
    LY_REQUIRE(json);
    *json = NULL;
    LY_REQUIRE(context);
    LY_REQUIRE(request);
    layac_job_options settings = LAYAC_JOB_OPTIONS_INIT;
    LY_TRY(ly_options_read(options, &settings, sizeof settings));
    LY_REQUIRE(model || settings.registry);
    ly_buffer report = {0};
    layac_job *job = NULL;
    layac_status status = ly_lint_create(model, (ly_span){request, request_bytes}, &settings, &report, &job);
    status = status == LAYAC_OK ? ly_context_run(context, job) : status;
    layac_job_free(job);
    return ly_buffer_finish(&report, status, json);
}
