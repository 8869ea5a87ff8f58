/* From tallies to a verdict: first on the state as a whole, then on each of its lines. */
#include "text/language.h"

#include "text/tally.h"
#include "unicode/character.h"

enum {
    CHARACTERS_READ = 4000, /* Of the whole, and of any one line. */
    DEPTH_READ = 6,
    WORDS_MIN = 4,           /* Fewer name no language. */
    FOREIGN_LETTERS_MIN = 10 /* A sentence's worth of another script. */
};

/* Accents per character. Up to the second, one loanword may be the cause. */
#define FOREIGN_ACCENT_RATE 0.02
#define LOANWORD_ACCENT_RATE 0.06

/* ---- One passage ---- */

/* Latin loses to a fair share of another script: a product code outnumbers the Chinese request around it. */
static unsigned leading_script(const ly_tally *tally) {
    unsigned rival = LY_SCRIPT_LATIN + 1;
    for (unsigned script = rival; script < LY_SCRIPTS; script++) {
        rival = tally->letters_in[script] > tally->letters_in[rival] ? script : rival;
    }
    size_t foreign = tally->letters - tally->letters_in[LY_SCRIPT_LATIN];
    bool has_share =
        5 * foreign >= tally->letters || (10 * foreign >= tally->letters && foreign >= FOREIGN_LETTERS_MIN);
    bool leads = tally->letters_in[rival] >= tally->letters_in[LY_SCRIPT_LATIN];
    return leads || (has_share && tally->has_foreign_word) ? rival : LY_SCRIPT_LATIN;
}

/* LY_LANGUAGES if the words do not say. */
static unsigned leading_language(const ly_tally *tally, double accent_rate) {
    if (tally->words < WORDS_MIN) {
        return LY_LANGUAGES;
    }
    unsigned rival = LY_LANGUAGES;
    size_t rival_hits = 0;
    for (unsigned language = LY_LANGUAGE_ENGLISH + 1; language < LY_LANGUAGES; language++) {
        if (tally->languages[language].own > 0 && tally->languages[language].hits > rival_hits) {
            rival = language;
            rival_hits = tally->languages[language].hits;
        }
    }
    const ly_language_tally *english = &tally->languages[LY_LANGUAGE_ENGLISH];
    bool is_accented = accent_rate >= FOREIGN_ACCENT_RATE;
    if (rival_hits >= ly_max(2, english->hits + (is_accented ? 0 : 2))) {
        return rival;
    }
    bool is_loanword = accent_rate < LOANWORD_ACCENT_RATE && english->own >= 2 && tally->accented_words <= 1;
    return english->hits > 0 && (!is_accented || is_loanword) ? LY_LANGUAGE_ENGLISH : LY_LANGUAGES;
}

/* "Help me cancel" has none of the listed words, or too few of any kind. Two everyday ones settle it, if
 * nothing points elsewhere. Upstream leaves such a text undecided. */
static bool is_terse_english(const ly_tally *tally) {
    for (unsigned language = LY_LANGUAGE_ENGLISH + 1; language < LY_LANGUAGES; language++) {
        if (tally->languages[language].own > 0) {
            return false;
        }
    }
    const size_t telling = tally->plain_words + tally->languages[LY_LANGUAGE_ENGLISH].own;
    return tally->accents == 0 && telling > 0 && telling + tally->ambiguous_words >= 2;
}

/* Returns the language, or LY_LANGUAGES. */
static unsigned judge(const ly_tally *tally, ly_detection *detection) {
    *detection = (ly_detection){.letters = tally->letters, .script = leading_script(tally)};
    memcpy(detection->letters_in, tally->letters_in, sizeof detection->letters_in);
    if (tally->letters == 0 || detection->script != LY_SCRIPT_LATIN) {
        detection->is_foreign = tally->letters > 0;
        return LY_LANGUAGES;
    }
    detection->accent_rate = (double)tally->accents / (double)tally->characters;
    unsigned language = leading_language(tally, detection->accent_rate);
    language = language == LY_LANGUAGES && is_terse_english(tally) ? LY_LANGUAGE_ENGLISH : language;
    if (language < LY_LANGUAGES) {
        detection->language = ly_language_code(language);
        detection->is_foreign = language != LY_LANGUAGE_ENGLISH;
    } else {
        detection->is_foreign = detection->accent_rate >= FOREIGN_ACCENT_RATE ||
                                (tally->has_nordic_word && tally->languages[LY_LANGUAGE_ENGLISH].own == 0);
    }
    return language;
}

/* ---- A state ---- */

/* Calls `visit` on each string until it returns false. */
static bool visit_strings(const ly_json *value, size_t depth, bool (*visit)(void *user, ly_span text),
                          void *user) {
    if (value->type == LY_JSON_STRING) {
        return visit(user, value->text);
    }
    bool is_list = value->type == LY_JSON_LIST;
    for (size_t i = 0; (is_list || value->type == LY_JSON_OBJECT) && depth < DEPTH_READ && i < value->count;
         i++) {
        if (!visit_strings(is_list ? &value->items[i] : &value->members[i].value, depth + 1, visit, user)) {
            return false;
        }
    }
    return true;
}

static bool add_to_whole(void *user, ly_span text) {
    ly_tally *tally = user;
    tally->characters += tally->characters > 0; /* As if a space joined them. */
    ly_tally_add(tally, text, CHARACTERS_READ);
    return tally->characters < CHARACTERS_READ;
}

