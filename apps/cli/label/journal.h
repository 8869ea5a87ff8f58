/* The state that --resume needs: OUTPUT.resume, which holds the outcome of each row so far.
 *
 * A resumed job reads its input from the start and takes outcomes from here while they last. So the output,
 * the review file, the ranking and the counts are made just as in an unbroken run, and none of them needs
 * saving. The file is only appended to, and a last line that is not whole is dropped: no order of writes
 * matters.
 *
 * Version 1 is JSON Lines. The hashes are those of identity.h, in hexadecimal.
 *
 *     {"format": "layac-label", "version": 1, "input": HASH, "questions": HASH, "model": HASH, "starter":
 * NAME}
 *     {"row": HASH, "outcome": {...}}      for each row that has a state; see outcome.h
 *
 * "starter" is the version that this name stood for. Without it, that was starter@v1. */
#ifndef CLI_LABEL_JOURNAL_H
#define CLI_LABEL_JOURNAL_H

#include "cli/common/input.h"
#include "cli/label/identity.h"

#define CLI_JOURNAL_SUFFIX ".resume"

/* A zeroed journal keeps nothing. */
typedef struct cli_journal {
    bool is_open;
    ly_new_file file;
    bool replaying;
    cli_input stored;
    uint64_t whole_bytes; /* Of the stored lines that have been taken. */
    bool has_rows;
    ly_buffer pending;
} cli_journal;

/* Before the model is opened: the version of the starter that the stored job began with, or NULL if there is
 * no such job. */
layac_status cli_journal_starter(const cli_label *label, ly_arena *arena, const char **starter);

/* Without --resume, it refuses to replace one that holds rows. Close it even after a failure. */
layac_status cli_journal_open(cli_journal *journal, const cli_label *label);

/* Removes the file if the job has finished, or nothing is in it. */
void cli_journal_close(cli_journal *journal, bool finished);

/* The stored outcome of the next row, to free(); or NULL, once there are no more. */
layac_status cli_journal_replay(cli_journal *journal, const layac_table_row *row, uint64_t row_hash,
                                char **outcome);

/* Fails if the input has ended before the stored rows have. */
layac_status cli_journal_check_end(cli_journal *journal);

void cli_journal_add(cli_journal *journal, uint64_t row_hash, const char *outcome);
layac_status cli_journal_flush(cli_journal *journal);

#endif
