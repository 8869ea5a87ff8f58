/* The lines of a table that say how its answers came about. */
#ifndef CLI_NOTES_H
#define CLI_NOTES_H

#include "cli/common/terminal.h"
#include "layac_engine.h"

/* Under one answer: the narrowing, the passage of a long text, stability, and abstention. */
void cli_notes_write_answer(const layac_answer *answer, const cli_style *style, ly_buffer *out);

/* The last of those alone, for an answer that abstained. */
void cli_notes_write_abstention(const layac_answer *answer, const cli_style *style, ly_buffer *out);

/* Under the table: a schema's values, what was removed from a mail, and the route. */
layac_status cli_notes_write_result(const layac_result *result, const cli_style *style, ly_buffer *out);

#endif
