/* The schemas that one value must satisfy, and whether it does. */
#ifndef LY_QUESTION_SCHEMA_RULES_H
#define LY_QUESTION_SCHEMA_RULES_H

#include "base/error.h"
#include "question/wording.h"

enum { LY_RULES_MAX = 32 };

typedef struct ly_schema_reader {
    ly_arena *arena;
    const ly_json *root;
    ly_warnings *warnings;
    char path[256]; /* Of the property being read, for warnings. */
    size_t work;    /* References multiply it, so it is bounded. */
} ly_schema_reader;

#define ly_schema_refuse(...) ly_fail_as(LAYAC_ERROR_REQUEST, "invalid_schema", __VA_ARGS__)

/* Counts work, in about the bytes that it touches, and refuses a schema that takes too much. */
layac_status ly_schema_spend(ly_schema_reader *reader, size_t work);

/* Refuses each key of `schema` that is neither among `known`, which ends with NULL, nor an annotation. */
layac_status ly_schema_check_keywords(ly_schema_reader *reader, const ly_json *schema,
                                      const char *const *known);

/* Start from {0}. */
typedef struct ly_rules {
    const ly_json *schemas[LY_RULES_MAX]; /* The outermost first. */
    size_t count;
    const ly_json *description;
    const ly_json *branches; /* A list of several schemas, of which the value must satisfy one; or NULL. */
} ly_rules;

/* Adds a schema, and those that it takes in through $ref, allOf, or a union of one schema with null. */
layac_status ly_rules_add(ly_schema_reader *reader, const ly_json *schema, ly_rules *rules);

/* Replaces the rules of an array with those of its items. */
layac_status ly_rules_enter_items(ly_schema_reader *reader, ly_rules *rules);

/* The outermost use of a keyword, or NULL. */
const ly_json *ly_rules_get(const ly_rules *rules, const char *keyword);

/* Whether a schema has no value to offer but null. */
bool ly_schema_is_null(const ly_json *schema);

/* Whether every "type" allows this one. */
bool ly_rules_allow_type(const ly_rules *rules, const char *type);

/* The tightest inclusive bounds, which are infinite where there is none. */
void ly_rules_bounds(const ly_rules *rules, double *least, double *most);

/* Checks every keyword but "enum", "const" and `branches`. */
bool ly_rules_allow(const ly_rules *rules, const ly_json *value);

#endif
