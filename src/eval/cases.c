/* Reading cases and responses into the few numbers that a report needs. */
#include "eval/cases.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/utf8.h"

#define refuse(...) ly_fail(LAYAC_ERROR_REQUEST, __VA_ARGS__)

enum { EXCERPT_BYTES = 400 };

/* What one call needs for its duration. */
typedef struct reader {
    layac_eval *eval;
    ly_arena arena;
    ly_buffer text;
} reader;

static layac_status finish(reader *in, layac_status status) {
    ly_arena_free(&in->arena);
    ly_buffer_free(&in->text);
    return status;
}

static layac_status text_of(reader *in, const ly_json *value, ly_span *text) {
    ly_buffer_truncate(&in->text, 0);
    ly_write_text(&in->text, value);
    *text = ly_buffer_span(&in->text);
    return ly_buffer_status(&in->text);
}

/* ---- Questions ---- */

static layac_status read_wording(layac_eval *eval, size_t id, ly_span text, const ly_wording **result) {
    ly_json_member *member = ly_arena_alloc(&eval->arena, 1, sizeof *member);
    ly_wording *wording = ly_arena_alloc(&eval->arena, 1, sizeof *wording);
    if (!member || !wording) {
        return ly_fail_memory();
    }
    const ly_json *body = NULL;
    LY_TRY(ly_json_parse(&eval->arena, text, &body));
    *member = (ly_json_member){eval->ids.all[id].text, *body};
    ly_warnings warnings = {0}; /* The job that answers the case gives the same ones. */
    layac_status status = ly_question_read(&eval->arena, member, &warnings, &wording->question);
    ly_warnings_free(&warnings);
    LY_TRY(status);
    const ly_question *question = &wording->question;
    wording->id = id;
    wording->hash = ly_hash(text.data, text.bytes, 0);
    wording->classes = ly_arena_alloc(&eval->arena, question->option_count, sizeof *wording->classes);
    if (!wording->classes) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < question->option_count; i++) {
        LY_TRY(ly_names_number(&eval->classes, id, ly_option_name(question, i), &wording->classes[i]));
    }
    *result = wording;
    return LAYAC_OK;
}

/* Most cases repeat their questions, so each is checked and kept once. */
static layac_status find_wording(reader *in, ly_span key, const ly_json *body, const ly_wording **wording) {
    layac_eval *eval = in->eval;
    ly_buffer_truncate(&in->text, 0);
    ly_json_write(&in->text, body);
    LY_TRY(ly_buffer_status(&in->text));
    size_t id = 0;
    size_t number = 0;
    LY_TRY(ly_names_number(&eval->ids, 0, key, &id));
    LY_TRY(ly_names_number(&eval->wording_texts, id, ly_buffer_span(&in->text), &number));
    *wording = NULL;
    if (number * sizeof(void *) == eval->wordings.bytes) {
        ly_buffer_append(&eval->wordings, (const void *)wording, sizeof(void *));
    }
    LY_TRY(ly_buffer_status(&eval->wordings));
    const ly_wording **known = (const ly_wording **)(void *)eval->wordings.data + number;
    if (!*known) {
        LY_TRY(read_wording(eval, id, ly_buffer_span(&in->text), known));
    }
    *wording = *known;
    return LAYAC_OK;
}

