/* Working out from the start of a CSV what its delimiter is, and where its header. */
#ifndef LY_TABLE_LAYOUT_H
#define LY_TABLE_LAYOUT_H

#include "layac_table.h"
#include "table/record.h"

enum { LY_SAMPLE_RECORDS = 200 };

typedef struct ly_layout {
    ly_dialect dialect;
    bool knows_quotes;   /* The options settle the dialect's quotes. */
    size_t header_start; /* In the sample. What lies before it is a title. */
    uint64_t header_line;
    size_t width;       /* The usual number of fields. */
    bool decimal_comma; /* Its numbers are written as 1,5. */
} ly_layout;

/* `ended` tells whether the sample is the whole text. Messages do not name the file. */
layac_status ly_layout_detect(ly_span sample, bool ended, const layac_table_options *options,
                              ly_layout *layout);

#endif
