/* Choosing how each question is answered, and saying so. */
#include "decide/plan.h"

#include <stdio.h>

#include "base/error.h"
#include "base/utf8.h"
#include "decide/narrowing.h"
#include "decide/scan.h"
#include "model/embedding.h"

/* "auto" narrows any choice with more options. Laya was trained on few, and upstream's shortlist keeps 20. */
enum { AUTO_FIT_MAX = 20 };

typedef struct planner {
    ly_query_plan *plan;
    ly_embedder_fn find_embedder;
    void *user;
    char no_embedder[256]; /* Why, once that is known. */
} planner;

static layac_status plan_one_row(ly_query_plan *plan, ly_question_plan *each) {
    each->method = LY_ONE_ROW;
    each->slots = each->question->option_count;
    return ly_prefix_build(&plan->arena, plan->model, each->question, plan->budget, &each->prefix);
}

static layac_status find_embedder(const planner *work) {
    ly_query_plan *plan = work->plan;
    if (!plan->embedder) {
        LY_TRY(work->find_embedder(work->user, plan->language == LY_ENGLISH, &plan->embedder));
    }
    return ly_embedding_check_model(plan->embedder);
}

static layac_status plan_any_narrowing(planner *work, ly_question_plan *each) {
    ly_query_plan *plan = work->plan;
    const ly_question *question = each->question;
    if (plan->language == LY_ANY_LANGUAGE) {
        plan->needs_language = true;
        return LAYAC_OK;
    }
    const layac_status status = work->no_embedder[0] ? LAYAC_ERROR_NOT_FOUND : find_embedder(work);
    if (status == LAYAC_OK) {
        LY_TRY(ly_shortlist_plan(plan, each));
        ly_warn(
            &plan->warnings,
            "%s: has %zu options, so a sentence embedder shortlisted %zu, and the probabilities cover only "
            "those",
            ly_question_path(question->id).text, question->option_count, each->slots);
        return LAYAC_OK;
    }
    if (status != LAYAC_ERROR_NOT_FOUND && status != LAYAC_ERROR_NETWORK) {
        return ly_fail_within(status, "%s: many_options needs an embedder",
                              ly_question_path(question->id).text);
    }
    if (!work->no_embedder[0]) {
        snprintf(work->no_embedder, sizeof work->no_embedder, "%s", layac_error_message());
        work->no_embedder[ly_utf8_valid_prefix(work->no_embedder, strlen(work->no_embedder))] = '\0';
    }
    ly_warn(
        &plan->warnings,
        "%s: has %zu options, so they met in a tournament, and the probabilities cover only the finalists; a "
        "shortlist would be faster, but: %s",
        ly_question_path(question->id).text, question->option_count, work->no_embedder);
    return ly_tournament_plan(plan, each);
}

/* One row if that serves, and else a shortlist or a tournament. */
static layac_status plan_as_needed(planner *work, ly_question_plan *each) {
    const ly_many_options *many = &work->plan->request->many_options;
    const size_t count = each->question->option_count;
    const bool is_auto = many->method == LY_AUTO;
    if (is_auto && count > (many->fit ? many->fit : ly_max(many->k, AUTO_FIT_MAX))) {
        return plan_any_narrowing(work, each);
    }
    const layac_status status = plan_one_row(work->plan, each);
    if (status == LAYAC_ERROR_REQUEST && count > many->k) {
        return plan_any_narrowing(work, each);
    }
    LY_TRY(status);
    const ly_prefix *prefix = &each->prefix;
    const bool is_crowded = is_auto ? prefix->option_cap > 0 && prefix->options_cut > 0 : prefix->room == 0;
    if ((is_crowded && count > many->k) || prefix->distinct_options < count) {
        return plan_any_narrowing(work, each);
    }
    return LAYAC_OK;
}

static layac_status plan_shortlist(const planner *work, ly_question_plan *each) {
    ly_query_plan *plan = work->plan;
    each->scores = ly_request_scores_of(plan->request, each->question);
    if (!each->scores && plan->language == LY_ANY_LANGUAGE) {
        plan->needs_language = true;
        return LAYAC_OK;
    }
    const layac_status status = each->scores ? LAYAC_OK : find_embedder(work);
    if (status != LAYAC_OK) {
        return ly_fail_within(status, "%s: a shortlist needs an embedder",
                              ly_question_path(each->question->id).text);
    }
    return ly_shortlist_plan(plan, each);
}

