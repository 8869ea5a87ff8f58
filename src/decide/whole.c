/* Choosing the windows that are read again, and tempering the answer. */
#include "decide/whole.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "decide/windows.h"

enum {
    WINDOW_MIN = 64,         /* Tokens. A request is lost in much more text than this. */
    WINDOW_PER_QUESTION = 2, /* Every window repeats the question, so it is this many times as long. */
    JOINT_TOKENS = 4         /* Allowed for each passage's separator and ends. */
};

static const char SEPARATOR[] = " ... ";

/* A noul is also asked of this, to tell windows that speak against it from those that say nothing of it. */
static const char NEUTRAL[] = "The table stands by the window, and the door is green.";

/* Windows for the last row: the one of most merit, the earliest, or the one of median merit. */
typedef enum wish { BEST, OPENING, TYPICAL } wish;

/* In the order of need. A noul gets little text, since more would drown a request. A choice or a score is
 * helped by more evidence. */
static const wish NOUL_WISHES[] = {BEST, OPENING, TYPICAL};
static const wish OTHER_WISHES[LY_WHOLE_PASSAGES_MAX] = {BEST, OPENING, BEST, OPENING, BEST};

/* So a yes of 0.9 in the last row stands, however long the state. */
static const double CHANCE_MAX = 9;

typedef struct ly_whole_window {
    ly_range range;
    size_t rank; /* Among the voters, from 1 for the opening. 0 for a window that may not decide. */
    double merit;
    bool is_chosen;
} ly_whole_window;

/* ---- Windows ---- */

/* A conversation opens with its newest turn. A state with no prose is decided by what it has. */
static void rank_windows(ly_whole *whole, const ly_window *cut) {
    bool has_prose = false;
    for (size_t i = 0; i < whole->count; i++) {
        has_prose |= cut[i].is_prose;
    }
    for (size_t i = 0; i < whole->count; i++) {
        const size_t at = whole->document->body.keep_end ? whole->count - 1 - i : i;
        whole->windows[at].range = cut[at].range;
        if (cut[at].is_prose || !has_prose) {
            whole->voters[whole->voter_count++] = &whole->windows[at];
            whole->windows[at].rank = whole->voter_count;
        }
    }
}

layac_status ly_whole_start(ly_whole *whole, const ly_question_plan *plan, ly_document *document) {
    *whole = (ly_whole){.plan = plan, .document = document};
    LY_TRY(ly_document_index(document));
    const size_t room = plan->prefix.room;
    const size_t question = plan->vectors ? 0 : plan->query->budget.max_len - room;
    ly_buffer cut = {0};
    ly_windows_cut(document,
                   ly_min(ly_max(WINDOW_MIN, WINDOW_PER_QUESTION * question), room / 2 - JOINT_TOKENS), &cut);
    whole->count = cut.bytes / sizeof(ly_window);
    whole->passes = whole->count + (plan->question->type == LY_NOUL);
    whole->windows = ly_arena_alloc(&whole->arena, whole->count, sizeof *whole->windows);
    whole->voters =
        (ly_whole_window **)ly_arena_alloc(&whole->arena, whole->count, sizeof(ly_whole_window *));
    const bool pools = plan->method == LY_ONE_ROW;
    whole->pooled =
        pools ? ly_arena_alloc(&whole->arena, plan->question->option_count, sizeof(double)) : NULL;
    const bool failed = cut.failed || !whole->windows || !whole->voters || (pools && !whole->pooled);
    if (!failed) {
        rank_windows(whole, (const ly_window *)cut.data);
    }
    ly_buffer_free(&cut);
    return failed ? ly_fail_memory() : LAYAC_OK;
}

/* A window is read as if it were a state of its own. Should its text then need more tokens than there is room
 * for, it keeps the tokens that it had within the state. */
layac_status ly_whole_next(const ly_whole *whole, ly_pass *pass) {
    bool fits = false;
    if (pass->window == whole->count) { /* If even this does not fit, the empty state serves. */
        return ly_pass_set_text(pass, ly_span_of(NEUTRAL), &fits);
    }
    pass->range = whole->windows[pass->window].range;
    pass->screening = whole->plan->vectors != NULL;
    pass->body = ly_document_body_of(whole->document, pass->range);
    return ly_pass_set_text(pass, ly_document_text_of(whole->document, pass->range), &fits);
}

/* People say early what they write about, so for a choice or a score the n-th window weighs 1/n. */
void ly_whole_weigh(ly_whole *whole, const ly_pass *pass) {
    if (pass->window == whole->count) {
        whole->neutral = pass->answer.probabilities[1];
        return;
    }
    ly_whole_window *window = &whole->windows[pass->window];
    if (window->rank == 0 || pass->screening) {
        window->merit = pass->relevance;
        return;
    }
    const ly_answer *answer = &pass->answer;
    const bool is_noul = answer->question->type == LY_NOUL;
    const double weight = is_noul ? 1 : 1 / (double)window->rank;
    window->merit = answer->probabilities[is_noul ? 1 : ly_answer_best(answer)];
    whole->pooled_weight += weight;
    for (size_t i = 0; whole->pooled && i < answer->question->option_count; i++) {
        whole->pooled[i] += weight * answer->probabilities[i];
    }
}

/* ---- The last row ---- */

static int by_merit(const void *left, const void *right) {
    const ly_whole_window *a = *(ly_whole_window *const *)left;
    const ly_whole_window *b = *(ly_whole_window *const *)right;
    if (a->merit != b->merit) {
        return a->merit > b->merit ? -1 : 1;
    }
    return a->rank < b->rank ? -1 : 1;
}