static layac_status add_items(reader *in, const ly_json *questions, const ly_json *expected, size_t *loose) {
    for (size_t i = 0; i < expected->count; i++) {
        if (!ly_gold_answers(expected->members[i].key, questions)) {
            return refuse("expected: names %s, which is none of the questions",
                          ly_quote(expected->members[i].key).text);
        }
    }
    LY_TRY(ly_gold_check_tags(questions, expected));
    const size_t before = ly_eval_item_count(in->eval);
    for (size_t i = 0; i < questions->count; i++) {
        const ly_wording *wording = NULL;
        ly_gold gold;
        LY_TRY(find_wording(in, questions->members[i].key, &questions->members[i].value, &wording));
        LY_TRY(ly_gold_read(&wording->question, expected, &gold));
        if (!gold.missing) {
            *loose += gold.loose;
            ly_eval_item item = {wording, ly_eval_case_count(in->eval), wording->classes[gold.option],
                                 gold.level};
            ly_buffer_append(&in->eval->items, &item, sizeof item);
        }
    }
    LY_TRY(ly_buffer_status(&in->eval->items));
    if (expected->count > 0 && ly_eval_item_count(in->eval) == before) {
        return ly_fail_as(LAYAC_ERROR_REQUEST, "no_gold_answer", "it has no gold answer, only %s",
                          ly_describe(&expected->members[0].value).text);
    }
    return LAYAC_OK;
}

/* ---- Slices ---- */

static layac_status number_slice(reader *in, ly_span dimension, const ly_json *value, size_t *slice) {
    size_t scope = 0;
    ly_span text = {0};
    LY_TRY(ly_names_number(&in->eval->dimensions, 0, dimension, &scope));
    LY_TRY(text_of(in, value, &text));
    return ly_names_number(&in->eval->slices, scope, text, slice);
}

/* A list puts the case in the slice of each of its items. */
static layac_status join_slices(reader *in, ly_span dimension, const ly_json *value, ly_buffer *slices) {
    bool listed = ly_json_is(value, LY_JSON_LIST);
    size_t count = listed ? value->count : !ly_json_is_unset(value);
    for (size_t i = 0; i < count; i++) {
        size_t slice = 0;
        LY_TRY(number_slice(in, dimension, listed ? &value->items[i] : value, &slice));
        ly_buffer_append(slices, &slice, sizeof slice);
    }
    return ly_buffer_status(slices);
}

static layac_status gather_slices(reader *in, const ly_json *root, ly_buffer *slices) {
    static const char *const usual[][2] = {{"language", "language"}, {"model", "model"}, {"tag", "tags"}};
    const ly_json *own = ly_json_get(root, "slices");
    for (size_t i = 0; ly_json_is(own, LY_JSON_OBJECT) && i < own->count; i++) {
        LY_TRY(join_slices(in, own->members[i].key, &own->members[i].value, slices));
    }
    for (size_t i = 0; i < LY_COUNT(usual); i++) {
        if (!ly_json_get(own, usual[i][0])) {
            LY_TRY(join_slices(in, ly_span_of(usual[i][0]), ly_json_get(root, usual[i][1]), slices));
        }
    }
    return LAYAC_OK;
}

