/* From a response to an outcome. */
#include "cli/label/outcome.h"

#include "base/error.h"

static const ly_json *likeliest_level(const ly_json *answer) {
    const ly_json *probabilities = ly_json_get(answer, "probabilities");
    const size_t level = ly_json_find_largest(probabilities);
    return ly_json_find(ly_json_get(answer, "legend"), probabilities->members[level].key, level);
}

static const char *doubt_of(const ly_json *answer) {
    const ly_json *abstention = ly_json_get(answer, "abstention");
    const ly_json *held = ly_json_get(ly_json_get(answer, "stability"), "held");
    if (ly_json_is_text(abstention, "abstained")) {
        return "abstained";
    }
    if (ly_json_is(held, LY_JSON_BOOL) && !held->boolean) {
        return "unstable";
    }
    return !abstention && ly_json_get_double(answer, "answer_confidence") < CLI_UNSURE_BELOW ? "unsure"
                                                                                             : NULL;
}

/* `typed` is the answer as a schema has it, if there is a schema. */
static void put_answer(const cli_label *label, const ly_json_member *member, const ly_json *typed,
                       ly_buffer *out) {
    const ly_json *answer = &member->value;
    const ly_json *type = ly_json_get(answer, "type");
    ly_json_write_key(out, member->key);
    ly_buffer_putc(out, '{');
    if (ly_json_is_text(type, "noul")) {
        ly_json_put_bool(out, "answer", ly_json_get_double(answer, "noul") >= 0.5);
        ly_json_put_double(out, "score", ly_json_get_double(answer, "noul"));
    } else if (ly_json_is_text(type, "score")) {
        ly_json_put_value(out, "answer", ly_json_is_unset(typed) ? likeliest_level(answer) : typed);
        ly_json_put_double(out, "score", ly_json_get_double(answer, "score"));
    } else {
        ly_json_put_value(out, "answer", ly_json_is_unset(typed) ? ly_json_get(answer, "choice") : typed);
        if (label->rank_label.data && ly_span_equal(member->key, label->rank_id)) {
            ly_json_put_double(
                out, "score",
                ly_json_get_double(ly_json_get(answer, "probabilities"), label->rank_label.data));
        }
    }
    ly_json_put_double(out, "confidence", ly_json_get_double(answer, "answer_confidence"));
    if (ly_json_is_text(ly_json_get(answer, "source"), "fallback")) {
        ly_json_put_string(out, "source", "fallback");
    } else {
        ly_json_copy_member(out, answer, "fallback_error");
    }
    const char *doubt = doubt_of(answer);
    if (doubt) {
        ly_json_put_string(out, "doubt", doubt);
    }
    if (ly_json_get(answer, "unfamiliar")) {
        ly_json_put_bool(out, "unfamiliar", true);
    }
    ly_buffer_putc(out, '}');
}

void cli_outcome_write(const cli_label *label, const ly_json *result, ly_buffer *out) {
    const ly_json *answers = ly_json_get(result, "answers");
    const ly_json *usage = ly_json_get(result, "usage");
    const ly_json *model = ly_json_get(ly_json_get(result, "routing"), "model");
    ly_buffer_puts(out, "{\"answers\": {");
    for (size_t i = 0; ly_json_is(answers, LY_JSON_OBJECT) && i < answers->count; i++) {
        const ly_json_member *answer = &answers->members[i];
        put_answer(label, answer, ly_json_get(ly_json_get(result, "values"), answer->key.data), out);
    }
    ly_buffer_putc(out, '}');
    if (ly_json_get_double(usage, "windows") > 1) {
        ly_json_put_bool(out, "scanned", true);
    }
    if (ly_json_get(result, "shortlist") || ly_json_get(result, "tournament")) {
        ly_json_put_bool(out, "narrowed", true);
    }
    const ly_json *removed = ly_json_get(ly_json_get(result, "cleaning"), "removed");
    if (ly_json_is(removed, LY_JSON_LIST) && removed->count > 0) {
        ly_json_put_bool(out, "cleaned", true);
    }
    if (ly_json_get_double(usage, "state_tokens_dropped") > 0) {
        ly_json_put_value(out, "dropped", ly_json_get(usage, "state_tokens_dropped"));
    }
    if (ly_json_is(model, LY_JSON_STRING)) {
        ly_json_put_value(out, "model", model);
    }
    ly_buffer_putc(out, '}');
}

void cli_outcome_write_failure(ly_buffer *out) {
    ly_buffer_putc(out, '{');
    ly_json_put_bytes(out, "error", ly_span_of(layac_error_message()));
    ly_buffer_putc(out, '}');
}

layac_status cli_outcome_cell(ly_arena *arena, const ly_json *value, layac_table_cell *cell) {
    const bool is_unset = ly_json_is_unset(value);
    const ly_span text = is_unset ? ly_span_of("") : ly_json_as_text(arena, value);
    *cell = (layac_table_cell){text.data, text.bytes, !is_unset && value->type != LY_JSON_STRING};
    return cell->text ? LAYAC_OK : ly_fail_memory();
}
