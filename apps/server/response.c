/* Writing the responses of Jev and laya-serve. Members that the dialects share pass through as they are. */
#include "server/exchange.h"

#include <math.h>

/* The question that was sent for an answer, or NULL if a schema or a preset made it. */
static const ly_json *question_of(const server_exchange *exchange, const ly_json *answers, size_t index) {
    return ly_json_find(exchange->questions, answers->members[index].key, index);
}

/* ---- Options that lost before the final ---- */

static layac_status widen(ly_arena *arena, const ly_json *criteria, ly_json *probabilities) {
    ly_json_member *all = ly_arena_alloc(arena, criteria->count, sizeof *all);
    if (!all) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < criteria->count; i++) {
        all[i].key = criteria->type == LY_JSON_OBJECT ? criteria->members[i].key
                                                      : ly_json_as_text(arena, &criteria->items[i]);
        if (!all[i].key.data) {
            return ly_fail_memory();
        }
        const ly_json *found = ly_json_find(probabilities, all[i].key, i);
        all[i].value = found ? *found : (ly_json){LY_JSON_DOUBLE, .number = 0};
    }
    probabilities->members = all;
    probabilities->count = criteria->count;
    return LAYAC_OK;
}

layac_status server_exchange_parse(server_exchange *exchange, const char *response, const ly_json **tree) {
    LY_TRY(ly_json_parse(&exchange->arena, ly_span_of(response), tree));
    const ly_json *results = ly_json_get(*tree, "results");
    for (size_t state = 0; state < exchange->state_count; state++) {
        const ly_json *result = results ? &results->items[state] : *tree;
        const ly_json *answers = ly_json_get(result, "answers");
        bool narrowed = ly_json_get(result, "tournament") || ly_json_get(result, "shortlist");
        for (size_t i = 0; narrowed && i < answers->count; i++) {
            const ly_json *criteria = ly_json_get(question_of(exchange, answers, i), "criteria");
            if (criteria && ly_json_get(&answers->members[i].value, "choice")) {
                /* The tree is this function's own. */
                LY_TRY(widen(&exchange->arena, criteria,
                             (ly_json *)ly_json_get(&answers->members[i].value, "probabilities")));
            }
        }
    }
    return LAYAC_OK;
}

/* ---- Answers ---- */

double server_jev_confidence(const ly_json *answer) {
    const ly_json *probabilities = ly_json_get(answer, "probabilities");
    if (!ly_json_is(probabilities, LY_JSON_OBJECT) || probabilities->count < 2) {
        return 1;
    }
    double count = (double)probabilities->count;
    size_t top = ly_json_find_largest(probabilities);
    double confidence = (count * ly_json_as_double(&probabilities->members[top].value) - 1) / (count - 1);
    if (ly_json_is_text(ly_json_get(answer, "type"), "score")) {
        double distance = 0;
        double spread = 0;
        for (size_t i = 0; i < probabilities->count; i++) {
            distance += ly_json_as_double(&probabilities->members[i].value) * fabs((double)i - (double)top);
            spread += fabs((double)i - (count - 1) / 2);
        }
        confidence = 1 - distance * count / spread;
    }
    return ly_json_round(fmin(1, fmax(0, confidence)), 4);
}

/* Jev echoes a level that was sent as an object or a list. */
static void write_legend(ly_buffer *out, const ly_json *legend, const ly_json *levels) {
    ly_buffer_putc(out, '{');
    for (size_t i = 0; i < legend->count; i++) {
        const ly_json *sent =
            ly_json_is(levels, LY_JSON_LIST) && i < levels->count ? &levels->items[i] : NULL;
        bool echoed = ly_json_is(sent, LY_JSON_OBJECT) || ly_json_is(sent, LY_JSON_LIST);
        ly_json_write_key(out, legend->members[i].key);
        ly_json_write(out, echoed ? sent : &legend->members[i].value);
    }
    ly_buffer_putc(out, '}');
}

static void write_jev_value(ly_buffer *out, const ly_json *answer, const ly_json_member *member,
                            const ly_json *question) {
    if (ly_span_is(member->key, "confidence") && !ly_json_get(answer, "noul")) {
        ly_json_write_double(out, server_jev_confidence(answer));
    } else if (ly_span_is(member->key, "legend") && member->value.type == LY_JSON_OBJECT) {
        write_legend(out, &member->value, ly_json_get(question, "criteria"));
    } else if (ly_span_is(member->key, "choice") && member->value.type != LY_JSON_STRING) {
        ly_buffer_putc(out, '"'); /* A number or a boolean, as its key in "probabilities". */
        ly_json_write(out, &member->value);
        ly_buffer_putc(out, '"');
    } else {
        ly_json_write(out, &member->value);
    }
}

/* A strict answer still says if it is the fallback's, or is meant for a person. */
static bool is_strict_member(ly_span key, bool is_noul) {
    static const char *const keys[] = {"type",          "choice", "score",        "noul", "legend",
                                       "probabilities", "source", "needs_review", NULL};
    return ly_span_is_among(key, keys) || (!is_noul && ly_span_is(key, "confidence"));
}

static void put_answer(const server_exchange *exchange, const ly_json *answer, const ly_json *question,
                       ly_buffer *out) {
    bool is_noul = ly_json_get(answer, "noul") != NULL;
    for (const ly_json_member *each = answer->members; each < answer->members + answer->count; each++) {
        if (exchange->strict && !is_strict_member(each->key, is_noul)) {
            continue;
        }
        ly_json_write_key(out, each->key);
        if (exchange->dialect == SERVER_JEV) {
            write_jev_value(out, answer, each, question);
        } else {
            ly_json_write(out, &each->value);
        }
    }
    if (!exchange->strict && !is_noul) {
        ly_json_put_double(out, "x_jev_confidence", server_jev_confidence(answer));
    }
}

