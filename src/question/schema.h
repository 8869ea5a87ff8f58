/* A JSON Schema as questions, and the value that each of their options stands for.
 *
 * A keyword that limits a value is honoured or refused, never ignored. docs/questions.md lists them. */
#ifndef LY_QUESTION_SCHEMA_H
#define LY_QUESTION_SCHEMA_H

#include "question/question.h"

typedef struct ly_schema {
    ly_json questions;      /* An object, with a question for each property. */
    const ly_json *choices; /* For each property, a list of the value that each option stands for. */
} ly_schema;

/* The result lives in the arena, and points into `source`. A refusal has the code "invalid_schema", and
 * starts with the JSON path of the fault. */
layac_status ly_schema_read(ly_arena *arena, const ly_json *source, ly_warnings *warnings, ly_schema *schema);

#endif
