/* A response as a table for people. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "cli/common/terminal.h"
#include "json/json.h"

/* `questions` is the request's member of that name. */
layac_status cli_table_write(const ly_json *questions, const ly_json *response, const cli_style *style,
                             ly_buffer *out);

#endif
