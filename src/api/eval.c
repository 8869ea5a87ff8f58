/* The public functions of layac_eval.h. */
#include <stdlib.h>

#include "base/arguments.h"
#include "eval/gold.h"
#include "eval/report.h"
#include "taught/taught.h"

layac_status layac_eval_create(layac_eval **eval) {
    LY_REQUIRE(eval);
    *eval = calloc(1, sizeof **eval);
    return *eval ? LAYAC_OK : ly_fail_memory();
}

void layac_eval_free(layac_eval *eval) {
    if (eval) {
        ly_eval_clear(eval);
        free(eval);
    }
}

layac_status layac_eval_set_taught(layac_eval *eval, layac_taught *taught) {
    LY_REQUIRE(eval && taught);
    if (eval->taught || ly_eval_case_count(eval) > 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "give an evaluation its taught file once, before any case");
    }
    ly_taught_retain(taught);
    eval->taught = taught;
    return LAYAC_OK;
}

layac_status layac_eval_add(layac_eval *eval, const char *json, size_t bytes) {
    LY_REQUIRE(eval);
    LY_REQUIRE(json);
    return ly_eval_add(eval, (ly_span){json, bytes});
}

layac_status layac_eval_record(layac_eval *eval, size_t index, const layac_eval_outcome *outcome) {
    LY_REQUIRE(eval);
    LY_REQUIRE(outcome);
    layac_eval_outcome known = LAYAC_EVAL_OUTCOME_INIT;
    LY_TRY(ly_options_read(outcome, &known, sizeof known));
    return ly_eval_record(eval, index, &known);
}

layac_status layac_eval_report(const layac_eval *eval, const char *settings, char **report) {
    LY_REQUIRE(report);
    *report = NULL;
    LY_REQUIRE(eval);
    ly_buffer out = {0};
    return ly_buffer_finish(&out, ly_report_write(eval, ly_span_of(settings ? settings : "{}"), &out),
                            report);
}

layac_status layac_eval_questions(const char *name, const char *values, size_t bytes, char **questions) {
    LY_REQUIRE(questions);
    *questions = NULL;
    LY_REQUIRE(name && values);
    ly_arena arena = {0};
    ly_buffer out = {0};
    const ly_json *list = NULL;
    layac_status status = ly_json_parse(&arena, (ly_span){values, bytes}, &list);
    if (status == LAYAC_OK && list->type != LY_JSON_LIST) {
        status =
            ly_fail(LAYAC_ERROR_ARGUMENT, "the gold answers are %s; give a list", ly_json_type_name(list));
    }
    if (status == LAYAC_OK) {
        ly_buffer_putc(&out, '{');
        status = ly_gold_write_questions(ly_span_of(name), list->items, list->count, &out);
        ly_buffer_putc(&out, '}');
    }
    ly_arena_free(&arena);
    return ly_buffer_finish(&out, status, questions);
}
