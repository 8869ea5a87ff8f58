/* A task: one question about one state. It makes a pass over the whole state or over each window of it, keeps
 * the pass that decides, and then checks that one's stability. */
#ifndef LY_DECIDE_TASK_H
#define LY_DECIDE_TASK_H

#include "decide/scan.h"
#include "decide/whole.h"

typedef struct ly_task {
    const ly_question_plan *plan;
    ly_document *document;
    ly_sender *sender;

    enum { LY_IN_ONE_PASS, LY_BY_SCAN, LY_AS_A_WHOLE } reads;
    enum { LY_STAGE_WINDOWS, LY_STAGE_ANSWER, LY_STAGE_STABILITY, LY_STAGE_DONE } stage;
    ly_link passes; /* Those of windows that have rows out. */
    ly_scan scan;
    ly_whole whole;

    /* The outcome. */
    ly_pass *best; /* NULL if the question needs no row. */
    size_t windows;
    size_t input_tokens;
    size_t embedder_tokens;
} ly_task;

/* Finds how the state is to be read, and sends nothing. Close it also after a failure. */
layac_status ly_task_open(ly_task *task, const ly_question_plan *plan, ly_document *document,
                          ly_sender *sender);

/* The least rows that a task that has just been opened will take. */
size_t ly_task_count_rows(const ly_task *task);

/* Once it is done: in how many windows it read the state, or 0. */
size_t ly_task_count_windows(const ly_task *task);

/* Passes start one at a time, so that only those with rows out take memory. */
bool ly_task_has_more(const ly_task *task);
layac_status ly_task_start_pass(ly_task *task);

/* Takes in a pass that has no more rows out. That may free the pass, and send rows. */
layac_status ly_task_take(ly_task *task, ly_pass *pass);

void ly_task_close(ly_task *task);

#endif
