/* Reading examples, and noticing what is odd about their labels. */
#include "teach/examples.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "decision/limits.h"
#include "eval/gold.h"
#include "eval/names.h"
#include "strategy/expansion.h"
#include "strategy/gist.h"
#include "strategy/routing/router.h"
#include "taught/taught.h"
#include "unicode/character.h"

#define refuse(...) ly_fail(LAYAC_ERROR_REQUEST, __VA_ARGS__)

enum { LANGUAGE_SAMPLES = 1000, FOREIGN_PERCENT_MOST = 20, MISSING_NAMED_MAX = 5 };

typedef struct reader {
    ly_examples *out;
    ly_expansion expansion;
    ly_names ids;       /* Of the gold answers. */
    ly_names spellings; /* The scope is 2 * course for a gold answer, and one more for an option. */
    ly_buffer text;
    uint64_t *hashes; /* Of each state. */
} reader;

ly_phrase ly_examples_source(const ly_examples *examples, size_t state) {
    const ly_json *source = ly_json_get(&examples->list->items[state], "source");
    ly_phrase phrase;
    if (ly_json_is(source, LY_JSON_STRING)) {
        snprintf(phrase.text, sizeof phrase.text, "%s", source->text.data);
        phrase.text[ly_utf8_valid_prefix(phrase.text, strlen(phrase.text))] = '\0';
    } else {
        snprintf(phrase.text, sizeof phrase.text, "examples[%zu]", state);
    }
    return phrase;
}

static const ly_json *expected_of(const ly_examples *examples, size_t state) {
    return ly_json_get(&examples->list->items[state], "expected");
}

/* ---- States ---- */

static layac_status read_example(reader *in, size_t index, ly_json *state) {
    const ly_json *example = &in->out->list->items[index];
    const ly_json *expected = ly_json_get(example, "expected");
    if (ly_json_is_unset(ly_json_get(example, "state")) || !ly_json_is(expected, LY_JSON_OBJECT)) {
        return refuse("%s: needs a \"state\", and an object \"expected\" of question id to gold answer",
                      ly_examples_source(in->out, index).text);
    }
    *state = *ly_json_get(example, "state");
    for (size_t i = 0; i < expected->count; i++) {
        size_t number = 0;
        LY_TRY(ly_names_number(&in->ids, 0, expected->members[i].key, &number));
        if (number == LY_LESSONS_MOST) {
            return refuse("examples: answer more than %d questions; teach them in several files",
                          LY_LESSONS_MOST);
        }
    }
    return LAYAC_OK;
}

static layac_status read_states(reader *in) {
    ly_examples *out = in->out;
    const ly_json *list = out->list = ly_json_get(in->expansion.root, "examples");
    if (!ly_json_is(list, LY_JSON_LIST) || list->count == 0 || list->count > LY_STATES_MOST) {
        return refuse("examples: give a list of 1 to %d objects with \"state\" and \"expected\"",
                      LY_STATES_MOST);
    }
    ly_json *states = ly_arena_alloc(&out->arena, list->count, sizeof *states);
    in->hashes = ly_arena_alloc(&out->arena, list->count, sizeof *in->hashes);
    if (!states || !in->hashes) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < list->count; i++) {
        LY_TRY(read_example(in, i, &states[i]));
    }
    out->states = states;
    LY_TRY(ly_expansion_prepare_states(&out->arena, &in->expansion, &out->states, list->count));
    out->clean_mail = in->expansion.mails != NULL;
    out->state_key = ly_state_key_of(out->states);
    for (size_t i = 0; i < list->count; i++) {
        out->state_key = strcmp(out->state_key, ly_state_key_of(&out->states[i])) == 0 ? out->state_key : "";
        ly_buffer_truncate(&in->text, 0);
        ly_gist_write_text(&in->text, &out->states[i]);
        in->hashes[i] = ly_hash(ly_buffer_span(&in->text).data, in->text.bytes, 0);
    }
    return ly_buffer_status(&in->text);
}

