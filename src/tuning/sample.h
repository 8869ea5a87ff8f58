/* Samples: sets of requests, one a line, that a model is tried on. An embedder reads only their states. */
#ifndef LY_TUNING_SAMPLE_H
#define LY_TUNING_SAMPLE_H

#include "model/row.h"
#include "tuning/drift.h"

typedef struct ly_sample {
    ly_span lines;
    bool built_in; /* Then a request that the model's budgets refuse is left out. */
} ly_sample;

/* Changes are measured on the first, and weights are rounded to suit the second. They share no text. */
ly_sample ly_sample_for_proof(void);
ly_sample ly_sample_for_rounding(void);

/* Answers every request, and reports progress as `task`, if any. Free the outcomes even on failure. */
layac_status ly_sample_answer(ly_sample sample, layac_model *model, const char *task, ly_outcomes *outcomes);

/* Answers every request, and compares. Outputs that are not finite count as missing answers. */
layac_status ly_sample_drift(ly_sample sample, layac_model *model, const char *task, const ly_outcomes *exact,
                             ly_drift *drift);

/* Adds one in every `stride` of the rows that the requests start with. It computes nothing. */
layac_status ly_sample_rows(ly_sample sample, layac_model *model, size_t stride, ly_batcher *batcher);

#endif