static int by_number(const void *left, const void *right) {
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static layac_status read_slices(reader *in, const ly_json *root, ly_case *made) {
    ly_buffer gathered = {0};
    layac_status status = gather_slices(in, root, &gathered);
    size_t *slices = (size_t *)(void *)gathered.data;
    size_t count = gathered.bytes / sizeof *slices;
    if (status == LAYAC_OK && count > 0) {
        qsort(slices, count, sizeof *slices, by_number);
        made->slices = ly_arena_alloc(&in->eval->arena, count, sizeof *slices);
        status = made->slices ? LAYAC_OK : ly_fail_memory();
    }
    for (size_t i = 0; status == LAYAC_OK && i < count; i++) {
        if (i == 0 || slices[i] != slices[i - 1]) {
            made->slices[made->slice_count++] = slices[i];
        }
    }
    made->names_model = !ly_json_is_unset(ly_json_get(root, "model")) ||
                        ly_json_get(ly_json_get(root, "slices"), "model") != NULL;
    ly_buffer_free(&gathered);
    return status;
}

/* ---- Cases ---- */

static layac_status check_members(const ly_json *root) {
    static const struct {
        const char *key;
        ly_json_type type;
        bool optional;
        const char *wanted;
    } members[] = {{"questions", LY_JSON_OBJECT, false, "an object of id to question"},
                   {"expected", LY_JSON_OBJECT, false, "an object of id to gold answer"},
                   {"tags", LY_JSON_LIST, true, "a list"},
                   {"slices", LY_JSON_OBJECT, true, "an object of name to value"}};
    if (root->type != LY_JSON_OBJECT || ly_json_is_unset(ly_json_get(root, "state"))) {
        return ly_fail_as(LAYAC_ERROR_REQUEST, "missing_field",
                          "a case is an object with \"state\", \"questions\" and \"expected\"");
    }
    for (size_t i = 0; i < LY_COUNT(members); i++) {
        const ly_json *value = ly_json_get(root, members[i].key);
        if (!ly_json_is(value, members[i].type) && !(members[i].optional && ly_json_is_unset(value))) {
            return refuse("%s: is %s; give %s", members[i].key, ly_json_type_name(value), members[i].wanted);
        }
    }
    return LAYAC_OK;
}

static layac_status keep_excerpt(layac_eval *eval, ly_span state, ly_span *excerpt) {
    size_t bytes = ly_utf8_valid_prefix(state.data, ly_min(state.bytes, EXCERPT_BYTES));
    size_t dots = bytes < state.bytes ? 3 : 0;
    char *kept = ly_arena_alloc(&eval->arena, bytes + dots + 1, 1);
    if (!kept) {
        return ly_fail_memory();
    }
    memcpy(kept, state.data, bytes);
    memset(kept + bytes, '.', dots);
    *excerpt = (ly_span){kept, bytes + dots};
    return LAYAC_OK;
}

static layac_status add_case(reader *in, ly_span json) {
    layac_eval *eval = in->eval;
    const ly_json *root = NULL;
    LY_TRY(ly_json_parse(&in->arena, json, &root));
    LY_TRY(check_members(root));
    ly_case made = {.line = (int64_t)ly_eval_case_count(eval) + 1, .first_item = ly_eval_item_count(eval)};
    int64_t line = 0;
    made.line = ly_json_to_integer(ly_json_get(root, "line"), &line) ? line : made.line;
    size_t loose = 0;
    LY_TRY(add_items(in, ly_json_get(root, "questions"), ly_json_get(root, "expected"), &loose));
    made.item_count = ly_eval_item_count(eval) - made.first_item;
    LY_TRY(read_slices(in, root, &made));
    ly_span state = {0};
    LY_TRY(text_of(in, ly_json_get(root, "state"), &state));
    LY_TRY(keep_excerpt(eval, state, &made.excerpt));
    ly_buffer_append(&eval->cases, &made, sizeof made);
    LY_TRY(ly_buffer_status(&eval->cases));

    eval->loose_golds += loose;
    uint64_t state_hash = ly_hash(state.data, state.bytes, 0);
    for (size_t i = 0; i < made.item_count; i++) {
        const ly_eval_item *item = &ly_eval_items(eval)[made.first_item + i];
        ly_span gold = eval->classes.all[item->gold].text;
        eval->data_hash += ly_hash(gold.data, gold.bytes, state_hash);
        eval->questions_hash += item->wording->hash;
    }
    return LAYAC_OK;
}

layac_status ly_eval_add(layac_eval *eval, ly_span json) {
    reader in = {eval};
    size_t items_bytes = eval->items.bytes;
    layac_status status = add_case(&in, json);
    if (status != LAYAC_OK) {
        ly_buffer_truncate(&eval->items, items_bytes);
    }
    return finish(&in, status);
}

/* ---- Outcomes ---- */

static double probability_in(const ly_json *value) {
    double number = NAN;
    return ly_json_to_fraction(value, &number) ? number : (double)NAN;
}

/* The first likeliest option and its probability, or `option_count` if there are no probabilities. */
static size_t likeliest(const ly_question *question, const ly_json *answer, double *top) {
    size_t best = question->option_count;
    for (size_t i = 0; i < question->option_count; i++) {
        double probability =
            probability_in(ly_json_find(ly_json_get(answer, "probabilities"), question->options[i].key, i));
        if (!isnan(probability) && !(probability <= *top)) {
            *top = probability;
            best = i;
        }
    }
    return best;
}

static layac_status read_answer(const ly_wording *wording, const ly_json *answer, ly_given *given) {
    const ly_question *question = &wording->question;
    const ly_json *value = ly_json_get(answer, ly_question_type_name(question->type));
    double top = NAN;
    size_t option = question->option_count;
    ly_gold chosen;
    if (question->type == LY_NOUL && !isnan(probability_in(value))) {
        option = probability_in(value) >= 0.5;
        top = fmax(probability_in(value), 1 - probability_in(value));
    } else if (question->type == LY_SCORE && ly_json_to_double(value, &given->score) &&
               isfinite(given->score)) {
        option = likeliest(question, answer, &top);
    } else if (question->type == LY_CHOICE && value &&
               ly_gold_read(
                   question,
                   &(ly_json){LY_JSON_OBJECT, .count = 1, .members = &(ly_json_member){question->id, *value}},
                   &chosen) == LAYAC_OK &&
               !chosen.missing) {
        likeliest(question, answer, &top);
        option = chosen.option;
    }
    if (option == question->option_count) {
        return ly_fail_as(LAYAC_ERROR_REQUEST, "invalid_reply", "the response has no valid answer to %s",
                          ly_quote(question->id).text);
    }
    double stated = probability_in(ly_json_get(answer, "answer_confidence"));
    given->answered = true;
    given->predicted = wording->classes[option];
    given->confidence = ly_json_get_bool(answer, "x_one_hot") ? (double)NAN : isnan(stated) ? top : stated;
    given->abstained = ly_json_is_text(ly_json_get(answer, "abstention"), "abstained");
    given->threshold = probability_in(ly_json_get(answer, "abstention_threshold"));
    return LAYAC_OK;
}

static layac_status read_response(reader *in, ly_case *which, ly_side side, ly_span response) {
    const ly_json *root = NULL;
    LY_TRY(ly_json_parse(&in->arena, response, &root));
    for (size_t i = 0; i < which->item_count; i++) {
        ly_eval_item *item = &ly_eval_items(in->eval)[which->first_item + i];
        const ly_json *answer = ly_json_find(ly_json_get(root, "answers"), item->wording->question.id, i);
        LY_TRY(read_answer(item->wording, answer, &item->by[side]));
    }
    which->by[side].truncated = ly_json_get_bool(ly_json_get(root, "usage"), "truncated");
    const ly_json *model = ly_json_get(ly_json_get(root, "routing"), "model");
    model = ly_json_is(model, LY_JSON_STRING) ? model : ly_json_get(root, "model");
    return which->names_model || ly_json_is_unset(model)
               ? LAYAC_OK
               : number_slice(in, ly_span_of("model"), model, &which->by[side].model);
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
    reader in = {eval};
    layac_status status =
        finish(&in, read_response(&in, which, side, (ly_span){outcome->response, outcome->response_bytes}));
    if (status == LAYAC_ERROR_REQUEST) {
        return record_failure(eval, which, side, "invalid_reply", layac_error_message());
    }
    LY_TRY(status);
    if (outcome->latency_ms > 0) {
        ly_buffer_append(&eval->latencies_ms[side], &outcome->latency_ms, sizeof outcome->latency_ms);
    }
    return ly_buffer_status(&eval->latencies_ms[side]);
}

void ly_eval_clear(layac_eval *eval) {
    ly_names_free(&eval->wording_texts);
    ly_names_free(&eval->ids);
    ly_names_free(&eval->classes);
    ly_names_free(&eval->dimensions);
    ly_names_free(&eval->slices);
    ly_buffer_free(&eval->cases);
    ly_buffer_free(&eval->items);
    ly_buffer_free(&eval->wordings);
    ly_buffer_free(&eval->latencies_ms[LY_SIDE_OURS]);
    ly_buffer_free(&eval->latencies_ms[LY_SIDE_AGAINST]);
    ly_arena_free(&eval->arena);
}