static layac_status plan_question(planner *work, ly_question_plan *each) {
    const ly_many_options *many = &work->plan->request->many_options;
    const size_t count = each->question->option_count;
    switch (each->question->type == LY_CHOICE ? many->method : LY_FIT) {
    case LY_KEEP_APART:
    case LY_AUTO:
        return plan_as_needed(work, each);
    case LY_SHORTLIST:
        return count > many->k ? plan_shortlist(work, each) : plan_one_row(work->plan, each);
    case LY_TOURNAMENT:
        return count > many->group_size ? ly_tournament_plan(work->plan, each)
                                        : plan_one_row(work->plan, each);
    default:
        return plan_one_row(work->plan, each);
    }
}

/* `told` has a flag for each bucket, since one warning serves all its questions. */
static void warn_of_question(ly_query_plan *plan, size_t index, bool *told) {
    const ly_question_plan *each = &plan->questions[index];
    ly_prefix_warn(&each->prefix, &plan->warnings);
    if (each->method != LY_ONE_ROW && each->question->order) {
        ly_warn(&plan->warnings, "%s: option_order was dropped, because the options were narrowed",
                ly_question_path(each->question->id).text);
    }
    const size_t bucket = ly_bucket_of(each->question->type, each->slots);
    const bool is_recalibrated = plan->learned->calibration || ly_learned_classifier(plan->learned, index);
    if (ly_model_traits_of(plan->model)->temperature_clamped[bucket] && !is_recalibrated && !told[bucket]) {
        told[bucket] = true;
        ly_warn(&plan->warnings,
                "%s: the checkpoint's temperature for %s is out of range and was clamped, so the "
                "probabilities of such questions are not calibrated",
                ly_question_path(each->question->id).text, ly_bucket_name(bucket));
    }
}

static layac_status admit_model(ly_query_plan *plan) {
    const ly_learned *learned = plan->learned;
    if (learned->calibration) {
        ly_calibration_check_model(learned->calibration, plan->model, &plan->warnings);
    }
    if (learned->needs_model) {
        LY_TRY(ly_taught_check_model(learned->file, plan->model));
    }
    plan->budget = plan->request->budget;
    return ly_budget_resolve(plan->model, &plan->budget);
}

layac_status ly_query_plan_open(ly_query_plan *plan, ly_embedder_fn find, void *user) {
    const ly_request *request = plan->request;
    if (!plan->learned->answers_all) {
        LY_TRY(admit_model(plan));
    }
    plan->questions = ly_arena_alloc(&plan->arena, request->question_count, sizeof *plan->questions);
    if (!plan->questions) {
        return ly_fail_memory();
    }
    planner work = {.plan = plan, .find_embedder = find, .user = user};
    bool told[LY_BUCKETS] = {false};
    for (size_t i = 0; i < request->question_count; i++) {
        ly_question_plan *each = &plan->questions[i];
        *each = (ly_question_plan){.query = plan, .question = &request->questions[i], .method = LY_NO_ROW};
        if (ly_learned_answers_alone(plan->learned, i)) {
            continue;
        }
        LY_TRY(plan_question(&work, each));
        if (plan->needs_language) {
            return LAYAC_OK;
        }
        warn_of_question(plan, i, told);
        if (!plan->tightest || each->prefix.room < plan->tightest->prefix.room) {
            plan->tightest = each;
        }
    }
    if (request->long_input.method == LY_SCAN) {
        LY_TRY(ly_scan_check(plan));
    }
    return ly_buffer_status(&plan->warnings.sentences);
}

void ly_query_plan_close(ly_query_plan *plan) {
    for (size_t i = 0; plan->questions && i < plan->request->question_count; i++) {
        ly_option_vectors_release(plan->questions[i].vectors);
    }
    ly_arena_free(&plan->arena);
    ly_warnings_free(&plan->warnings);
    layac_model_release(plan->embedder);
    layac_model_release(plan->model);
}

layac_status ly_question_plan_refuse_room(const ly_question_plan *plan) {
    const layac_status status = ly_fail_as(
        LAYAC_ERROR_REQUEST, "max_tokens_exceeded",
        "leaves %s room for the state in max_len, %zu tokens; raise max_len, lower head_max_len, or "
        "narrow the options with many_options",
        plan->prefix.room == 0 ? "no" : "too little", plan->query->budget.max_len);
    return ly_fail_in_question(status, plan->question);
}
