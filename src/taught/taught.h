/* A taught file, in memory. docs/teach.md describes the format. */
#ifndef LY_STRATEGY_TAUGHT_TAUGHT_H
#define LY_STRATEGY_TAUGHT_TAUGHT_H

#include <stdatomic.h>

#include "layac_teach.h"
#include "taught/lesson.h"

enum { LY_TAUGHT_VERSION = 1, LY_LESSONS_MOST = 256, LY_TAUGHT_BYTES_MOST = 1 << 30 };

/* A model that the lessons need. */
typedef struct ly_need {
    const char *name; /* For a person. NULL if none is needed. */
    const char *hash;
} ly_need;

/* What a file holds. */
typedef struct ly_syllabus {
    const ly_json *questions; /* An object, with a member for each lesson. */
    const ly_lesson *lessons;
    bool clean_mail;
    bool english; /* Picks the embedder from a registry. */
    ly_need embedder;
    ly_need model;
    const char *state_key; /* The model read each text as {state_key: text}, unless this is "". */
} ly_syllabus;

struct layac_taught {
    atomic_size_t references;
    ly_arena arena;
    ly_span file;
    const ly_json *header;
    ly_syllabus syllabus;
};

void ly_taught_write(const ly_syllabus *syllabus, ly_buffer *out);

/* Copies the file, and gives one reference. Faults are LAYAC_ERROR_MODEL, with the code "invalid_taught". */
layac_status ly_taught_read(ly_span file, layac_taught **taught);

void ly_taught_retain(layac_taught *taught);
void ly_taught_release(layac_taught *taught);

/* The object of layac_taught_info. */
void ly_taught_describe(const layac_taught *taught, ly_buffer *out);

#endif
