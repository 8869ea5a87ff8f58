/* From flags to a fallback. */
#include "cli/flags/fallback.h"

#include <stdlib.h>

#include "base/error.h"
#include "cli/common/terminal.h"

enum { SECONDS_MAX = 86400 };

static const cli_flag flags[] = {
    {"--fallback", "URL",
     "Send the questions that abstain or fail, with their text, to this Jev-compatible service or "
     "OpenAI-compatible chat (.../v1). Its key is LAYAC_REMOTE_KEY",
     CLI_TEXT, offsetof(cli_fallback, url)},
    {"--fallback-model", "NAME", "The model to ask for there", CLI_TEXT, offsetof(cli_fallback, model)},
    {"--fallback-timeout", "SECONDS", "How long to wait for it. Default: 5", CLI_TEXT,
     offsetof(cli_fallback, timeout)},
    {"--fallback-pause", "SECONDS", "How long to leave it alone after 5 failures in a row. Default: 10",
     CLI_TEXT, offsetof(cli_fallback, pause)},
    {NULL},
};

static void release(void *user) {
    layac_fallback_free(((cli_fallback *)user)->fallback);
}

const cli_group cli_fallback_group = {"Fallback", flags, release};

layac_status cli_seconds_read(const char *flag, const char *text, double *ms) {
    char *end = NULL;
    *ms = text ? strtod(text, &end) * 1e3 : 0;
    if (text && (*end || !(*ms > 0 && *ms <= SECONDS_MAX * 1e3))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "%s takes seconds, above 0 and up to %d, such as 0.5", flag,
                       SECONDS_MAX);
    }
    return LAYAC_OK;
}

static void say_failure(void *user, const char *code, const char *message) {
    (void)user;
    cli_say("the fallback failed (%s): %s", code, message);
}

layac_status cli_fallback_open(cli_fallback *settings) {
    if (!settings->url) {
        return settings->model || settings->timeout || settings->pause
                   ? ly_fail(LAYAC_ERROR_ARGUMENT, "the flags of a fallback need --fallback URL")
                   : LAYAC_OK;
    }
    layac_remote_options remote = LAYAC_REMOTE_OPTIONS_INIT;
    layac_fallback_options options = LAYAC_FALLBACK_OPTIONS_INIT;
    remote.model = settings->model;
    options.remote = &remote;
    options.notice = settings->notice ? settings->notice : say_failure;
    LY_TRY(cli_seconds_read("--fallback-timeout", settings->timeout, &options.timeout_ms));
    LY_TRY(cli_seconds_read("--fallback-pause", settings->pause, &options.pause_ms));
    return layac_fallback_open(settings->url, &options, &settings->fallback);
}