/* Read as words, code is foreign: `os` is Portuguese, and `el` Spanish. */
static bool looks_like_code(ly_span line) {
    for (size_t i = 0; i < line.bytes; i++) {
        bool is_call = line.data[i] == '(' && i > 0 && line.data[i - 1] > 0 &&
                       ly_character_of((unsigned char)line.data[i - 1]).word;
        if (is_call || (line.data[i] != '\0' && strchr("=;{}[]", line.data[i]))) {
            return true;
        }
    }
    return false;
}

typedef struct line_search {
    ly_detection *detection;
    bool has_fields; /* The state is an object or a list. All of it is read, and the signs are more. */
    size_t characters;
} line_search;

static bool overturns(line_search *search, ly_span line) {
    ly_tally tally = {0};
    ly_tally_add(&tally, line, CHARACTERS_READ);
    search->characters += tally.characters;
    ly_detection own;
    unsigned language = judge(&tally, &own);
    if (!own.is_foreign || looks_like_code(line)) {
        return false;
    }
    bool is_named = language < LY_LANGUAGES && tally.languages[language].distinct >= 2;
    bool is_foreign_field = own.script == LY_SCRIPT_LATIN
                                ? own.accent_rate >= FOREIGN_ACCENT_RATE && tally.words >= WORDS_MIN
                                : tally.has_foreign_word && tally.letters >= FOREIGN_LETTERS_MIN;
    if (!is_named && !(search->has_fields && is_foreign_field)) {
        return false;
    }
    search->detection->language = own.language;
    search->detection->is_foreign = true;
    search->detection->segment = line;
    return true;
}

static bool search_lines(void *user, ly_span text) {
    line_search *search = user;
    ly_span line;
    while ((search->has_fields || search->characters < CHARACTERS_READ) && ly_span_next_line(&text, &line)) {
        if (line.bytes >= 2 * WORDS_MIN - 1 && overturns(search, line)) {
            return false;
        }
    }
    return true;
}

void ly_language_detect(const ly_json *state, ly_detection *detection) {
    ly_tally whole = {0};
    visit_strings(state, 0, add_to_whole, &whole);
    judge(&whole, detection);
    line_search search = {detection, state->type != LY_JSON_STRING, 0};
    if (!detection->is_foreign && (search.has_fields || memchr(state->text.data, '\n', state->text.bytes))) {
        visit_strings(state, 0, search_lines, &search);
    }
}

/* ---- Writing ---- */

/* Its first characters, without the spaces around them. */
static ly_span shown_segment(ly_span line) {
    size_t start = 0;
    size_t end = 0;
    for (size_t at = 0, count = 0; at < line.bytes && count < CHARACTERS_READ; count++) {
        if (ly_character_of(ly_character_next(line, &at)).kind != LY_KIND_SPACE) {
            end = at;
        } else if (end == 0) {
            start = at;
        }
    }
    return end > 0 ? (ly_span){line.data + start, end - start} : (ly_span){0};
}

ly_json ly_language_describe(ly_builder *out, const ly_detection *detection) {
    const double letters = (double)ly_max(detection->letters, 1);
    const size_t whole = ly_build_begin(out);
    ly_build_put(out, "script",
                 ly_json_of_string(detection->letters > 0 ? ly_script_name(detection->script) : "unknown"));
    const size_t profile = ly_build_begin(out);
    for (unsigned script = 0; script < LY_SCRIPTS; script++) {
        if (detection->letters_in[script] > 0) {
            ly_build_put(out, ly_script_name(script),
                         ly_json_of_double((double)detection->letters_in[script] / letters));
        }
    }
    ly_build_put(out, "script_profile", ly_build_object(out, profile));
    ly_build_put(out, "language", ly_json_of_string(detection->language));
    ly_build_put(out, "is_english", ly_json_of_bool(!detection->is_foreign));
    ly_build_put(out, "language_undecided", ly_json_of_bool(!detection->language));
    ly_build_put(out, "diacritic_rate", ly_json_of_double(ly_json_round(detection->accent_rate, 4)));
    const double foreign = (double)(detection->letters - detection->letters_in[LY_SCRIPT_LATIN]);
    ly_build_put(out, "non_latin_fraction", ly_json_of_double(ly_json_round(foreign / letters, 4)));
    const ly_span segment = shown_segment(detection->segment);
    ly_build_put(out, "mixed_segment",
                 segment.bytes > 0 ? ly_build_text(out, segment) : ly_json_of_string(NULL));
    return ly_build_object(out, whole);
}

void ly_language_read_code(ly_span code, char *language, size_t language_bytes) {
    size_t bytes = 0;
    for (size_t i = 0; i < code.bytes && bytes + 1 < language_bytes && !strchr("._-", code.data[i]); i++) {
        if (!strchr(" \t\r\n", code.data[i])) {
            language[bytes++] = ly_ascii_lower(code.data[i]);
        }
    }
    language[bytes] = '\0';
    const ly_span read = {language, bytes};
    if (ly_span_is_among(read, (const char *const[]){"c", "posix", "und", "zxx", "mul", "auto", NULL})) {
        language[0] = '\0';
    } else if (ly_span_is_among(read, (const char *const[]){"eng", "english", NULL})) {
        language[strlen("en")] = '\0';
    }
}
