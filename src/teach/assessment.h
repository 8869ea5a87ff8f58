/* What the held-out answers show: a classifier's thresholds, its profile, and its part of the report. */
#ifndef LY_TEACH_ASSESSMENT_H
#define LY_TEACH_ASSESSMENT_H

#include "teach/comparison.h"

/* `classifiers` has one for each of the dataset's labels. It writes members of an object, and clears `*met`
 * if something that was asked for cannot be promised. */
layac_status ly_assess(ly_learner *learner, const ly_dataset *dataset, const ly_comparison *comparison,
                       ly_classifier *classifiers, ly_buffer *report, bool *met);

#endif
