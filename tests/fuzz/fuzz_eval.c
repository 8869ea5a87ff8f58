/* Lines of cases, each followed by a response; the last line is the settings. The report must make a page.
 * The whole input is also tried as a report. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "layac_eval.h"

static void make_page(const char *report, size_t bytes, bool must_work) {
    char *page = NULL;
    require(layac_eval_page(report, bytes, &page) == LAYAC_OK ? !strstr(page, "<script") : !must_work);
    layac_free(page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    make_page((const char *)data, bytes, false);
    char *text = strndup((const char *)data, bytes);
    layac_eval *eval = NULL;
    require(text && layac_eval_create(&eval) == LAYAC_OK);
    size_t cases = 0;
    const char *line = text;
    for (const char *end = NULL; (end = strchr(line, '\n')) && end[1]; line = end + 1) {
        size_t line_bytes = (size_t)(end - line);
        layac_eval_outcome outcome = {sizeof outcome,    false, line, line_bytes, NULL, NULL,
                                      (double)line_bytes};
        if (layac_eval_add(eval, line, line_bytes) == LAYAC_OK) {
            cases++;
        } else if (layac_eval_record(eval, cases - 1, &outcome) != LAYAC_OK) {
            outcome.against = true;
            layac_eval_record(eval, cases - 1, &outcome);
        }
    }
    char *report = NULL;
    if (layac_eval_report(eval, line, &report) == LAYAC_OK) {
        make_page(report, strlen(report), true);
    }
    layac_free(report);
    layac_eval_free(eval);
    free(text);
    return 0;
}
