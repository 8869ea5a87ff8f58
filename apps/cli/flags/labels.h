/* Labels as people type them. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "json/json.h"

/* Writes the value of --choice or --score, "a,b,c" or "@FILE", as a JSON list. */
layac_status cli_labels_write(const char *labels, ly_buffer *out);

/* Without the white space around it, no-break spaces included. */
ly_span cli_label_trim(ly_span text);

#endif
