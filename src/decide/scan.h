/* The rules of a scan: where its windows lie, which one decides, and what the others change about that. */
#ifndef LY_DECIDE_SCAN_H
#define LY_DECIDE_SCAN_H

#include "decide/pass.h"

typedef struct ly_scan {
    bool has_ended; /* Its last window has been given. */

    /* Private. */
    const ly_document *document;
    bool upstream;
    size_t size;
    size_t least;  /* A window ends with the first sentence that makes it this long. */
    size_t stride; /* 0: windows follow the sentences. */
    size_t next;   /* The token that starts the next window. */

    size_t weighed;
    double best_merit;
    size_t best_window;
    double powers; /* Of a noul: the sum of a power of each window's odds. */
} ly_scan;

/* Refuses questions that leave no room and a stride that would skip tokens, and warns of a narrowed window.
 */
layac_status ly_scan_check(ly_query_plan *query);

bool ly_scan_is_needed(const ly_question_plan *plan, const ly_document *document);

layac_status ly_scan_start(ly_scan *scan, const ly_question_plan *plan, ly_document *document);

/* How many windows a scan that has just started will give. */
size_t ly_scan_count(ly_scan scan);

/* Gives the pass the next window: its range, text and body, which always fits. */
layac_status ly_scan_next(ly_scan *scan, ly_pass *pass);

/* Takes in a window's answer, in any order. Returns whether it decides, so far. */
bool ly_scan_weigh(ly_scan *scan, const ly_pass *pass);

/* Turns the deciding window's answer into that of the whole state. It may send a row. */
layac_status ly_scan_conclude(const ly_scan *scan, ly_pass *best);

#endif
