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
    FIXED_COLUMNS = 15 /* The marker, the percentage and the gaps. */
};

typedef struct row {
    ly_span label;
    double probability;
    size_t position;
    bool chosen;
} row;

typedef struct block {
    row *rows;
    size_t count;
} block;

/* A string as it is; anything else as JSON. Empty if memory ran out. */
static ly_span label_of(ly_arena *arena, const ly_json *value) {
    const ly_span text = ly_json_as_text(arena, value);
    return value && text.data ? text : ly_span_of("");
}

/* Rounding can tie the answer with another label, so the answer goes first by name. */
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

static layac_status rank_choices(ly_arena *arena, ly_span choice, block *list) {
    for (size_t i = 0; i < list->count; i++) {
        list->rows[i].chosen = ly_span_equal(list->rows[i].label, choice);
    }
    qsort(list->rows, list->count, sizeof *list->rows, by_probability);
    if (list->count <= MOST_CHOICES) {
        return LAYAC_OK;
    }
    row *rest = &list->rows[MOST_CHOICES - 2];
    for (const row *other = rest + 1; other < list->rows + list->count; other++) {
        rest->probability += other->probability;
    }
    char label[40];
    snprintf(label, sizeof label, "(%zu others)", list->count - (MOST_CHOICES - 2));
    rest->label = (ly_span){ly_arena_copy(arena, ly_span_of(label)), strlen(label)};
    list->count = MOST_CHOICES - 1;
    return rest->label.data ? LAYAC_OK : ly_fail_memory();
}

static layac_status gather(ly_arena *arena, const ly_json *answer, block *list) {
    const ly_json *probabilities = ly_json_get(answer, "probabilities");
    const ly_json *legend = ly_json_get(answer, "legend");
    const ly_json *choice = ly_json_get(answer, "choice");
    list->count = probabilities ? probabilities->count : 2;
    list->rows = ly_arena_alloc(arena, list->count, sizeof *list->rows);
    if (!list->rows) {
        return ly_fail_memory();
    }
    if (!probabilities) {
        double yes = ly_json_get_double(answer, "noul");
        list->rows[0] = (row){ly_span_of("yes"), yes, 0, yes >= 0.5};
        list->rows[1] = (row){ly_span_of("no"), 1 - yes, 1, yes < 0.5};
        return LAYAC_OK;
    }

    for (size_t i = 0; i < list->count; i++) {
        const ly_json_member *member = &probabilities->members[i];
        ly_span label =
            legend && i < legend->count ? label_of(arena, &legend->members[i].value) : member->key;
        list->rows[i] = (row){label, ly_json_as_double(&member->value), i, false};
    }
    list->rows[ly_json_find_largest(probabilities)].chosen = true;
    return choice ? rank_choices(arena, label_of(arena, choice), list) : LAYAC_OK;
}

static void write_heading(ly_span question, const ly_json_member *answer, size_t options,
                          const cli_style *style, ly_buffer *out) {
    ly_buffer_puts(out, style->bold);
    cli_append_text(out, question, MOST_HEADING_COLUMNS);
    ly_buffer_printf(out, "%s  %s[", style->plain, style->dim);
    cli_append_text(out, answer->key, MOST_LABEL_COLUMNS);
    ly_buffer_printf(out, "]%s", style->plain);
    const ly_json *score = ly_json_get(&answer->value, "score");
    if (score) {
        char figure[32];
        snprintf(figure, sizeof figure, "%.2f", ly_json_as_double(score));
        ly_buffer_printf(out, "  %s on a scale of 0 to %zu", figure, options - 1);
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

static layac_status write_table(ly_arena *arena, const ly_json *questions, const ly_json *response,
                                const cli_style *style, ly_buffer *out) {
    const ly_json *answers = ly_json_get(response, "answers");
    block *blocks = ly_arena_alloc(arena, answers->count, sizeof *blocks);
    if (!blocks) {
        return ly_fail_memory();
    }
    size_t room =
        style->columns > 0 ? ly_max(style->columns, (size_t)2 * FIXED_COLUMNS) - FIXED_COLUMNS : SIZE_MAX;
    size_t most_columns = ly_min(MOST_LABEL_COLUMNS, room - room / 3);
    size_t label_columns = 0;
    for (size_t i = 0; i < answers->count; i++) {
        LY_TRY(gather(arena, &answers->members[i].value, &blocks[i]));
        for (size_t j = 0; j < blocks[i].count; j++) {
            size_t columns = cli_append_text(NULL, blocks[i].rows[j].label, SIZE_MAX);
            label_columns = ly_max(label_columns, ly_min(columns, most_columns));
        }
    }
    for (size_t i = 0; i < answers->count; i++) {
        const ly_json *question = i < questions->count ? &questions->members[i].value : NULL;
        ly_buffer_puts(out, i > 0 ? "\n" : "");
        write_heading(label_of(arena, ly_json_get(question, "instructions")), &answers->members[i],
                      blocks[i].count, style, out);
        for (size_t j = 0; j < blocks[i].count; j++) {
            write_row(&blocks[i].rows[j], label_columns, ly_min(BAR_COLUMNS, room - label_columns), style,
                      out);
        }
        cli_notes_write_answer(response, &answers->members[i], style, out);
    }
    cli_notes_write_response(response, style, out);
    return ly_buffer_status(out);
}

layac_status cli_table_write(const ly_json *questions, const ly_json *response, const cli_style *style,
                             ly_buffer *out) {
    ly_arena arena = {0};
    layac_status status = write_table(&arena, questions, response, style, out);
    ly_arena_free(&arena);
    return status;
}
