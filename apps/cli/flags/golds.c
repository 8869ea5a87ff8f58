/* Pairing gold columns with questions, and reading their cells. */
#include "cli/flags/golds.h"

#include "base/error.h"

layac_status cli_golds_add(cli_golds *golds, const char *value) {
    return cli_flag_add_name("--gold", value, golds->names, &golds->count, CLI_GOLDS_MOST);
}

static layac_status pair(cli_golds *golds, size_t index, const ly_json *questions) {
    const char *value = golds->names[index];
    const ly_span id = {value, strcspn(value, "=")};
    size_t found = 0;
    while (found < questions->count && !ly_span_equal(questions->members[found].key, id)) {
        found++;
    }
    if (found < questions->count) {
        golds->names[index] += value[id.bytes] == '=' ? id.bytes + 1 : 0;
    } else if (questions->count == golds->count) {
        found = index;
    } else {
        return ly_fail(
            LAYAC_ERROR_ARGUMENT,
            "which question does --gold %s answer? Give one --gold for each question, in their order, "
            "or name it, as in --gold %s=%s",
            value, questions->members[0].key.data, value);
    }
    golds->ids[index] = questions->members[found].key;
    return LAYAC_OK;
}

layac_status cli_golds_pair(cli_golds *golds, const ly_json *questions) {
    for (size_t i = 0; i < golds->count; i++) {
        golds->ids[i] = ly_span_of(golds->names[i]);
        LY_TRY(questions ? pair(golds, i, questions) : LAYAC_OK);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (ly_span_equal(golds->ids[earlier], golds->ids[i])) {
                return ly_fail(LAYAC_ERROR_ARGUMENT, "the question \"%s\" has two gold columns",
                               golds->ids[i].data);
            }
        }
    }
    return LAYAC_OK;
}

layac_status cli_golds_find(cli_golds *golds, const cli_rows *rows) {
    for (size_t i = 0; i < golds->count; i++) {
        LY_TRY(layac_table_find(rows->table, golds->names[i], &golds->columns[i]));
        for (size_t text = 0; text < rows->text_count; text++) {
            if (rows->columns[text] == golds->columns[i]) {
                return ly_fail(LAYAC_ERROR_ARGUMENT,
                               "\"%s\" is both --text and --gold, so the model would read the answer",
                               golds->names[i]);
            }
        }
    }
    return LAYAC_OK;
}

/* Cells go as strings, so that 3 and "3" mean the same. */
bool cli_golds_put_expected(const cli_golds *golds, const layac_table_row *row, ly_buffer *out) {
    bool any = false;
    ly_json_open_member(out, "expected", '{');
    for (size_t i = 0; i < golds->count; i++) {
        const ly_span gold = cli_rows_text(row, golds->columns[i]);
        if (strspn(gold.data, " \t\r\n") < gold.bytes) {
            ly_json_write_key(out, golds->ids[i]);
            ly_json_write_string(out, gold);
            any = true;
        }
    }
    ly_buffer_putc(out, '}');
    return any;
}
