/* Whether a CSV's quotes mean what they are taken to mean.
 *
 * A program that knows no quoting writes a quote as it is. One at the start of a cell and one at the end of a
 * later cell then look like a single cell of many lines, and the rows between them would be lost. So the
 * records are weighed: a table is refused if more speaks for that than for a program that quotes. */
#ifndef LY_TABLE_QUOTES_H
#define LY_TABLE_QUOTES_H

#include "table/record.h"

/* Start from {0}. Each line is the first of its kind, or 0. */
typedef struct ly_quote_signs {
    uint64_t faults;      /* Records of the wrong width, or with a quote out of place. */
    bool has_backslash;   /* In such a record. */
    bool has_apostrophe;  /* At the start of a field of such a record. */
    uint64_t for_quoting; /* Records whose quotes hold a delimiter, a quote or a line end. */
    uint64_t against;
    uint64_t joining_line;  /* A cell's lines each look like a row. */
    uint64_t escaping_line; /* A cell has \" where "" is expected. */
    uint64_t open_line;     /* Of a quote that opened a cell, and has not been closed. */
    uint64_t split_line;    /* Of such a quote that seems to be closed on a later line. */
} ly_quote_signs;

/* Weighs a record, whose text is `text`, of a table with `width` columns. */
void ly_quotes_weigh(ly_quote_signs *signs, const ly_record *record, ly_span text, ly_dialect dialect,
                     size_t width, uint64_t line);

/* Fails with LAYAC_ERROR_REQUEST if the records so far can be read in two ways. */
layac_status ly_quotes_judge(const ly_quote_signs *signs, const char *name);

#endif
