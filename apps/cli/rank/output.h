/* What `embed` and `rerank` share: a row's text, and the rows written again with two more columns. */
#ifndef CLI_RANK_OUTPUT_H
#define CLI_RANK_OUTPUT_H

#include "cli/flags/rows.h"

typedef struct cli_ranked_output {
    layac_table_writer *writer;
    const char *names[2]; /* The command's column, and "status". */
    char spellings[2][48];
    size_t unread; /* Rows that could not be read. */
} cli_ranked_output;

/* The text columns of a row that is not blank, a line each, in the arena. If it has none, `text->data` is
 * NULL and `problem` says why. */
layac_status cli_ranked_read(const cli_rows *rows, const layac_table_row *row, ly_arena *arena, ly_span *text,
                             const char **problem);

/* Writes the head to standard output. Free the writer even after a failure. */
layac_status cli_ranked_begin(cli_ranked_output *output, const cli_rows *rows, const char *column);

/* `value` is JSON, and empty if the row has a `problem`. */
layac_status cli_ranked_write(cli_ranked_output *output, const layac_table_row *row, ly_span value,
                              const char *problem, size_t tokens_dropped);

/* Writes the tail, and fails if a row could not be read. */
layac_status cli_ranked_end(cli_ranked_output *output, const cli_rows *rows);

#endif
