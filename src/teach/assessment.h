/* What the held-out answers show: a lesson's thresholds, its profile, and its part of the report. */
#ifndef LY_TEACH_ASSESSMENT_H
#define LY_TEACH_ASSESSMENT_H

#include "teach/contest.h"

/* `lessons` has one for each of the dataset's labels. It writes members of an object, and clears `*met` if
 * something that was asked for cannot be promised. */
layac_status ly_assess(ly_teacher *teacher, const ly_dataset *dataset, const ly_contest *contest,
                       ly_lesson *lessons, ly_buffer *report, bool *met);

#endif