static layac_status find_language(reader *in, const char *lang) {
    ly_examples *out = in->out;
    ly_router router = {0};
    LY_TRY(ly_router_read_language(in->expansion.root, lang, &router));
    const size_t samples = ly_min(out->list->count, LANGUAGE_SAMPLES);
    size_t foreign = 0;
    for (size_t i = 0; !router.language.text[0] && i < samples; i++) {
        ly_detection detection;
        ly_language_detect(&out->states[i * out->list->count / samples], &detection);
        foreign += detection.is_foreign;
    }
    out->english = router.language.text[0] ? strcmp(router.language.text, "en") == 0
                                           : 100 * foreign <= FOREIGN_PERCENT_MOST * samples;
    return LAYAC_OK;
}

/* ---- Questions ---- */

static layac_status infer_questions(reader *in, ly_span id) {
    ly_examples *out = in->out;
    ly_json *values = ly_arena_alloc(&out->arena, out->list->count, sizeof *values);
    if (!values) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < out->list->count; i++) {
        const ly_json *gold = ly_json_find(expected_of(out, i), id, 0);
        values[i] = gold ? *gold : (ly_json){.type = LY_JSON_NULL};
    }
    return ly_gold_write_questions(id, values, out->list->count, &in->text);
}

static bool has_examples(const reader *in, const ly_json_member *question) {
    const ly_json alone = {.type = LY_JSON_OBJECT, .count = 1, .members = question};
    bool found = false;
    for (size_t i = 0; i < in->ids.count; i++) {
        found |= ly_gold_answers(in->ids.all[i].text, &alone);
    }
    return found;
}

/* Those that were given and have examples, then those that are made from their answers. */
static layac_status settle_questions(reader *in) {
    ly_examples *out = in->out;
    const ly_json *given = ly_json_get(in->expansion.root, "questions");
    given = ly_json_is_unset(given) ? &(const ly_json){.type = LY_JSON_OBJECT} : given;
    if (given->type != LY_JSON_OBJECT) {
        return refuse("questions: is %s; give an object of id to question", ly_json_type_name(given));
    }
    ly_buffer_truncate(&in->text, 0);
    ly_buffer_putc(&in->text, '{');
    for (size_t i = 0; i < given->count; i++) {
        if (has_examples(in, &given->members[i])) {
            ly_json_write_key(&in->text, given->members[i].key);
            ly_json_write(&in->text, &given->members[i].value);
        } else {
            ly_warn(&out->notes, "%s: has no examples, so it was left out",
                    ly_question_path(given->members[i].key).text);
        }
    }
    for (size_t i = 0; i < in->ids.count; i++) {
        if (!ly_gold_answers(in->ids.all[i].text, given)) {
            LY_TRY(infer_questions(in, in->ids.all[i].text));
        }
    }
    ly_buffer_putc(&in->text, '}');
    LY_TRY(ly_buffer_status(&in->text));
    LY_TRY(ly_json_parse(&out->arena, ly_buffer_span(&in->text), &out->questions));
    if (out->questions->count > LY_LESSONS_MOST) {
        return refuse("examples: answer more than %d questions or tags; teach them in several files",
                      LY_LESSONS_MOST);
    }
    for (size_t i = 0; i < out->list->count; i++) {
        if (ly_gold_check_tags(given, expected_of(out, i)) != LAYAC_OK) {
            return ly_fail_within(LAYAC_ERROR_REQUEST, "%s", ly_examples_source(out, i).text);
        }
    }
    return in->ids.count > 0 ? LAYAC_OK : refuse("examples: none has a gold answer");
}

/* ---- Spelling ---- */

