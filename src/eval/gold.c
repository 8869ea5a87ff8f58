/* Matching a gold answer to an option, and making options of gold answers. */
#include "eval/gold.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"

enum { SHOWN_OPTIONS = 8, INFERRED_OPTIONS_MOST = 4096 };

static int fold(char byte) {
    return (unsigned char)ly_ascii_lower(byte);
}

static int compare_loosely(ly_span a, ly_span b) {
    a = ly_span_trim(a);
    b = ly_span_trim(b);
    for (size_t i = 0; i < ly_min(a.bytes, b.bytes); i++) {
        if (fold(a.data[i]) != fold(b.data[i])) {
            return fold(a.data[i]) - fold(b.data[i]);
        }
    }
    return (a.bytes > b.bytes) - (a.bytes < b.bytes);
}

/* ---- Matching ---- */

/* The same text; else the only option that is loosely the same, or the same small number, as 1.0 is 1. */
static bool find_named(const ly_question *question, ly_span text, ly_gold *gold) {
    for (size_t i = 0; i < question->option_count; i++) {
        if (ly_span_equal(ly_option_name(question, i), text)) {
            gold->option = i;
            return true;
        }
    }
    double number = ly_json_number_in(text);
    size_t found = 0;
    for (size_t i = 0; i < question->option_count; i++) {
        bool loose = compare_loosely(ly_option_name(question, i), text) == 0;
        if (loose || (fabs(number) < 1e15 && number == ly_json_number_in(ly_option_name(question, i)))) {
            *gold = (ly_gold){.option = i, .loose = loose};
            found++;
        }
    }
    return found == 1;
}

static bool read_outcome(ly_span text, ly_gold *gold) {
    static const char *const words[] = {"false", "true", "no", "yes", "n", "y", "0", "1", "0.0", "1.0"};
    for (size_t i = 0; i < LY_COUNT(words); i++) {
        if (compare_loosely(text, ly_span_of(words[i])) == 0) {
            gold->option = i % 2;
            return true;
        }
    }
    return false;
}

/* Among the levels 1, 2 and 3, the text "0" is a mistake, and not the first of them. */
static bool has_number_as_level(const ly_question *question) {
    for (size_t i = 0; i < question->option_count; i++) {
        if (!isnan(ly_json_number_in(ly_option_name(question, i)))) {
            return true;
        }
    }
    return false;
}

static bool read_level(const ly_question *question, bool is_string, ly_span text, ly_gold *gold) {
    if (is_string && find_named(question, text, gold)) {
        gold->level = (double)gold->option;
        return true;
    }
    if (is_string && has_number_as_level(question)) {
        return false;
    }
    double level = ly_json_number_in(text);
    bool inside = level >= 0 && level <= (double)(question->option_count - 1);
    *gold = (ly_gold){.option = inside ? (size_t)lround(level) : 0, .level = level};
    return inside;
}

static layac_status refuse(const ly_question *question, bool is_string, ly_span text) {
    bool by_index = question->type == LY_SCORE && !(is_string && has_number_as_level(question));
    ly_buffer options = {0};
    for (size_t i = 0; question->type != LY_NOUL && i < ly_min(question->option_count, SHOWN_OPTIONS); i++) {
        ly_buffer_printf(&options, "%s%s", i > 0 ? ", " : "", ly_quote(ly_option_name(question, i)).text);
    }
    if (question->option_count > SHOWN_OPTIONS) {
        ly_buffer_printf(&options, " and %zu more", question->option_count - SHOWN_OPTIONS);
    }
    ly_buffer_puts(&options, question->type == LY_NOUL ? "true, false, yes, no, 1 or 0"
                             : by_index                ? ", which are numbered from 0"
                                                       : "");
    (void)ly_fail(LAYAC_ERROR_REQUEST, "the gold answer %s is none of the options of %s: %s",
                  ly_quote(text).text, ly_quote(question->id).text, ly_buffer_span(&options).data);
    ly_buffer_free(&options);
    return LAYAC_ERROR_REQUEST;
}

layac_status ly_gold_read(const ly_question *question, const ly_json *value, ly_gold *gold) {
    *gold = (ly_gold){0};
    ly_buffer written = {0};
    ly_write_text(&written, value);
    ly_span text = ly_buffer_span(&written);
    bool is_string = value->type == LY_JSON_STRING;
    bool found = question->type == LY_NOUL    ? read_outcome(text, gold)
                 : question->type == LY_SCORE ? read_level(question, is_string, text, gold)
                                              : find_named(question, text, gold);
    layac_status status = written.failed ? ly_fail_memory()
                          : found        ? LAYAC_OK
                                         : refuse(question, is_string, text);
    ly_buffer_free(&written);
    return status;
}

/* ---- Making a question ---- */

static int by_text(const void *left, const void *right) {
    const ly_span *a = left;
    const ly_span *b = right;
    int order = compare_loosely(*a, *b);
    return order != 0 ? order : memcmp(b->data, a->data, a->bytes);
}

/* Of each run of values that are loosely the same, writes the commonest spelling. Returns their number. */
static size_t write_options(const ly_span *sorted, size_t count, ly_buffer *out) {
    size_t options = 0;
    for (size_t start = 0, end = 0; start < count; start = end, options++) {
        size_t best = start;
        for (size_t most = 0, run = 0; end < count && compare_loosely(sorted[start], sorted[end]) == 0;
             end++) {
            run = end > start && ly_span_equal(sorted[end], sorted[end - 1]) ? run + 1 : 1;
            best = run > most ? end : best;
            most = ly_max(most, run);
        }
        ly_json_write_comma(out);
        ly_json_write_string(out, sorted[best]);
    }
    return options;
}

static void write_instructions(const char *name, ly_buffer *out) {
    size_t bytes = strlen(name);
    bool is_word =
        bytes > 1 && strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_ ") == bytes;
    ly_buffer_puts(out, "\"Which ");
    for (const char *at = is_word ? name : "option"; *at; at++) {
        ly_buffer_putc(out, (char)(*at == '_' ? ' ' : ly_ascii_lower(*at)));
    }
    ly_buffer_puts(out, " fits best?\"");
}

layac_status ly_gold_write_question(const char *name, const char *const *values, size_t count,
                                    ly_buffer *out) {
    ly_span *sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted) {
        return ly_fail_memory();
    }
    size_t kept = 0;
    bool valid = true;
    for (size_t i = 0; i < count; i++) {
        sorted[kept] = ly_span_trim(ly_span_of(values[i]));
        valid &= ly_utf8_valid_prefix(sorted[kept].data, sorted[kept].bytes) == sorted[kept].bytes;
        kept += sorted[kept].bytes > 0;
    }
    qsort(sorted, kept, sizeof *sorted, by_text);
    ly_buffer_puts(out, "{\"type\": \"choice\", \"instructions\": ");
    write_instructions(name, out);
    ly_buffer_puts(out, ", \"criteria\": [");
    size_t options = write_options(sorted, kept, out);
    ly_buffer_puts(out, "]}");
    free(sorted);
    if (!valid) {
        return ly_fail(LAYAC_ERROR_REQUEST, "a value of %s is not UTF-8", ly_quote(ly_span_of(name)).text);
    }
    if (options < 2 || options > INFERRED_OPTIONS_MOST) {
        return ly_fail(
            LAYAC_ERROR_REQUEST,
            "%s holds %zu distinct value%s, and a question made from it needs 2 to %d; check that it is the "
            "gold column, or give the question and its options",
            ly_quote(ly_span_of(name)).text, options, options == 1 ? "" : "s", INFERRED_OPTIONS_MOST);
    }
    return LAYAC_OK;
}
