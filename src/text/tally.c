/* One pass for the letters, and one for the words. */
#include "text/tally.h"

#include "unicode/character.h"

enum { WORD_BYTES_MAX = 32, ACRONYM_LETTERS_MAX = 3 };

static bool is_letter(uint32_t point) {
    return ly_character_of(point).kind == LY_KIND_LETTER;
}

/* Returns the bytes that it read. */
static size_t count_letters(ly_tally *tally, ly_span text, size_t most_characters) {
    unsigned run_script = LY_SCRIPT_LATIN;
    bool run_is_name = false;
    size_t at = 0;
    for (; at < text.bytes && tally->characters < most_characters; tally->characters++) {
        uint32_t point = ly_character_next(text, &at);
        ly_character character = ly_character_of(point);
        if (character.kind != LY_KIND_LETTER) {
            bool is_mark = character.word && character.kind == LY_KIND_OTHER && point != '_';
            tally->accents += point >= 0x300 && point < 0x370 && run_script == LY_SCRIPT_LATIN;
            run_script = is_mark ? run_script : LY_SCRIPT_LATIN;
            continue;
        }
        unsigned script = ly_script_of(point);
        tally->letters++;
        tally->letters_in[script]++;
        tally->accents += ly_letter_is_accented(point);
        if (script != run_script) {
            run_script = script;
            run_is_name = ly_letter_lower(point) != point;
        } else if (script != LY_SCRIPT_LATIN && !run_is_name) {
            tally->has_foreign_word = true;
        }
    }
    return at;
}

static void count_known_word(ly_tally *tally, const ly_word *word, bool is_acronym) {
    uint64_t bit = (uint64_t)1 << word->slot % 64;
    bool is_new = !(tally->seen[word->slot / 64] & bit);
    tally->seen[word->slot / 64] |= bit;
    tally->plain_words += is_new && word->plain;
    tally->ambiguous_words += is_new && word->ambiguous;
    tally->has_nordic_word |= word->nordic;
    for (unsigned language = 0; language < LY_LANGUAGES; language++) {
        if (word->languages >> language & 1) {
            /* LA and EST may be French, but cannot be what makes a text French. */
            bool is_telling = !word->nordic && (language == LY_LANGUAGE_ENGLISH || !is_acronym);
            ly_language_tally *counts = &tally->languages[language];
            counts->hits += is_new || !word->also_english;
            counts->distinct += is_new;
            counts->own += is_new && is_telling && word->languages == 1U << language;
        }
    }
}

/* Counts the run of letters at `*at`, and steps past it. */
static void count_word(ly_tally *tally, ly_span text, size_t *at) {
    char lower[WORD_BYTES_MAX + 4];
    size_t bytes = 0;
    size_t letters = 0;
    size_t capitals = 0;
    bool is_accented = false;
    for (size_t next = *at; next < text.bytes; *at = next, letters++) {
        uint32_t point = ly_character_next(text, &next);
        if (!is_letter(point)) {
            break;
        }
        uint32_t small = ly_letter_lower(point);
        capitals += small != point;
        is_accented |= ly_letter_is_accented(point);
        bytes += bytes < WORD_BYTES_MAX ? ly_utf8_encode(small, lower + bytes) : 0;
    }
    tally->words++;
    tally->accented_words += is_accented;
    const ly_word *word = ly_word_find((ly_span){lower, bytes});
    if (word) {
        count_known_word(tally, word, capitals == letters && letters <= ACRONYM_LETTERS_MAX);
    }
}

/* The end of the token at `at`: word characters and hyphens, and any dot or @ that has more of them after it.
 */
static size_t find_token_end(ly_span text, size_t at, bool *is_joined) {
    size_t end = at;
    for (bool after_joiner = false; at < text.bytes;) {
        uint32_t point = ly_character_next(text, &at);
        if (point == '-' || ly_character_of(point).word) {
            *is_joined |= after_joiner;
            after_joiner = false;
            end = at;
        } else if ((point == '.' || point == '@') && !after_joiner) {
            after_joiner = true;
        } else {
            break;
        }
    }
    return end;
}

static void count_words(ly_tally *tally, ly_span text) {
    for (size_t at = 0; at < text.bytes;) {
        bool is_joined = false;
        const ly_span token = {text.data, find_token_end(text, at, &is_joined)};
        if (token.bytes == at) {
            ly_character_next(text, &at);
        }
        while (at < token.bytes) {
            size_t next = at;
            if (is_letter(ly_character_next(token, &next)) && !is_joined) {
                count_word(tally, token, &at);
            } else {
                at = next;
            }
        }
    }
}

void ly_tally_add(ly_tally *tally, ly_span text, size_t most_characters) {
    text.bytes = count_letters(tally, text, most_characters);
    count_words(tally, text);
}
