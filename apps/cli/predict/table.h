/* A result as a table for people. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "cli/common/terminal.h"
#include "layac_engine.h"

layac_status cli_table_write(const layac_result *result, const cli_style *style, ly_buffer *out);

#endif
