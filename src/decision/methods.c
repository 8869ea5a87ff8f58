/* Checking the members that choose methods. A parameter is used or refused, never ignored. */
#include "decision/methods.h"

#include <math.h>

#include "base/error.h"
#include "decision/limits.h"

#define refuse(...) ly_fail(LAYAC_ERROR_REQUEST, __VA_ARGS__)

enum { USUAL_K = 8, UPSTREAM_K = 20, USUAL_GROUP_SIZE = 16, USUAL_ORDERS = 4 };
static const double USUAL_BLEND = 0.25;
static const double USUAL_MARGIN = 0.5;

/* A member that is a method's name, or an object with "method" and that method's parameters. */
typedef struct member {
    const char *key;
    const char *const *methods; /* In the order of their enum; the first is the default. */
    const char *choices;
    const ly_json *object; /* NULL unless it is one. */
} member;

static int index_of(const char *const *words, ly_span word) {
    for (int i = 0; words[i]; i++) {
        if (ly_span_is(word, words[i])) {
            return i;
        }
    }
    return -1;
}

/* An object that names no method means the second. */
static layac_status read_method(const ly_json *root, const char *usual, member *in, int *method) {
    *method = usual ? index_of(in->methods, ly_span_of(usual)) : 0;
    if (*method < 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "%s is %s; give %s", in->key, ly_quote(ly_span_of(usual)).text,
                       in->choices);
    }
    const ly_json *value = ly_json_get(root, in->key);
    if (ly_json_is(value, LY_JSON_OBJECT)) {
        in->object = value;
        value = ly_json_get(value, "method");
        *method = 1;
    }
    if (!ly_json_is_unset(value)) {
        *method = value->type == LY_JSON_STRING ? index_of(in->methods, value->text) : -1;
    }
    if (*method < 0) {
        return refuse("%s%s: is %s; give %s", in->key, in->object ? ".method" : "", ly_describe(value).text,
                      in->choices);
    }
    return LAYAC_OK;
}

static layac_status check_keys(const member *in, const char *method, const char *const *known) {
    for (size_t i = 0; in->object && i < in->object->count; i++) {
        const ly_json_member *given = &in->object->members[i];
        if (index_of(known, given->key) < 0 && given->value.type != LY_JSON_NULL) {
            ly_buffer list = {0};
            for (const char *const *each = known; *each; each++) {
                ly_buffer_printf(&list, "%s\"%s\"", each == known ? "" : each[1] ? ", " : " and ", *each);
            }
            layac_status status = refuse("%s: has the key %s; %s takes only %s", in->key,
                                         ly_quote(given->key).text, method, ly_buffer_span(&list).data);
            ly_buffer_free(&list);
            return status;
        }
    }
    return LAYAC_OK;
}

/* These three leave the result as it is if the parameter is unset. */

static layac_status read_count(const member *in, const char *key, int64_t least, int64_t most,
                               size_t *count) {
    const ly_json *value = ly_json_get(in->object, key);
    int64_t integer = 0;
    if (ly_json_is_unset(value)) {
        return LAYAC_OK;
    }
    if (!ly_json_to_integer(value, &integer) || integer < least || integer > most) {
        return refuse("%s.%s: give an integer from %lld to %lld", in->key, key, (long long)least,
                      (long long)most);
    }
    *count = (size_t)integer;
    return LAYAC_OK;
}

static layac_status read_fraction(const member *in, const char *key, double *fraction) {
    const ly_json *value = ly_json_get(in->object, key);
    if (ly_json_is_unset(value) || ly_json_to_fraction(value, fraction)) {
        return LAYAC_OK;
    }
    return refuse("%s.%s: give a number from 0 to 1", in->key, key);
}

static layac_status read_rule(const member *in, bool *upstream) {
    const ly_json *value = ly_json_get(in->object, "rule");
    *upstream = ly_json_is_text(value, "upstream");
    if (*upstream || ly_json_is_unset(value) || ly_json_is_text(value, "layac")) {
        return LAYAC_OK;
    }
    return refuse("%s.rule: is %s; give \"layac\" or \"upstream\"", in->key, ly_describe(value).text);
}

static layac_status read_long_input(const ly_json *root, const char *usual, ly_long_input *result) {
    static const char *const methods[] = {"truncate", "scan", "refuse", NULL};
    static const char *const keys[][5] = {{"method"}, {"method", "rule", "window", "stride"}, {"method"}};
    member in = {"long_input", methods, "\"truncate\", \"scan\" or \"refuse\""};
    int method = 0;
    LY_TRY(read_method(root, usual, &in, &method));
    LY_TRY(check_keys(&in, methods[method], keys[method]));
    result->method = method;
    LY_TRY(read_count(&in, "window", 1, INT32_MAX, &result->window));
    LY_TRY(read_count(&in, "stride", 1, INT32_MAX, &result->stride));
    return read_rule(&in, &result->upstream);
}

