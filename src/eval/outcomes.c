/* Recording what a side made of a case. */
#include <math.h>

#include "base/error.h"
#include "base/utf8.h"
#include "eval/cases.h"

enum { CURVE_CLASSES_MAX = 256 };

typedef struct layac_answer {
    size_t pick;
    const double *probabilities;
    double confidence;
    double score;
    bool abstained;
    bool is_one_hot;
    double threshold;
} layac_answer;

typedef struct recorder {
    layac_eval *eval;
    ly_side side;
    ly_arena arena;
    const ly_json *response;
} recorder;

/* ---- A response as JSON ---- */

static double probability_in(const ly_json *value) {
    double number = NAN;
    return ly_json_to_fraction(value, &number) ? number : (double)NAN;
}

static layac_status find_answer(recorder *in, const ly_question *question, layac_answer *answer) {
    const ly_json *given = ly_json_find(ly_json_get(in->response, "answers"), question->id, 0);
    const ly_json *value = ly_json_get(given, ly_question_type_name(question->type));
    double *probabilities = ly_arena_alloc(&in->arena, question->option_count, sizeof *probabilities);
    if (!probabilities) {
        return ly_fail_memory();
    }
    *answer = (layac_answer){.probabilities = probabilities,
                             .score = ly_json_get_number(given, ly_question_type_name(question->type)),
                             .abstained = ly_json_is_text(ly_json_get(given, "abstention"), "abstained"),
                             .threshold = probability_in(ly_json_get(given, "abstention_threshold"))};
    for (size_t i = 0; i < question->option_count; i++) {
        const ly_json *listed =
            ly_json_find(ly_json_get(given, "probabilities"), question->options[i].key, i);
        const double yes = probability_in(value);
        probabilities[i] = fmax(question->type == LY_NOUL ? (i ? yes : 1 - yes) : probability_in(listed), 0);
        answer->pick = probabilities[i] > probabilities[answer->pick] ? i : answer->pick;
    }
    answer->pick = question->type == LY_NOUL ? probabilities[1] >= 0.5 : answer->pick;
    const double top = probabilities[answer->pick];
    bool is_valid = top > 0 && isfinite(answer->score);
    if (question->type == LY_CHOICE) {
        const ly_json_member choice = {question->id, value ? *value : (ly_json){.type = LY_JSON_NULL}};
        ly_gold chosen;
        is_valid = ly_gold_read(question, &(ly_json){LY_JSON_OBJECT, .count = 1, .members = &choice},
                                &chosen) == LAYAC_OK &&
                   !chosen.missing;
        answer->pick = chosen.option;
    }
    answer->confidence = probability_in(ly_json_get(given, "answer_confidence"));
    answer->is_one_hot = ly_json_get_bool(given, "x_one_hot") || (top == 0 && isnan(answer->confidence));
    answer->probabilities = top > 0 ? probabilities : NULL;
    answer->confidence = isnan(answer->confidence) ? top : answer->confidence;
    return is_valid ? LAYAC_OK
                    : ly_fail_as(LAYAC_ERROR_REQUEST, "invalid_reply",
                                 "the response has no valid answer to %s", ly_quote(question->id).text);
}

/* ---- Items ---- */

