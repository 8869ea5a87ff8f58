/* A JSON Schema as questions, and the value that each of their options stands for.
 *
 * A keyword that limits a value is honoured or refused, never ignored. docs/questions.md lists them. */
#ifndef LY_QUESTION_SCHEMA_H
#define LY_QUESTION_SCHEMA_H

#include "question/question.h"

typedef struct ly_schema {
    ly_json questions;          /* An object, with a question for each property, or each tag of an array. */
    const ly_json *choices;     /* For each question, a list of the value that each option stands for. */
    const ly_json_member *tags; /* For each question: its array's name and its value there, or zeros. */
} ly_schema;

/* The result lives in the arena, and points into `source`. A refusal has the code "invalid_schema", and
 * starts with the JSON path of the fault. */
layac_status ly_schema_read(ly_arena *arena, const ly_json *source, ly_warnings *warnings, ly_schema *schema);

#endif
