/* The decision model costs hundreds of times what the head does, so it is tried in stages, and must earn
 * each. */
#include "teach/contest.h"

#include <math.h>

#include "base/error.h"

/* After so many examples, its best method must lead the head by so many standard errors. */
static const struct {
    size_t examples;
    double lead;
} STAGES[] = {{48, -1}, {192, 0.5}, {768, 1}, {2000, 1}};

static const double WINNING_LEAD = 1; /* Less is a tie, which the cheaper method wins. */

/* With the model alone so far behind, a blend must already be winning. */
static const double PLAIN_DEFICIT = -2;

typedef struct judge {
    const ly_question *question;
    ly_contest *contest;
    ly_mix priors[LY_METHODS];
    double *probabilities;
} judge;

static bool is_right(const ly_contest *contest, ly_method method, size_t row) {
    const float *all = contest->candidates[method].probabilities + row * contest->held.options;
    size_t best = 0;
    for (size_t i = 1; i < contest->held.options; i++) {
        best = all[i] > all[best] ? i : best;
    }
    return best == contest->held.examples[row].gold;
}

size_t ly_contest_right(const ly_contest *contest, ly_method method, size_t count) {
    size_t right = 0;
    for (size_t i = 0; i < count; i++) {
        right += is_right(contest, method, i);
    }
    return right;
}

double ly_contest_loss(const ly_contest *contest, ly_method method, size_t count) {
    const float *all = contest->candidates[method].probabilities;
    double loss = 0;
    for (size_t i = 0; i < count; i++) {
        loss -= log(fmax(all[i * contest->held.options + contest->held.examples[i].gold], 1e-12));
    }
    return loss / (double)count;
}

static void attempt(const judge *self, ly_method method, const ly_mix *mix, ly_selection selection) {
    const ly_held_out *held = &self->contest->held;
    ly_candidate *candidate = &self->contest->candidates[method];
    candidate->count = selection.count;
    for (size_t row = 0; row < selection.count; row++) {
        if (ly_selection_has(selection, held, row)) {
            ly_mix_apply_to(mix, held, row, self->probabilities);
            for (size_t i = 0; i < held->options; i++) {
                candidate->probabilities[row * held->options + i] = (float)self->probabilities[i];
            }
        }
    }
}

static void attempt_tags(const judge *self, const ly_mix *mix) {
    const ly_held_out *held = &self->contest->held;
    ly_candidate *candidate = &self->contest->candidates[LY_METHOD_EMBEDDER];
    candidate->count = held->count;
    for (size_t i = 0; i < held->count * held->options; i++) {
        const float linear[2] = {0, held->opinions[LY_OPINION_LINEAR][i]};
        ly_mix_apply(mix, (const float *const[LY_OPINIONS]){[LY_OPINION_LINEAR] = linear}, 2,
                     self->probabilities);
        candidate->probabilities[i] = (float)self->probabilities[1];
    }
}

static layac_status cross_validate(const judge *self, ly_method method, size_t count) {
    for (unsigned fold = 0; fold < LY_FOLDS; fold++) {
        ly_mix mix = self->priors[method];
        LY_TRY(
            ly_mix_fit(&self->contest->held, (ly_selection){count, LY_ALL_FOLDS ^ 1U << fold}, &mix, NULL));
        attempt(self, method, &mix, (ly_selection){count, 1U << fold});
    }
    return LAYAC_OK;
}

/* McNemar's statistic. */
static double lead_over_head(const ly_contest *contest, ly_method method) {
    double wins = 0;
    double losses = 0;
    for (size_t i = 0; i < contest->compared; i++) {
        const int lead = is_right(contest, method, i) - is_right(contest, LY_METHOD_EMBEDDER, i);
        wins += lead > 0;
        losses += lead < 0;
    }
    return (wins - losses) / sqrt(fmax(1, wins + losses));
}

/* The methods that need the model cost about the same, so the log loss picks among them. */
static ly_method best_challenger(const ly_contest *contest, ly_method last) {
    ly_method best = LY_METHOD_MODEL;
    for (ly_method method = LY_METHOD_CALIBRATED; method <= last; method++) {
        best = ly_contest_loss(contest, method, contest->compared) <
                       ly_contest_loss(contest, best, contest->compared)
                   ? method
                   : best;
    }
    return best;
}

static void take_answer(void *user, size_t row, const ly_answer *answer) {
    const judge *self = user;
    const ly_held_out *held = &self->contest->held;
    ly_opinion_of_answer(self->question, answer, held->opinions[LY_OPINION_MODEL] + row * held->options);
}