/* The code points, without spacing or capitals. */
static void squeeze(ly_span text, ly_buffer *out) {
    ly_buffer_truncate(out, 0);
    for (size_t at = 0; at < text.bytes;) {
        const uint32_t point = ly_letter_lower(ly_character_next(text, &at));
        const bool is_joint = point == '_' || (point == '-' && at > 1 && at < text.bytes);
        if (point > ' ' && point != 0xA0 && !is_joint) {
            ly_buffer_append(out, &point, sizeof point);
        }
    }
}

static layac_status note_alike_options(reader *in, size_t index, const ly_question *question) {
    const size_t first = in->spellings.count;
    size_t *option_of = ly_arena_alloc(&in->out->arena, question->option_count, sizeof *option_of);
    if (!option_of) {
        return ly_fail_memory();
    }
    for (size_t option = 0; option < question->option_count; option++) {
        const size_t known = in->spellings.count;
        size_t number = 0;
        squeeze(ly_option_name(question, option), &in->text);
        LY_TRY(ly_names_number(&in->spellings, 2 * index + 1, ly_buffer_span(&in->text), &number));
        if (number == known) {
            option_of[number - first] = option;
        } else {
            ly_warn(&in->out->notes,
                    "%s: %s and %s differ only in case or spacing, and count as two labels; if they are one, "
                    "spell them alike",
                    ly_question_path(question->id).text,
                    ly_quote(ly_option_name(question, option_of[number - first])).text,
                    ly_quote(ly_option_name(question, option)).text);
        }
    }
    return LAYAC_OK;
}

static layac_status note_spelling(reader *in, size_t index, size_t state, ly_span spelling, size_t option) {
    const ly_question *question = in->out->courses[index].question;
    const size_t known = in->spellings.count;
    size_t number = 0;
    LY_TRY(ly_names_number(&in->spellings, 2 * index, spelling, &number));
    if (number == known) {
        ly_warn(&in->out->notes,
                "%s: %s differs from %s only in case or spacing, and was read as that (first at %s)",
                ly_question_path(question->id).text, ly_quote(spelling).text,
                ly_quote(ly_option_name(question, option)).text, ly_examples_source(in->out, state).text);
    }
    return LAYAC_OK;
}

/* ---- Courses ---- */

static int by_hash(const void *left, const void *right) {
    const ly_example *a = left;
    const ly_example *b = right;
    if (a->hash != b->hash) {
        return a->hash < b->hash ? -1 : 1;
    }
    if (a->gold != b->gold) {
        return a->gold < b->gold ? -1 : 1;
    }
    return a->state < b->state ? -1 : 1;
}

static void drop_repeats(ly_examples *out, ly_course *course) {
    size_t kept = 0;
    for (const ly_example *each = course->examples; each < course->examples + course->count; each++) {
        const ly_example *last =
            kept > 0 && course->examples[kept - 1].hash == each->hash ? &course->examples[kept - 1] : NULL;
        if (!last || last->gold != each->gold) {
            course->counts[each->gold]++;
            course->examples[kept++] = *each;
        }
    }
    if (kept < course->count) {
        ly_warn(&out->notes, "%s: %zu of the examples repeat another's text and answer, and were left out",
                ly_question_path(course->question->id).text, course->count - kept);
    }
    course->count = kept;
}

/* Each option deals its examples round the folds, from where the option before it stopped. */
static layac_status deal(ly_examples *out, ly_course *course) {
    enum { CONFLICTS_NAMED_MOST = 10 };
    const ly_question *question = course->question;
    size_t *next = ly_arena_alloc(&out->arena, question->option_count, sizeof *next);
    if (!next) {
        return ly_fail_memory();
    }
    for (size_t option = 1; option < question->option_count; option++) {
        next[option] = next[option - 1] + course->counts[option - 1];
    }
    size_t conflicts = 0;
    for (ly_example *each = course->examples; each < course->examples + course->count; each++) {
        const bool is_twin = each > course->examples && each[-1].hash == each->hash;
        each->fold = is_twin ? each[-1].fold : next[each->gold]++ % LY_FOLDS;
        if (is_twin && conflicts++ < CONFLICTS_NAMED_MOST) {
            ly_warn(&out->notes, "%s: the same text is %s at %s and %s at %s",
                    ly_question_path(question->id).text,
                    ly_quote(ly_option_name(question, each[-1].gold)).text,
                    ly_examples_source(out, each[-1].state).text,
                    ly_quote(ly_option_name(question, each->gold)).text,
                    ly_examples_source(out, each->state).text);
        }
    }
    if (conflicts > CONFLICTS_NAMED_MOST) {
        ly_warn(&out->notes, "%s: %zu more texts have two answers", ly_question_path(question->id).text,
                conflicts - CONFLICTS_NAMED_MOST);
    }
    return LAYAC_OK;
}

