/* A command's --help, from its tables. */
#include "cli/common/command.h"

enum { LINE_COLUMNS = 80, FLAG_COLUMNS = 28 };

/* The cursor is already at `indent`. */
static void print_wrapped(const char *text, int indent, FILE *out) {
    for (int column = indent; *text;) {
        int bytes = (int)strcspn(text, " ");
        if (column > indent && column + 1 + bytes > LINE_COLUMNS) {
            column = fprintf(out, "\n%*s", indent, "") - 1;
        }
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", bytes, text);
        text += bytes + (text[bytes] == ' ');
    }
    fputc('\n', out);
}

static void print_lines(const char *prefix, const char *lines, FILE *out) {
    while (*lines) {
        int bytes = (int)strcspn(lines, "\n");
        fprintf(out, "  %s%.*s\n", prefix, bytes, lines);
        lines += bytes + (lines[bytes] == '\n');
    }
}

static void print_flag(const cli_flag *flag, FILE *out) {
    int columns = fprintf(out, "  %s%s%s %s", flag->letter ? flag->letter : "", flag->letter ? ", " : "",
                          flag->name, flag->values ? flag->values : "");
    if (columns + 2 > FLAG_COLUMNS) {
        fputc('\n', out);
        columns = 0;
    }
    fprintf(out, "%*s", FLAG_COLUMNS - columns, "");
    print_wrapped(flag->help, FLAG_COLUMNS, out);
}

void cli_command_help(const cli_command *command, FILE *out) {
    char prefix[64];
    snprintf(prefix, sizeof prefix, "layac %s ", command->name);
    print_wrapped(command->description, 0, out);
    fputs("\nUsage:\n", out);
    print_lines(prefix, command->usage, out);
    for (size_t i = 0; command->groups[i].group; i++) {
        fprintf(out, "\n%s:\n", command->groups[i].group->title);
        for (const cli_flag *flag = command->groups[i].group->flags; flag->name; flag++) {
            print_flag(flag, out);
        }
    }
    fputs("\nExamples:\n", out);
    print_lines("", command->examples, out);
    fprintf(out, "\nExit status: %d done, %d bad usage, %d input refused, %d failed.\n", CLI_EXIT_OK,
            CLI_EXIT_USAGE, CLI_EXIT_REFUSED, CLI_EXIT_FAILED);
}
