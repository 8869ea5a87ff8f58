/* --expect: turning answers into an exit status, for scripts and hooks. */
#ifndef CLI_GATE_H
#define CLI_GATE_H

#include "base/buffer.h"
#include "cli/common/command.h"
#include "layac_engine.h"

typedef struct cli_gate {
    ly_buffer expectations;
} cli_gate;

extern const cli_group cli_gate_group;

/* Refuses an id or a value that the questions do not have, which would otherwise always read as "no". */
layac_status cli_gate_check(cli_gate *gate, const layac_query *query);

/* No, if any answer is surely not as expected. Else abstained, if any expected one abstained or was unstable.
 * Else yes. */
cli_exit cli_gate_judge(const cli_gate *gate, const layac_result *result);

#endif
