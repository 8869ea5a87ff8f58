/* The counts that close a labelling job. */
#ifndef CLI_LABEL_SUMMARY_H
#define CLI_LABEL_SUMMARY_H

#include "layac_label.h"

/* Writes them to standard error. */
void cli_summary_show(const layac_label_summary *summary);

#endif
