/* A command, as a table of flags. The table drives both parsing and help. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <stdio.h>

#include "base/span.h"
#include "layac.h"

/* Scripts depend on these. 1 and 3 are kept for answers: "no" and "abstained". */
typedef enum cli_exit {
    CLI_EXIT_OK = 0,
    CLI_EXIT_NO = 1,
    CLI_EXIT_USAGE = 2,
    CLI_EXIT_ABSTAINED = 3,
    CLI_EXIT_REFUSED = 4,
    CLI_EXIT_FAILED = 5,
    CLI_EXIT_CLOSED_PIPE = 141 /* What a shell reports for SIGPIPE. */
} cli_exit;

typedef enum cli_flag_kind {
    CLI_SWITCH, /* Sets a bool. */
    CLI_TEXT,   /* Sets a const char *. */
    CLI_WORD,   /* The same, to one of `words`. */
    CLI_COUNT,  /* Sets an int, to 1 or more. */
    CLI_CALL    /* Calls `take`. The only kind that may be repeated. */
} cli_flag_kind;

enum { CLI_VALUES_MAX = 2, CLI_GROUPS_MAX = 6 };

typedef struct cli_flag {
    const char *name;   /* "--model". NULL ends a table. */
    const char *values; /* Their names, such as "QUESTION LABELS"; NULL for a switch. */
    const char *help;
    cli_flag_kind kind;
    size_t offset; /* Of the member that it sets, in the group's settings. */
    layac_status (*take)(void *settings, const char *const *values);
    const char *letter;       /* "-m", or NULL. */
    const char *const *words; /* The values that a shell offers, or NULL for files. NULL ends them. */
} cli_flag;

#define CLI_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Flags that set one struct. Several commands may share a group. */
typedef struct cli_group {
    const char *title;
    const cli_flag *flags;
    void (*release)(void *settings); /* Frees what the flags allocated. May be NULL. */
} cli_group;

/* The arguments that are not flags. */
typedef struct cli_operands {
    char **items;
    size_t count;
} cli_operands;

typedef struct cli_command {
    const char *name;
    const char *summary;
    const char *usage; /* A line for each form, without "layac NAME". */
    const char *description;
    const char *examples; /* Lines of shell. */
    size_t most_operands;
    size_t settings_bytes; /* The settings start zeroed. */
    struct {
        const cli_group *group; /* NULL ends the list. */
        size_t offset;          /* Of the group's settings, in the command's. */
    } groups[CLI_GROUPS_MAX + 1];
    cli_exit (*run)(void *settings, cli_operands operands);
} cli_command;

/* Parses the arguments after the command's name, and runs it or prints its help. It reorders them. */
cli_exit cli_command_run(const cli_command *command, char **arguments, size_t count);

void cli_command_help(const cli_command *command, FILE *out);

/* For the `take` of a flag that names a column each time that it is given. */
layac_status cli_flag_add_name(const char *flag, const char *name, const char **names, size_t *count,
                               size_t most);

/* Reads a flag's number, from 0 to `most`. A NULL text leaves `*number` as it is. */
layac_status cli_flag_read_number(const char *flag, const char *text, double most, double *number);

/* Finds what a mistyped word was meant to be. Start from {word}, offer each candidate, then read `best`. */
typedef struct cli_guess {
    ly_span word;
    const char *best; /* NULL if none is close. */
    size_t distance;
} cli_guess;

void cli_guess_offer(cli_guess *guess, const char *candidate);

/* In the order of --help. NULL ends it. */
extern const cli_command *const cli_commands[];

extern const cli_command cli_predict_command;
extern const cli_command cli_label_command;
extern const cli_command cli_eval_command;
extern const cli_command cli_teach_command;
extern const cli_command cli_calibrate_command;
extern const cli_command cli_train_command;
extern const cli_command cli_pull_command;
extern const cli_command cli_info_command;
extern const cli_command cli_lint_command;
extern const cli_command cli_check_command;
extern const cli_command cli_snake_command;
extern const cli_command cli_reference_command;
extern const cli_command cli_bench_command;
extern const cli_command cli_quantize_command;
extern const cli_command cli_serve_command;
extern const cli_command cli_mcp_command;
extern const cli_command cli_hook_command;
extern const cli_command cli_embed_command;
extern const cli_command cli_rerank_command;

#endif
