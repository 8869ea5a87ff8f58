/* Expectations are checked against the questions first, and against the answers last. */
#include "cli/predict/gate.h"

#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "cli/flags/labels.h"

typedef struct expectation {
    ly_span id;
    const char *value;

    /* Set by cli_gate_check. */
    const ly_json_member *question;
    size_t level; /* Of a score; of a noul, 1 for yes. */
} expectation;

static layac_status take_expectation(void *settings, const char *const *values) {
    cli_gate *gate = settings;
    const char *equals = strchr(values[0], '=');
    if (!equals) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "--expect needs ID=VALUE, such as noul=yes, not \"%.60s\"",
                       values[0]);
    }
    const expectation added = {{values[0], (size_t)(equals - values[0])}, equals + 1};
    ly_buffer_append(&gate->expectations, &added, sizeof added);
    return ly_buffer_status(&gate->expectations);
}

static const cli_flag flags[] = {
    {"--expect", "ID=VALUE",
     "Exit with 0 if that is the answer, 1 if it is not, and 3 if the model abstained or was not stable. "
     "Repeat it "
     "for other questions, or for other values that will do",
     CLI_CALL, .take = take_expectation},
    {NULL},
};

static void release(void *settings) {
    ly_buffer_free(&((cli_gate *)settings)->expectations);
}

const cli_group cli_gate_group = {"Gate", flags, release};

static expectation *items_of(const cli_gate *gate, size_t *count) {
    *count = gate->expectations.bytes / sizeof(expectation);
    return (expectation *)(void *)gate->expectations.data;
}

/* ---- Checking ---- */

static bool find_truth(expectation *wanted) {
    static const char *const words[] = {"no", "yes", "false", "true"};
    for (size_t i = 0; i < LY_COUNT(words); i++) {
        if (strcasecmp(wanted->value, words[i]) == 0) {
            wanted->level = i % 2;
            return true;
        }
    }
    return false;
}

static bool find_option(const ly_json *criteria, expectation *wanted) {
    const bool is_list = ly_json_is(criteria, LY_JSON_LIST);
    for (wanted->level = 0; is_list && wanted->level < criteria->count; wanted->level++) {
        if (cli_label_reads_as(&criteria->items[wanted->level], wanted->value)) {
            return true;
        }
    }
    return ly_json_get(criteria, wanted->value) != NULL;
}

/* A level goes by its index too, unless levels are numerals themselves. */
static bool find_index(const ly_json *levels, expectation *wanted) {
    if (!ly_json_is(levels, LY_JSON_LIST) || levels->count == 0) {
        return false;
    }
    const ly_json *first = &levels->items[0];
    char *end = NULL;
    wanted->level = strtoul(wanted->value, &end, 10);
    return first->type == LY_JSON_STRING && strspn(first->text.data, "-0123456789") < first->text.bytes &&
           end > wanted->value && !*end && wanted->level < levels->count;
}

static layac_status check_one(const ly_json *questions, expectation *wanted) {
    const int id_bytes = (int)ly_min(wanted->id.bytes, 60);
    for (size_t i = 0; i < questions->count; i++) {
        wanted->question =
            ly_span_equal(questions->members[i].key, wanted->id) ? &questions->members[i] : wanted->question;
    }
    if (!wanted->question) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "--expect: no question has the id \"%.*s\"; the first one's is \"%.60s\"", id_bytes,
                       wanted->id.data, questions->members[0].key.data);
    }
    const ly_json *question = &wanted->question->value;
    const ly_json *type = ly_json_get(question, "type");
    const ly_json *criteria = ly_json_get(question, "criteria");
    const bool is_noul = ly_json_is_text(type, "noul");
    if (is_noul ? find_truth(wanted)
                : find_option(criteria, wanted) ||
                      (ly_json_is_text(type, "score") && find_index(criteria, wanted))) {
        return LAYAC_OK;
    }
    return ly_fail(LAYAC_ERROR_ARGUMENT, "--expect: the answer to %.*s is never \"%.60s\"; give %s", id_bytes,
                   wanted->id.data, wanted->value, is_noul ? "yes or no" : "one of its options");
}

layac_status cli_gate_check(cli_gate *gate, const ly_json *questions) {
    size_t count = 0;
    expectation *items = items_of(gate, &count);
    for (size_t i = 0; i < count; i++) {
        LY_TRY(check_one(questions, &items[i]));
    }
    return LAYAC_OK;
}

/* ---- Judging ---- */

static bool is_met(const expectation *wanted, const ly_json *answer) {
    const ly_json *choice = ly_json_get(answer, "choice");
    double yes = 0;
    if (choice) {
        return cli_label_reads_as(choice, wanted->value);
    }
    if (ly_json_to_double(ly_json_get(answer, "noul"), &yes)) {
        return wanted->level == (yes >= 0.5);
    }
    return ly_json_find_largest(ly_json_get(answer, "probabilities")) == wanted->level;
}

static bool is_unsure(const ly_json *answer) {
    const ly_json *held = ly_json_get(ly_json_get(answer, "stability"), "held");
    return ly_json_get(answer, "low_confidence") || (ly_json_is(held, LY_JSON_BOOL) && !held->boolean);
}

cli_exit cli_gate_judge(const cli_gate *gate, const ly_json *response) {
    size_t count = 0;
    const expectation *items = items_of(gate, &count);
    cli_exit verdict = CLI_EXIT_OK;
    for (size_t i = 0; i < count; i++) {
        const ly_json *answer = ly_json_get(ly_json_get(response, "answers"), items[i].question->key.data);
        bool is_any_met = false;
        for (size_t j = 0; j < count; j++) {
            is_any_met |= items[j].question == items[i].question && is_met(&items[j], answer);
        }
        if (is_unsure(answer)) {
            verdict = CLI_EXIT_ABSTAINED;
        } else if (!is_any_met) {
            return CLI_EXIT_NO;
        }
    }
    return verdict;
}
