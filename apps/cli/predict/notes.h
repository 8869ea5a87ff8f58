/* The lines of a table that say how its answers came about. */
#ifndef CLI_NOTES_H
#define CLI_NOTES_H

#include "cli/common/terminal.h"
#include "json/json.h"

/* Under one answer: the narrowing, the scan and its passage, stability, and abstention. */
void cli_notes_write_answer(const ly_json *response, const ly_json_member *answer, const cli_style *style,
                            ly_buffer *out);

/* Under the table: a schema's values, what was removed from a mail, and the route. */
void cli_notes_write_response(const ly_json *response, const cli_style *style, ly_buffer *out);

#endif
