/* Showing the report of teach or calibrate. */
#include "cli/teach/report.h"

#include "base/error.h"

enum { SENTENCE_COLUMNS = 96 };

void cli_report_write_guarantee(const ly_json *part, const cli_style *style, ly_buffer *out) {
    const ly_json *guarantee = ly_json_get(part, "guarantee");
    const bool applied = ly_json_get(guarantee, "applied")->boolean;
    const bool met = ly_json_get(guarantee, "met")->boolean;
    const size_t columns = style->columns > 8 ? ly_min(style->columns - 3, SENTENCE_COLUMNS) : SIZE_MAX;
    ly_buffer_puts(out, applied && !met ? style->warning : "");
    for (const char *rest = ly_json_get(guarantee, "summary")->text.data; *rest; rest += *rest == ' ') {
        size_t bytes = ly_min(strlen(rest), columns);
        while (bytes > 1 && rest[bytes] != '\0' && rest[bytes] != ' ') {
            bytes--;
        }
        ly_buffer_printf(out, "  %.*s\n", (int)bytes, rest);
        rest += bytes;
    }
    ly_buffer_puts(out, style->plain);
    if (met && applied) {
        ly_buffer_printf(out, "  Answers less sure than %.4g abstain.\n",
                         ly_json_get_double(guarantee, "threshold"));
    } else if (met) {
        ly_buffer_printf(out, "  No threshold is set. To set that one, give --max-error %g.\n",
                         ly_json_get_double(guarantee, "max_error"));
    }
}

cli_exit cli_report_finish(cli_examples *examples, layac_status status, const char *parts,
                           void (*write)(const ly_json_member *part, const cli_style *style,
                                         ly_buffer *out)) {
    cli_status_line("");
    const ly_json *report = NULL;
    status =
        status == LAYAC_OK ? ly_json_parse(&examples->arena, ly_span_of(examples->report), &report) : status;
    if (status != LAYAC_OK) {
        return cli_finish(status);
    }
    const cli_style style = cli_style_of(stdout);
    const ly_json *all = ly_json_get(report, parts);
    ly_buffer *out = &examples->text;
    bool met = true;
    ly_buffer_truncate(out, 0);
    for (size_t i = 0; i < all->count; i++) {
        met &= !examples->max_error ||
               ly_json_get(ly_json_get(&all->members[i].value, "guarantee"), "met")->boolean;
        if (!examples->json) {
            ly_buffer_puts(out, i > 0 ? "\n" : "");
            write(&all->members[i], &style, out);
        }
    }
    if (examples->json) {
        ly_buffer_printf(out, "%s\n", examples->report);
    }
    status = cli_write_buffer(LAYAC_OK, out);
    const ly_json *notes = ly_json_get(report, "notes");
    for (size_t i = 0; i < notes->count; i++) {
        cli_say("note: %s", notes->items[i].text.data);
    }
    cli_say("wrote %s", examples->output);
    const cli_exit code = cli_finish(status);
    return code == CLI_EXIT_OK && !met ? CLI_EXIT_NO : code;
}
