/* Rows that are JSON objects: one on each line, indented one after another, or in a list. */
#ifndef LY_TABLE_OBJECTS_H
#define LY_TABLE_OBJECTS_H

#include "table/record.h"
#include "json/json.h"

/* Whether a line of JSON Lines is blank or a comment. */
bool ly_objects_skips_line(ly_span line);

/* How much of the text is only what stands between rows: space, commas and a list's brackets. It counts those
 * brackets in `*open_lists`. */
size_t ly_objects_skip_between(ly_span text, int *open_lists);

/* As ly_record_split, for the value that starts `text`. Its one field has the value on a single line. */
bool ly_objects_split(ly_span text, bool ended, ly_record *record);

/* The member with this name, or one like it; else the one at a path such as "ticket.body" or "turns.0". It
 * looks first at the member `hint`. NULL if there is none. */
const ly_json *ly_objects_find(const ly_json *object, ly_span name, size_t hint);

#endif
