/* Upstream's fits of temperatures, bins and thresholds, on logits that the caller has gathered. */
#ifndef LY_EVAL_RECORDS_H
#define LY_EVAL_RECORDS_H

#include "json/json.h"

/* layac_records_fit describes the texts. `calibration` may be NULL. The caller checks `out`. */
layac_status ly_records_fit(ly_arena *arena, ly_span request, const char *calibration, ly_buffer *out);

#endif