/* `rounds` is the question's entry in the response's "tournament", or NULL. */
static void put_tournament(ly_buffer *out, const ly_json *rounds) {
    int64_t count = 0;
    if (ly_json_to_integer(ly_json_get(rounds, "rounds"), &count) && count > 0) {
        ly_buffer_puts(out, ", \"x_tournament\": {\"finalists\": ");
        ly_json_write(out, ly_json_get(rounds, "labels"));
        ly_json_put_integer(out, "rounds", count);
        ly_buffer_putc(out, '}');
    }
}

static void write_answers(const server_exchange *exchange, const ly_json *result, ly_buffer *out) {
    const ly_json *answers = ly_json_get(result, "answers");
    const ly_json *tournament = exchange->strict ? NULL : ly_json_get(result, "tournament");
    ly_buffer_putc(out, '{');
    for (size_t i = 0; i < answers->count; i++) {
        const ly_json_member *answer = &answers->members[i];
        ly_json_write_key(out, answer->key);
        ly_buffer_putc(out, '{');
        put_answer(exchange, &answer->value, question_of(exchange, answers, i), out);
        if (!ly_json_get(&answer->value, "local_answer")) {
            put_tournament(out, ly_json_find(tournament, answer->key, i));
        }
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, '}');
}

static void put_result(const server_exchange *exchange, const ly_json *result, ly_buffer *out) {
    for (const ly_json_member *each = result->members; each < result->members + result->count; each++) {
        if (ly_span_is(each->key, "answers")) {
            ly_json_write_key(out, each->key);
            write_answers(exchange, result, out);
        } else if (exchange->strict && ly_span_is(each->key, "usage")) {
            ly_json_open_member(out, "usage", '{');
            ly_json_copy_member(out, &each->value, "input_tokens");
            ly_json_copy_member(out, &each->value, "output_tokens");
            ly_buffer_putc(out, '}');
        } else if (!exchange->strict || ly_span_is(each->key, "model") || ly_span_is(each->key, "values")) {
            ly_json_write_key(out, each->key);
            ly_json_write(out, &each->value);
        }
    }
}

void server_put_remarks(const server_exchange *exchange, const layac_job *job, ly_buffer *out) {
    ly_json_put_string(out, "x_model_version", exchange->version->id);
    if (!exchange->notice && !layac_job_warning(job, 0)) {
        return;
    }
    ly_json_open_member(out, "x_warnings", '[');
    if (exchange->notice) {
        ly_json_write_string(out, ly_span_of(exchange->notice));
    }
    for (size_t i = 0; layac_job_warning(job, i); i++) {
        ly_json_write_comma(out);
        ly_json_write_string(out, ly_span_of(layac_job_warning(job, i)));
    }
    ly_buffer_putc(out, ']');
}

void server_exchange_write(const server_exchange *exchange, const ly_json *response, const layac_job *job,
                           ly_buffer *out) {
    if (exchange->dialect == SERVER_OPENAI) {
        server_decisions_write(exchange, response, job, out);
        return;
    }
    const ly_json *results = ly_json_get(response, "results");
    ly_buffer_putc(out, '{');
    if (results) {
        ly_json_open_member(out, "results", '[');
        for (size_t i = 0; i < results->count; i++) {
            ly_json_write_comma(out);
            ly_buffer_putc(out, '{');
            put_result(exchange, &results->items[i], out);
            ly_buffer_putc(out, '}');
        }
        ly_buffer_putc(out, ']');
        ly_json_copy_member(out, response, "total_usage");
    } else {
        put_result(exchange, response, out);
    }
    if (!exchange->strict) {
        server_put_remarks(exchange, job, out);
    }
    ly_buffer_putc(out, '}');
}

/* ---- /v1/models ---- */

static void list_model(const server_version *version, const char *name, const char *description,
                       ly_buffer *for_jev, ly_buffer *for_openai) {
    struct tm parts;
    char date[16];
    strftime(date, sizeof date, "%Y-%m-%d", gmtime_r(&version->loaded, &parts));
    ly_json_write_comma(for_jev);
    ly_buffer_putc(for_jev, '{');
    ly_json_put_string(for_jev, "name", name);
    ly_json_put_string(for_jev, "description", description);
    ly_json_put_string(for_jev, "release_date", date);
    ly_buffer_putc(for_jev, '}');

    ly_json_write_comma(for_openai);
    ly_buffer_putc(for_openai, '{');
    ly_json_put_string(for_openai, "id", name);
    ly_json_put_string(for_openai, "object", "model");
    ly_json_put_integer(for_openai, "created", (int64_t)version->loaded);
    ly_json_put_string(for_openai, "owned_by", "layac");
    ly_buffer_putc(for_openai, '}');
}

void server_listing_write(const server_version *version, ly_buffer *out) {
    static const char *const routed[] = {"jev-latest", "jev-preview", "gpt-6-luna"};
    ly_buffer for_openai = {0};
    ly_buffer_puts(out, "{\"models\": [");
    ly_buffer_putc(&for_openai, '[');
    for (size_t i = 0; i < version->model_count; i++) {
        list_model(version, version->models[i].name, "A Laya decision model, run by layac.", out,
                   &for_openai);
    }
    for (size_t i = 0; i < LY_COUNT(routed); i++) {
        list_model(version, routed[i], "Another name for routing among the models above.", out, &for_openai);
    }
    ly_buffer_printf(out, "], \"object\": \"list\", \"data\": %s]}", ly_buffer_span(&for_openai).data);
    out->failed |= for_openai.failed;
    ly_buffer_free(&for_openai);
}
