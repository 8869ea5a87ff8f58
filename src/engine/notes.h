/* The warnings that concern a job's states. Each is told once for the whole job. */
#ifndef LY_ENGINE_NOTES_H
#define LY_ENGINE_NOTES_H

#include "engine/prediction.h"

/* Once the states are prepared: the query's own warnings, and what was odd about preparing them. */
void ly_notes_before(const ly_prediction *prediction);

/* Once they are answered: those that were cut, or scanned. */
void ly_notes_after(const ly_prediction *prediction);

#endif
