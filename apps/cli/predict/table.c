/* For each answer a heading, then its options with their probabilities. All answers share the columns. */
#include "cli/predict/table.h"

#include <stdlib.h>

#include "base/error.h"
#include "cli/predict/notes.h"

enum {
    MOST_CHOICES = 12, /* The rest of a longer list become one row. */
    MOST_LABEL_COLUMNS = 40,
    MOST_HEADING_COLUMNS = 200,
    BAR_COLUMNS = 30,
    OTHERS_BYTES = 40,
    FIXED_COLUMNS = 15 /* The marker, the percentage and the gaps. */
};

typedef struct row {
    ly_span label;
    double probability;
    size_t position;
    bool chosen;
} row;

static int by_probability(const void *left, const void *right) {
    const row *a = left;
    const row *b = right;
    if (a->chosen != b->chosen) {
        return a->chosen ? -1 : 1;
    }
    if (a->probability != b->probability) {
        return a->probability > b->probability ? -1 : 1;
    }
    return a->position < b->position ? -1 : 1;
}

/* A choice has its likeliest options first, a score its levels in order, and a noul yes before no. The label
 * of a row that stands for several is written to `others`. */
static size_t list_rows(const layac_answer *answer, row *rows, char others[OTHERS_BYTES]) {
    const layac_question *question = answer->question;
    const size_t count = answer->kept_count;
    for (size_t i = 0; i < count; i++) {
        const size_t option = question->type == LAYAC_NOUL ? 1 - i : answer->kept ? answer->kept[i] : i;
        const ly_span label =
            question->type == LAYAC_NOUL ? ly_span_of(option ? "yes" : "no") : question->options[option].name;
        rows[i] = (row){label, answer->probabilities[option], i, option == answer->pick};
    }
    if (question->type != LAYAC_CHOICE) {
        return count;
    }
    qsort(rows, count, sizeof *rows, by_probability);
    if (count <= MOST_CHOICES) {
        return count;
    }
    row *rest = &rows[MOST_CHOICES - 2];
    for (const row *other = rest + 1; other < rows + count; other++) {
        rest->probability += other->probability;
    }
    snprintf(others, OTHERS_BYTES, "(%zu others)", count - (MOST_CHOICES - 2));
    rest->label = ly_span_of(others);
    return MOST_CHOICES - 1;
}

static void write_heading(const layac_answer *answer, const cli_style *style, ly_buffer *out) {
    const layac_question *question = answer->question;
    ly_buffer_puts(out, style->bold);
    cli_append_text(out, question->instructions, MOST_HEADING_COLUMNS);
    ly_buffer_printf(out, "%s  %s[", style->plain, style->dim);
    cli_append_text(out, question->id, MOST_LABEL_COLUMNS);
    ly_buffer_printf(out, "]%s", style->plain);
    if (question->type == LAYAC_SCORE) {
        char figure[32];
        snprintf(figure, sizeof figure, "%.2f", answer->score);
        ly_buffer_printf(out, "  %s on a scale of 0 to %zu", figure, question->option_count - 1);
    }
    ly_buffer_putc(out, '\n');
}

static void write_row(const row *option, size_t label_columns, size_t bar_columns, const cli_style *style,
                      ly_buffer *out) {
    char percent[32];
    snprintf(percent, sizeof percent, "%5.1f%%", 100 * option->probability);
    ly_buffer_printf(out, "  %s%s", option->chosen ? style->bold : "", option->chosen ? "> " : "  ");
    size_t columns = cli_append_text(out, option->label, label_columns);
    ly_buffer_printf(out, "%*s  %s%s", (int)(label_columns - columns), "", percent, style->plain);
    size_t before_bar = out->bytes;
    ly_buffer_printf(out, "  %s", option->chosen ? style->accent : style->dim);
    if (cli_append_bar(out, style, option->probability, bar_columns) == 0) {
        ly_buffer_truncate(out, before_bar);
    }
    ly_buffer_printf(out, "%s\n", style->plain);
}

layac_status cli_table_write(const layac_result *result, const cli_style *style, ly_buffer *out) {
    const layac_answer *answer = NULL;
    size_t most_rows = 1;
    for (size_t i = 0; (answer = layac_result_answer(result, i)); i++) {
        most_rows = ly_max(most_rows, answer->kept_count);
    }
    row *rows = calloc(most_rows, sizeof *rows);
    if (!rows) {
        return ly_fail_memory();
    }
    char others[OTHERS_BYTES];
    const size_t room =
        style->columns > 0 ? ly_max(style->columns, (size_t)2 * FIXED_COLUMNS) - FIXED_COLUMNS : SIZE_MAX;
    size_t label_columns = 0;
    for (size_t i = 0; (answer = layac_result_answer(result, i)); i++) {
        for (size_t j = list_rows(answer, rows, others); j-- > 0;) {
            label_columns = ly_max(label_columns, cli_append_text(NULL, rows[j].label, SIZE_MAX));
        }
    }
    label_columns = ly_min(label_columns, ly_min(MOST_LABEL_COLUMNS, room - room / 3));
    for (size_t i = 0; (answer = layac_result_answer(result, i)); i++) {
        ly_buffer_puts(out, i > 0 ? "\n" : "");
        write_heading(answer, style, out);
        const size_t count = list_rows(answer, rows, others);
        for (size_t j = 0; j < count; j++) {
            write_row(&rows[j], label_columns, ly_min(BAR_COLUMNS, room - label_columns), style, out);
        }
        cli_notes_write_answer(answer, style, out);
    }
    free(rows);
    return cli_notes_write_result(result, style, out);
}
