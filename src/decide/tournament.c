/* Upstream's tournament: options meet in groups, and the winners go on until one row holds them all. */
#include "base/error.h"
#include "decide/narrowing.h"

typedef struct ly_group {
    ly_prefix prefix;
    size_t first; /* Among the labels that are still in. */
} ly_group;

layac_status ly_tournament_plan(ly_query_plan *query, ly_question_plan *plan) {
    plan->method = LY_BY_TOURNAMENT;
    const size_t asked = ly_min(query->request->many_options.group_size, plan->question->option_count);
    ly_question *unordered = ly_arena_alloc(&query->arena, 1, sizeof *unordered);
    if (!unordered) {
        return ly_fail_memory();
    }
    *unordered = *plan->question;
    unordered->order = NULL;
    plan->slots = asked;
    LY_TRY(ly_prefix_survey(&query->arena, query->model, unordered, query->budget,
                            ly_query_plan_pools_twins(query), &plan->slots, &plan->prefix));
    if (plan->slots < asked) {
        ly_warn(&query->warnings,
                "%s: the tournament's groups hold %zu options, not %zu, which would be cut until some read "
                "the same",
                ly_question_path(plan->question->id).text, plan->slots, asked);
    }
    return LAYAC_OK;
}

static size_t first_twin_of(const ly_question_plan *plan, size_t option) {
    return plan->prefix.first_twin && ly_query_plan_pools_twins(plan->query) ? plan->prefix.first_twin[option]
                                                                             : option;
}

/* Groups come back in order, so a winner overwrites only labels whose group has been decided. */
layac_status ly_tournament_take_group(ly_pass *pass, const ly_row *row, const ly_row_outputs *outputs) {
    const ly_group *decided = &pass->groups[row->index];
    ly_answer answer = {0};
    LY_TRY(ly_pass_read(pass, &decided->prefix, row, outputs, &answer));
    pass->labels[row->index] = pass->labels[decided->first + ly_answer_best(&answer)];
    return LAYAC_OK;
}

layac_status ly_tournament_play_round(ly_pass *pass) {
    const size_t entrants = pass->label_count;
    const size_t count = ly_ceil_div(entrants, pass->plan->slots);
    if (count <= 1) {
        return ly_pass_send_final(pass);
    }
    ly_group *groups = ly_arena_alloc(&pass->arena, count, sizeof *groups);
    if (!groups) {
        return ly_fail_memory();
    }
    pass->groups = groups;
    pass->step = LY_PASS_GROUPS;
    pass->label_count = count;
    pass->rounds++;
    for (size_t i = 0; i < count; i++) {
        size_t first = i * entrants / count;
        groups[i].first = first;
        LY_TRY(ly_pass_build_prefix(pass, pass->labels + first, (i + 1) * entrants / count - first,
                                    &groups[i].prefix));
        LY_TRY(ly_pass_send(pass, ly_prompt_row(&groups[i].prefix, &pass->body), i));
    }
    return LAYAC_OK;
}

layac_status ly_tournament_start(ly_pass *pass) {
    const size_t count = pass->plan->question->option_count;
    pass->labels = ly_arena_alloc(&pass->arena, count, sizeof *pass->labels);
    if (!pass->labels) {
        return ly_fail_memory();
    }
    for (size_t option = 0; option < count; option++) {
        if (first_twin_of(pass->plan, option) == option) {
            pass->labels[pass->label_count++] = option;
        }
    }
    return ly_tournament_play_round(pass);
}

layac_status ly_tournament_share_among_twins(ly_pass *pass, const size_t **kept, size_t *kept_count) {
    const ly_question_plan *plan = pass->plan;
    const size_t count = plan->question->option_count;
    if (!plan->prefix.first_twin) {
        return LAYAC_OK;
    }
    struct {
        size_t sharers;
        bool is_finalist;
        double probability;
    } *tally = ly_arena_alloc(&pass->arena, count, sizeof *tally);
    double *probabilities = ly_arena_alloc(&pass->arena, count, sizeof *probabilities);
    size_t *sharing = ly_arena_alloc(&pass->arena, count, sizeof *sharing);
    if (!tally || !probabilities || !sharing) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < pass->label_count; i++) {
        tally[pass->labels[i]].is_finalist = true;
        tally[pass->labels[i]].probability = pass->answer.probabilities[i];
    }
    for (size_t option = 0; option < count; option++) {
        tally[first_twin_of(plan, option)].sharers++;
    }
    *kept = sharing;
    *kept_count = 0;
    for (size_t option = 0; option < count; option++) {
        size_t first = first_twin_of(plan, option);
        if (tally[first].is_finalist) {
            probabilities[*kept_count] = tally[first].probability / (double)tally[first].sharers;
            sharing[(*kept_count)++] = option;
        }
    }
    pass->answer.probabilities = probabilities;
    return ly_question_narrow(&pass->arena, plan->question, sharing, *kept_count, &pass->answer.question);
}