static layac_status check_score_list(const ly_question *question, const ly_json *list) {
    bool valid = list->type == LY_JSON_LIST && list->count == question->option_count;
    for (size_t i = 0; valid && i < list->count; i++) {
        double score = 0;
        valid = ly_json_to_double(&list->items[i], &score) && fabs(score) <= 1e6;
    }
    if (!valid) {
        return refuse("many_options.scores[%s]: give a list of %zu cosines, one for each option",
                      ly_quote(question->id).text, question->option_count);
    }
    return LAYAC_OK;
}

const ly_json *ly_methods_scores_of(const ly_many_options *many, const ly_question *question) {
    for (size_t i = 0; many->scores && question->type == LY_CHOICE && i < many->scores->count; i++) {
        if (ly_span_equal(many->scores->members[i].key, question->id)) {
            return &many->scores->members[i].value;
        }
    }
    return NULL;
}

static layac_status read_scores(const ly_request *request, const ly_json *scores, ly_many_options *result) {
    if (ly_json_is_unset(scores)) {
        return LAYAC_OK;
    }
    if (scores->type != LY_JSON_OBJECT || scores->count > LY_SCORED_QUESTIONS_MOST || request->is_batch) {
        return refuse("many_options.scores: give an object of up to %d question ids, with a single \"state\"",
                      LY_SCORED_QUESTIONS_MOST);
    }
    result->scores = scores;
    size_t used = 0;
    for (size_t i = 0; i < request->question_count; i++) {
        const ly_json *list = ly_methods_scores_of(result, &request->questions[i]);
        LY_TRY(list ? check_score_list(&request->questions[i], list) : LAYAC_OK);
        used += list != NULL;
    }
    return used == scores->count ? LAYAC_OK
                                 : refuse("many_options.scores: has a key that is the id of no choice");
}

static layac_status read_many_options(const ly_request *request, const char *usual, ly_many_options *result) {
    static const char *const methods[] = {"fit", "auto", "shortlist", "tournament", NULL};
    static const char *const keys[][6] = {{"method"},
                                          {"method", "k", "blend", "group_size", "fit"},
                                          {"method", "rule", "k", "blend", "scores"},
                                          {"method", "rule", "group_size"}};
    member in = {"many_options", methods, "\"fit\", \"auto\", \"shortlist\" or \"tournament\""};
    int method = 0;
    LY_TRY(read_method(request->root, usual, &in, &method));
    LY_TRY(check_keys(&in, methods[method], keys[method]));
    result->method = method;
    LY_TRY(read_rule(&in, &result->upstream));
    result->group_size = USUAL_GROUP_SIZE;
    result->k = result->upstream ? UPSTREAM_K : USUAL_K;
    result->blend = result->upstream ? 1 : USUAL_BLEND;
    LY_TRY(read_count(&in, "group_size", 2, INT32_MAX, &result->group_size));
    LY_TRY(read_count(&in, "fit", 1, INT32_MAX, &result->fit));
    LY_TRY(read_count(&in, "k", 1, INT32_MAX, &result->k));
    LY_TRY(read_fraction(&in, "blend", &result->blend));
    return read_scores(request, ly_json_get(in.object, "scores"), result);
}

bool ly_methods_is_plain_auto(const ly_many_options *many) {
    return many->method == LY_AUTO && many->k == USUAL_K && many->blend == USUAL_BLEND &&
           many->group_size == USUAL_GROUP_SIZE && many->fit == 0;
}

static layac_status read_stability(const ly_json *root, bool usual, ly_stability *result) {
    static const char *const keys[] = {"orders", "margin", NULL};
    const ly_json *value = ly_json_get(root, "stability");
    *result = (ly_stability){usual, USUAL_ORDERS, USUAL_MARGIN};
    if (ly_json_is_unset(value)) {
        return LAYAC_OK;
    }
    if (value->type == LY_JSON_BOOL) {
        result->enabled = value->boolean;
        return LAYAC_OK;
    }
    if (value->type != LY_JSON_OBJECT) {
        return refuse(
            "stability: is %s; give true, false, or an object such as {\"orders\": 4, \"margin\": 0.5}",
            ly_describe(value).text);
    }
    const member in = {.key = "stability", .object = value};
    result->enabled = true;
    LY_TRY(check_keys(&in, "it", keys));
    LY_TRY(read_count(&in, "orders", 2, LY_ORDERS_MOST, &result->orders));
    return read_fraction(&in, "margin", &result->margin);
}

layac_status ly_methods_read(const ly_request *request, const layac_job_options *options,
                             ly_methods *methods) {
    *methods = (ly_methods){0};
    LY_TRY(read_long_input(request->root, options->long_input, &methods->long_input));
    LY_TRY(read_many_options(request, options->many_options, &methods->many_options));
    return read_stability(request->root, options->stability, &methods->stability);
}
