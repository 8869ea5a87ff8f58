/* --gold: the columns that hold the right answers, and the questions that they answer. */
#ifndef CLI_GOLDS_H
#define CLI_GOLDS_H

#include "cli/flags/rows.h"

enum { CLI_GOLDS_MOST = 64 };

typedef struct cli_golds {
    const char *names[CLI_GOLDS_MOST + 1]; /* As given. Pairing leaves the columns' names. NULL ends them. */
    size_t count;
    ly_span ids[CLI_GOLDS_MOST];    /* Set by cli_golds_pair. */
    size_t columns[CLI_GOLDS_MOST]; /* Set by cli_golds_find. */
} cli_golds;

layac_status cli_golds_add(cli_golds *golds, const char *value);

/* Gives each the question of its ID=COLUMN or ID; else the question in the same place, if there are as many.
 * If `questions` is NULL, each column names its own. */
layac_status cli_golds_pair(cli_golds *golds, const ly_json *questions);

layac_status cli_golds_find(cli_golds *golds, const cli_rows *rows);

/* Writes a row's member "expected", and returns whether it has any gold answer. */
bool cli_golds_put_expected(const cli_golds *golds, const layac_table_row *row, ly_buffer *out);

#endif