/* A list of tags is as sure as its least sure tag, since it abstains if any of them does. */
static layac_status record_item(recorder *in, ly_eval_item *item) {
    ly_given given = {.answered = true, .confidence = 1, .threshold = NAN};
    if (item->class_count <= CURVE_CLASSES_MAX) {
        given.probabilities =
            ly_arena_alloc(&in->eval->arena, item->class_count, sizeof *given.probabilities);
        LY_TRY(given.probabilities ? LAYAC_OK : ly_fail_memory());
    }
    layac_answer answer = {0};
    for (size_t i = 0; i < item->class_count; i++) {
        const ly_wording *wording = item->tags ? item->tags[i].wording : item->wording;
        if (wording && (item->tags || i == 0)) {
            LY_TRY(find_answer(in, &wording->question, &answer));
            given.confidence = fmin(given.confidence, answer.confidence);
            given.threshold = fmax(given.threshold, answer.threshold);
            given.abstained |= answer.abstained;
        }
        if (wording && item->tags) {
            item->tags[i].given[in->side] = answer.pick == 1;
        }
        given.probabilities = answer.probabilities ? given.probabilities : NULL;
        if (wording && given.probabilities) {
            given.probabilities[i] = (float)answer.probabilities[item->tags ? 1 : i];
        }
    }
    given.score = answer.score;
    if (answer.is_one_hot) {
        given.confidence = NAN;
        given.probabilities = NULL;
    }
    if (item->tags) {
        LY_TRY(ly_eval_number_set(in->eval, item, in->side, &given.predicted));
    } else {
        given.predicted = item->classes[answer.pick];
    }
    item->by[in->side] = given;
    return LAYAC_OK;
}

static layac_status record_response(recorder *in, ly_case *which, ly_span response) {
    layac_eval *eval = in->eval;
    LY_TRY(ly_json_parse(&in->arena, response, &in->response));
    for (size_t i = 0; i < which->item_count; i++) {
        LY_TRY(record_item(in, &ly_eval_items(eval)[which->first_item + i]));
    }
    which->by[in->side].truncated = ly_json_get_bool(ly_json_get(in->response, "usage"), "truncated");
    ly_span model = ly_json_get_text(ly_json_get(in->response, "routing"), "model");
    model = model.bytes > 0 ? model : ly_json_get_text(in->response, "model");
    if (which->names_model || model.bytes == 0) {
        return LAYAC_OK;
    }
    size_t dimension = 0;
    LY_TRY(ly_names_number(&eval->dimensions, 0, ly_span_of("model"), &dimension));
    return ly_names_number(&eval->slices, dimension, model, &which->by[in->side].model);
}

static const char *keep_valid(layac_eval *eval, const char *text) {
    return ly_arena_copy(&eval->arena, (ly_span){text, ly_utf8_valid_prefix(text, strlen(text))});
}

static layac_status record_failure(layac_eval *eval, ly_case *which, ly_side side, const char *code,
                                   const char *message) {
    for (size_t i = 0; i < which->item_count; i++) {
        ly_eval_items(eval)[which->first_item + i].by[side].answered = false;
    }
    ly_result *result = &which->by[side];
    code = code ? code : "error";
    result->error_message = keep_valid(eval, message ? message : code);
    result->error_code = result->error_message ? keep_valid(eval, code) : NULL;
    return result->error_code ? LAYAC_OK : ly_fail_memory();
}

layac_status ly_eval_record(layac_eval *eval, size_t index, const layac_eval_outcome *outcome) {
    ly_side side = outcome->against ? LY_SIDE_AGAINST : LY_SIDE_OURS;
    if (index >= ly_eval_case_count(eval) || ly_eval_cases(eval)[index].by[side].recorded) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "case %zu does not exist, or has its outcome already", index);
    }
    if (!(outcome->latency_ms >= 0) || isinf(outcome->latency_ms)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "a latency must be finite, and not negative");
    }
    ly_case *which = &ly_eval_cases(eval)[index];
    which->by[side] = (ly_result){.recorded = true, .model = SIZE_MAX};
    eval->has_rival |= outcome->against;
    if (!outcome->response) {
        return record_failure(eval, which, side, outcome->error_code, outcome->error_message);
    }
    recorder in = {.eval = eval, .side = side};
    const layac_status status =
        record_response(&in, which, (ly_span){outcome->response, outcome->response_bytes});
    ly_arena_free(&in.arena);
    if (status == LAYAC_ERROR_REQUEST) {
        return record_failure(eval, which, side, "invalid_reply", layac_error_message());
    }
    LY_TRY(status);
    if (outcome->latency_ms > 0) {
        ly_buffer_append(&eval->latencies_ms[side], &outcome->latency_ms, sizeof outcome->latency_ms);
    }
    return ly_buffer_status(&eval->latencies_ms[side]);
}
