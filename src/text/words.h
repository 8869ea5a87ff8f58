/* The common small words of some languages that are written in Latin letters. */
#ifndef LY_TEXT_WORDS_H
#define LY_TEXT_WORDS_H

#include <stdint.h>

#include "base/span.h"

enum { LY_LANGUAGE_ENGLISH = 0, LY_LANGUAGES = 11, LY_WORD_SLOTS = 4096 };

typedef struct ly_word {
    ly_span text;
    uint16_t slot;      /* Below LY_WORD_SLOTS, and different for each word. */
    uint16_t languages; /* A bit for each language whose list has it. */
    bool also_english;  /* Not in the English list, yet an English word, as "son" and "door" are. */
    bool plain;         /* An everyday English word that is in no list. */
    bool ambiguous;     /* A small English word that other languages have too, as "my" and "do" are. */
    bool nordic;        /* Danish, Norwegian or Swedish, without saying which. */
} ly_word;

/* `text` is in lower case. NULL if no list has it. */
const ly_word *ly_word_find(ly_span text);

/* ISO 639-1. */
const char *ly_language_code(unsigned language);

#endif
