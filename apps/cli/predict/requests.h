/* Answering a stream of JSON Lines. */
#ifndef CLI_REQUESTS_H
#define CLI_REQUESTS_H

#include "cli/common/input.h"
#include "layac_engine.h"

/* Writes one line to standard output for each line of the input, in order. A line that is not answered gets
 * an error line; the stream goes on, and the call fails at its end. */
layac_status cli_requests_answer(cli_input *input, layac_engine *engine);

#endif