static layac_status read_course(reader *in, size_t index) {
    ly_examples *out = in->out;
    ly_course *course = &out->courses[index];
    ly_question *question = ly_arena_alloc(&out->arena, 1, sizeof *question);
    LY_TRY(question ? ly_question_read(&out->arena, &out->questions->members[index], &out->notes, question)
                    : ly_fail_memory());
    *course = (ly_course){question, ly_arena_alloc(&out->arena, out->list->count, sizeof *course->examples),
                          0, ly_arena_alloc(&out->arena, question->option_count, sizeof *course->counts)};
    if (!course->examples || !course->counts) {
        return ly_fail_memory();
    }
    LY_TRY(note_alike_options(in, index, question));
    size_t missing = 0;
    for (size_t state = 0; state < out->list->count; state++) {
        const ly_json *value = ly_json_find(expected_of(out, state), question->id, 0);
        ly_gold gold;
        const layac_status status = ly_gold_read(question, expected_of(out, state), &gold);
        if (status != LAYAC_OK) {
            return ly_fail_within(status, "%s", ly_examples_source(out, state).text);
        }
        if (!gold.missing) {
            LY_TRY(gold.loose && ly_json_is(value, LY_JSON_STRING)
                       ? note_spelling(in, index, state, value->text, gold.option)
                       : LAYAC_OK);
            course->examples[course->count++] = (ly_example){in->hashes[state], state, gold.option};
        } else if (!ly_json_is_unset(value) && missing++ < MISSING_NAMED_MAX) {
            ly_warn(&out->notes, "%s: %s is set aside: it has no gold answer, only %s",
                    ly_question_path(question->id).text, ly_examples_source(out, state).text,
                    ly_describe(value).text);
        }
    }
    if (missing > MISSING_NAMED_MAX) {
        ly_warn(&out->notes, "%s: %zu examples have no gold answer in all",
                ly_question_path(question->id).text, missing);
    }
    qsort(course->examples, course->count, sizeof *course->examples, by_hash);
    drop_repeats(out, course);
    return deal(out, course);
}

static layac_status read_all(reader *in, ly_span text, const char *lang) {
    ly_examples *out = in->out;
    LY_TRY(ly_expansion_read(&out->arena, text, &out->notes, &in->expansion));
    LY_TRY(read_states(in));
    LY_TRY(find_language(in, lang));
    LY_TRY(settle_questions(in));
    out->courses = ly_arena_alloc(&out->arena, out->questions->count, sizeof *out->courses);
    for (size_t i = 0; i < out->questions->count; i++) {
        LY_TRY(out->courses ? read_course(in, i) : ly_fail_memory());
    }
    return ly_buffer_status(&in->text);
}

layac_status ly_examples_read(ly_examples *examples, ly_span text, const char *lang) {
    reader in = {examples};
    const layac_status status = read_all(&in, text, lang);
    ly_names_free(&in.ids);
    ly_names_free(&in.spellings);
    ly_buffer_free(&in.text);
    return status;
}

void ly_examples_free(ly_examples *examples) {
    ly_warnings_free(&examples->notes);
    ly_arena_free(&examples->arena);
}