static layac_status challenge(judge *self, ly_teacher *teacher, bool has_head, ly_method *winner) {
    ly_contest *contest = self->contest;
    for (size_t stage = has_head ? 0 : LY_COUNT(STAGES) - 1; stage < LY_COUNT(STAGES); stage++) {
        const size_t count = ly_min(STAGES[stage].examples, contest->held.count);
        LY_TRY(ly_teacher_try(teacher, &(ly_trial){self->question, contest->held.examples, contest->compared,
                                                   count, take_answer, self}));
        contest->compared = count;
        attempt(self, LY_METHOD_MODEL, &self->priors[LY_METHOD_MODEL], (ly_selection){count, LY_ALL_FOLDS});
        LY_TRY(cross_validate(self, LY_METHOD_CALIBRATED, count));
        LY_TRY(has_head ? cross_validate(self, LY_METHOD_BLEND, count) : LAYAC_OK);
        *winner = best_challenger(contest, has_head ? LY_METHOD_BLEND : LY_METHOD_CALIBRATED);
        if (!has_head) {
            break;
        }
        const bool is_last = count == contest->held.count;
        const bool is_behind =
            lead_over_head(contest, best_challenger(contest, LY_METHOD_CALIBRATED)) < PLAIN_DEFICIT;
        if (lead_over_head(contest, *winner) <= (is_last || is_behind ? WINNING_LEAD : STAGES[stage].lead)) {
            *winner = LY_METHOD_EMBEDDER;
            break;
        }
        if (is_last) {
            break;
        }
    }
    return LAYAC_OK;
}

static layac_status allocate(judge *self, ly_arena *arena, float **biases) {
    ly_held_out *held = &self->contest->held;
    const size_t tried = ly_min(held->count, STAGES[LY_COUNT(STAGES) - 1].examples);
    *biases = ly_arena_alloc(arena, held->options, sizeof **biases);
    self->probabilities = ly_arena_alloc(arena, held->options, sizeof *self->probabilities);
    held->opinions[LY_OPINION_MODEL] = ly_arena_alloc(arena, tried * held->options, sizeof(float));
    bool has_all = *biases && self->probabilities && held->opinions[LY_OPINION_MODEL];
    for (size_t method = 0; method < LY_METHODS; method++) {
        ly_candidate *candidate = &self->contest->candidates[method];
        candidate->probabilities = ly_arena_alloc(
            arena, (method == LY_METHOD_EMBEDDER ? held->count : tried) * held->options, sizeof(float));
        has_all &= candidate->probabilities != NULL;
    }
    return has_all ? LAYAC_OK : ly_fail_memory();
}

layac_status ly_contest_run(ly_teacher *teacher, const ly_dataset *dataset, ly_arena *arena,
                            ly_lesson *lesson, ly_contest *contest) {
    const bool has_head = lesson->head.width > 0;
    if (!has_head) {
        contest->held = (ly_held_out){
            .examples = dataset->examples, .count = dataset->measured, .options = dataset->options};
    }
    judge self = {.question = &dataset->labels->question, .contest = contest};
    float *biases = NULL;
    LY_TRY(allocate(&self, arena, &biases));
    self.priors[LY_METHOD_MODEL] = (ly_mix){{[LY_OPINION_MODEL] = 1}};
    self.priors[LY_METHOD_CALIBRATED] = (ly_mix){{[LY_OPINION_MODEL] = 1}, biases};
    self.priors[LY_METHOD_BLEND] = (ly_mix){
        {lesson->mix.weights[LY_OPINION_LINEAR], lesson->mix.weights[LY_OPINION_NEAR], 0.5F}, biases};
    lesson->method = LY_METHOD_EMBEDDER;
    if (dataset->tags > 0) {
        attempt_tags(&self, &lesson->mix);
    } else if (has_head) {
        attempt(&self, LY_METHOD_EMBEDDER, &lesson->mix, (ly_selection){contest->held.count, LY_ALL_FOLDS});
    }
    if (!teacher->model || dataset->tags > 0) {
        contest->compared = contest->held.count;
        return LAYAC_OK;
    }
    LY_TRY(challenge(&self, teacher, has_head, &lesson->method));
    if (lesson->method == LY_METHOD_EMBEDDER) {
        return LAYAC_OK;
    }
    lesson->mix = self.priors[lesson->method];
    return lesson->method == LY_METHOD_MODEL
               ? LAYAC_OK
               : ly_mix_fit(&contest->held, (ly_selection){contest->compared, LY_ALL_FOLDS}, &lesson->mix,
                            NULL);
}
