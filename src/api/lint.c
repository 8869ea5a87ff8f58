/* The public lint. */
#include "engine/lint.h"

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
    /* Narrowing would hide that the options crowd each other, so it must be asked for. */
    settings.many_options = settings.many_options ? settings.many_options : "fit";
    const layac_query_options asked = ly_query_options_of_job(&settings);
    layac_query *query = NULL;
    LY_TRY(ly_query_create(&(ly_query_source){.model = model, .registry = settings.registry},
                           (ly_span){request, request_bytes}, NULL, &asked, &query));
    ly_buffer report = {0};
    const layac_status status = ly_lint(query, ly_context_run, context, &report);
    layac_query_release(query);
    return ly_buffer_finish(&report, status, json);
}
