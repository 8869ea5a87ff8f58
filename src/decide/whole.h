/* Reading a long state as a whole: the question is asked of each window, and then once more, of a single row
 * that holds the opening and the windows that matter. That row gives the answer, and its confidence. */
#ifndef LY_DECIDE_WHOLE_H
#define LY_DECIDE_WHOLE_H

#include "decide/pass.h"

/* With less room than this, a row could not hold a sentence beside the opening. */
enum { LY_WHOLE_ROOM_LEAST = 16 };

typedef struct ly_window ly_window;

/* Start from {0}. */
typedef struct ly_whole {
    const ly_question_plan *plan;
    const ly_document *document;
    ly_arena arena;
    ly_window *windows;
    size_t count;

    /* The passages of the last row, in the state's order. */
    ly_range *chosen;
    size_t chosen_count;
} ly_whole;

/* Cuts the windows. */
layac_status ly_whole_start(ly_whole *whole, const ly_question_plan *plan, ly_document *document);

/* Gives the pass the window of its index: its range, text and body, which always fits. */
layac_status ly_whole_next(const ly_whole *whole, ly_pass *pass);

/* Takes in a window's answer, in any order. */
layac_status ly_whole_weigh(ly_whole *whole, const ly_pass *pass);

/* After the last: gives a new pass the chosen passages as its text, and the window that says most as its own.
 */
layac_status ly_whole_gather(ly_whole *whole, ly_pass *pass);

void ly_whole_close(ly_whole *whole);

#endif