/* The voters are sorted. A wish for a window that is already chosen goes to the next. NULL if none is left.
 */
static ly_whole_window *grant(const ly_whole *whole, wish kind) {
    ly_whole_window *found = NULL;
    for (size_t i = kind == TYPICAL ? whole->voter_count / 2 : 0; i < whole->voter_count; i++) {
        ly_whole_window *each = whole->voters[i];
        if (!each->is_chosen && (!found || (kind == OPENING && each->rank < found->rank))) {
            found = each;
        }
    }
    return found;
}

static int by_place(const void *left, const void *right) {
    return ((const ly_range *)left)->start < ((const ly_range *)right)->start ? -1 : 1;
}

static void choose_passages(ly_whole *whole) {
    const bool is_noul = whole->plan->question->type == LY_NOUL;
    size_t room = whole->plan->prefix.room;
    for (size_t i = 0; i < (is_noul ? LY_COUNT(NOUL_WISHES) : LY_COUNT(OTHER_WISHES)); i++) {
        ly_whole_window *window = grant(whole, (is_noul ? NOUL_WISHES : OTHER_WISHES)[i]);
        const size_t tokens = window ? window->range.end - window->range.start + JOINT_TOKENS : SIZE_MAX;
        if (window && tokens <= room) {
            window->is_chosen = true;
            whole->chosen[whole->chosen_count++] = window->range;
            room -= tokens;
        }
    }
}

/* The passages keep the state's order, and those that touch become one. But a noul's best window never comes
 * last, where a model would take it for the text's last word: one line of thanks would make a tirade polite.
 */
static void arrange_passages(ly_whole *whole) {
    ly_range *chosen = whole->chosen;
    const ly_range best = whole->voters[0]->range;
    const size_t count = whole->chosen_count;
    qsort(chosen, count, sizeof *chosen, by_place);
    if (whole->plan->question->type == LY_NOUL && !whole->document->body.keep_end && count > 2 &&
        chosen[count - 1].start == best.start) {
        chosen[count - 1] = chosen[count - 2];
        chosen[count - 2] = best;
    }
    whole->chosen_count = 1;
    for (size_t i = 1; i < count; i++) {
        ly_range *last = &chosen[whole->chosen_count - 1];
        if (last->start < chosen[i].start && chosen[i].start <= last->end) {
            last->end = chosen[i].end;
        } else {
            chosen[whole->chosen_count++] = chosen[i];
        }
    }
}

layac_status ly_whole_gather(ly_whole *whole, ly_pass *pass) {
    qsort((void *)whole->voters, whole->voter_count, sizeof(ly_whole_window *), by_merit);
    const ly_whole_window *best = whole->voters[0];
    pass->window = (size_t)(best - whole->windows);
    pass->range = best->range;
    pass->body = ly_document_body_of(whole->document, best->range);
    choose_passages(whole);
    arrange_passages(whole);
    ly_buffer joined = {0};
    for (size_t i = 0; i < whole->chosen_count; i++) {
        const ly_span passage = ly_document_text_of(whole->document, whole->chosen[i]);
        ly_buffer_puts(&joined, i > 0 ? SEPARATOR : "");
        ly_buffer_append(&joined, passage.data, passage.bytes);
    }
    const ly_span text = {joined.failed ? NULL : ly_arena_copy(&pass->arena, ly_buffer_span(&joined)),
                          joined.bytes};
    ly_buffer_free(&joined);
    bool fits = false;
    LY_TRY(text.data ? ly_pass_set_text(pass, text, &fits) : ly_fail_memory());
    if (!fits) { /* The best window is read alone. */
        whole->chosen[0] = best->range;
        whole->chosen_count = 1;
    }
    return LAYAC_OK;
}

/* ---- The answer ---- */

static double odds_of(double probability) {
    const double kept_finite = fmin(fmax(probability, 1e-9), 1 - 1e-9);
    return kept_finite / (1 - kept_finite);
}

/* The odds that the state holds a yes somewhere. They are divided among the best window and as many others as
 * would say yes if all were like the typical one.
 *
 * Some models lose a request among the other passages of the last row. So the best window also counts alone,
 * if it is far ahead of the second, and the rest do not speak against it, as insults do against one thanks.
 */
static double odds_of_a_find(const ly_whole *whole, double last_row) {
    const size_t count = whole->voter_count;
    const double typical = whole->voters[count / 2]->merit;
    const double chance = 1 + (double)(count - 1) * typical;
    const double together = odds_of(last_row) / fmin(chance, CHANCE_MAX);
    if (count < 2 || 2 * odds_of(typical) < odds_of(whole->neutral)) {
        return together;
    }
    const double rival = CHANCE_MAX * odds_of(whole->voters[1]->merit);
    return fmax(together, odds_of(whole->voters[0]->merit) / fmax(chance, rival));
}

/* A noul is yes if the windows say so on average, or if a yes is found. Any other answer is the mean of the
 * last row's and the windows', so it is sure only where they agree. */
void ly_whole_conclude(const ly_whole *whole, ly_answer *answer) {
    double *probabilities = answer->probabilities;
    if (answer->question->type == LY_NOUL) {
        const double found = odds_of_a_find(whole, probabilities[1]);
        probabilities[1] = fmax(found / (1 + found), whole->pooled[1] / whole->pooled_weight);
        probabilities[0] = 1 - probabilities[1];
        return;
    }
    for (size_t i = 0; whole->pooled && i < answer->question->option_count; i++) {
        probabilities[i] = (probabilities[i] + whole->pooled[i] / whole->pooled_weight) / 2;
    }
}

void ly_whole_close(ly_whole *whole) {
    ly_arena_free(&whole->arena);
}
