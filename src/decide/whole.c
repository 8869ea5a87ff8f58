/* Cutting windows, and choosing those that are read again. */
#include "decide/whole.h"

#include "base/error.h"

struct ly_window {
    ly_range range;
    double merit;
    bool chosen;
};

layac_status ly_whole_start(ly_whole *whole, const ly_question_plan *plan, ly_document *document) {
    *whole = (ly_whole){.plan = plan, .document = document};
    const size_t tokens = document->body.tokens.count;
    whole->count = ly_ceil_div(tokens, plan->prefix.room / 4);
    whole->windows = ly_arena_alloc(&whole->arena, whole->count, sizeof *whole->windows);
    whole->chosen = ly_arena_alloc(&whole->arena, whole->count, sizeof *whole->chosen);
    if (!whole->windows || !whole->chosen) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < whole->count; i++) {
        whole->windows[i].range = (ly_range){i * tokens / whole->count, (i + 1) * tokens / whole->count};
    }
    return ly_document_index(document);
}

layac_status ly_whole_next(const ly_whole *whole, ly_pass *pass) {
    bool fits = false;
    pass->range = whole->windows[pass->window].range;
    pass->screening = whole->plan->vectors != NULL;
    pass->body = ly_document_body_of(whole->document, pass->range);
    return ly_pass_set_text(pass, ly_document_text_of(whole->document, pass->range), &fits);
}

layac_status ly_whole_weigh(ly_whole *whole, const ly_pass *pass) {
    const ly_answer *answer = &pass->answer;
    whole->windows[pass->window].merit =
        pass->screening
            ? pass->relevance
            : answer->probabilities[answer->question->type == LY_NOUL ? 1 : ly_answer_best(answer)];
    return LAYAC_OK;
}

layac_status ly_whole_gather(ly_whole *whole, ly_pass *pass) {
    for (size_t i = 0; i < whole->count; i++) {
        pass->window = whole->windows[i].merit > whole->windows[pass->window].merit ? i : pass->window;
    }
    pass->range = whole->windows[pass->window].range;
    pass->body = ly_document_body_of(whole->document, pass->range);
    whole->chosen[whole->chosen_count++] = pass->range;
    bool fits = false;
    return ly_pass_set_text(pass, ly_document_text_of(whole->document, pass->range), &fits);
}

void ly_whole_close(ly_whole *whole) {
    ly_arena_free(&whole->arena);
}
