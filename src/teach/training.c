/* An option's own text counts as one more example of it, in every fold. */
#include "teach/training.h"

#include <math.h>

#include "base/error.h"
#include "base/percentile.h"
#include "base/pool.h"
#include "teach/logistic.h"

enum {
    HELD_OUT_ENOUGH = 20000, /* Further folds would barely tighten the bound, */
    SEARCH_ENOUGH = 1500,    /* or change the choice of prior. */
    EXEMPLARS = 1024,        /* Shared among the options, within these limits for each: */
    EXEMPLARS_LEAST = 32,
    EXEMPLARS_MOST = 256
};

/* Clean labels like the first. Each further one is tried while the last was clearly better. */
static const double VARIANCES[] = {30, 5, 1, 0.2};
static const double CLEAR_GAIN = 0.005;

/* The share of texts like the examples that may be taken for unfamiliar. */
static const double UNFAMILIAR_SHARE = 0.04;

static const ly_mix USUAL_MIX = {{[LY_OPINION_LINEAR] = 1, [LY_OPINION_NEAR] = 0.5F}};

typedef struct trainer {
    const ly_training *order;
    ly_arena scratch;
    ly_head head;
    float *weights; /* The head's. */
    float *exemplars;
    size_t *starts;
    size_t *filled;
    size_t exemplars_each;

    float *centred;        /* The course's examples, then a place for each option's name. */
    const float **vectors; /* Those of one fit. */
    size_t *golds;
    const float **held_vectors;
    size_t fits;

    /* Of the fold that is being read. */
    ly_held_out *held;
    size_t fold;
} trainer;

static bool allocate_opinions(ly_arena *arena, ly_held_out *held) {
    held->opinions[LY_OPINION_LINEAR] = ly_arena_alloc(arena, held->count * held->options, sizeof(float));
    held->opinions[LY_OPINION_NEAR] = ly_arena_alloc(arena, held->count * held->options, sizeof(float));
    held->familiarity = ly_arena_alloc(arena, held->count, sizeof(float));
    return held->opinions[LY_OPINION_LINEAR] && held->opinions[LY_OPINION_NEAR] && held->familiarity;
}

static layac_status allocate(trainer *self, ly_arena *arena, ly_held_out *held, ly_held_out *spare) {
    const size_t width = self->order->width;
    const size_t options = held->options;
    const size_t rows = self->order->course->count + options;
    ly_arena *scratch = &self->scratch;
    self->exemplars_each = ly_min(EXEMPLARS_MOST, ly_max(EXEMPLARS_LEAST, EXEMPLARS / options));
    self->weights = ly_arena_alloc(arena, options * (width + 1), sizeof(float));
    self->exemplars =
        ly_arena_alloc(arena, ly_min(rows, options * self->exemplars_each) * width, sizeof(float));
    self->starts = ly_arena_alloc(arena, options + 1, sizeof(size_t));
    self->filled = ly_arena_alloc(scratch, options, sizeof(size_t));
    self->centred = ly_arena_alloc(scratch, rows * width, sizeof(float));
    self->vectors = (const float **)ly_arena_alloc(scratch, rows, sizeof(float *));
    self->held_vectors = (const float **)ly_arena_alloc(scratch, held->count, sizeof(float *));
    self->golds = ly_arena_alloc(scratch, rows, sizeof(size_t));
    held->examples = ly_arena_alloc(arena, held->count, sizeof *held->examples);
    *spare = *held;
    bool has_all = self->weights && self->exemplars && self->starts && self->filled && self->centred &&
                   self->vectors && self->held_vectors && self->golds && held->examples;
    has_all &= allocate_opinions(arena, held) && allocate_opinions(arena, spare);
    self->head = (ly_head){width, options, NULL, self->weights, self->exemplars, self->starts};
    return has_all ? LAYAC_OK : ly_fail_memory();
}

/* NULL for the name of an option that has none. */
static const float *gist_at(const ly_training *order, size_t row) {
    const ly_course *course = order->course;
    return row < course->count ? order->gists + course->examples[row].state * order->width
                               : order->names[row - course->count];
}

static layac_status centre(trainer *self, ly_arena *arena) {
    const ly_training *order = self->order;
    const size_t rows = order->course->count + self->head.options;
    float *mean = ly_arena_alloc(arena, order->width, sizeof *mean);
    double *sums = ly_arena_alloc(&self->scratch, order->width, sizeof *sums);
    if (!mean || !sums) {
        return ly_fail_memory();
    }
    double count = 0;
    for (size_t row = 0; row < rows; row++) {
        const float *gist = gist_at(order, row);
        for (size_t i = 0; gist && i < order->width; i++) {
            sums[i] += gist[i];
        }
        count += gist != NULL;
    }
    for (size_t i = 0; i < order->width; i++) {
        mean[i] = (float)(sums[i] / count);
    }
    self->head.mean = mean;
    for (size_t row = 0; row < rows; row++) {
        if (gist_at(order, row)) {
            ly_head_centre(&self->head, gist_at(order, row), self->centred + row * order->width);
        }
    }
    return LAYAC_OK;
}

/* The first of each option, which the course's order makes a fair sample. */
static void pick_exemplars(trainer *self, size_t count) {
    const size_t width = self->head.width;
    memset(self->filled, 0, self->head.options * sizeof *self->filled);
    for (size_t i = 0; i < count; i++) {
        self->filled[self->golds[i]]++;
    }
    for (size_t option = 0; option < self->head.options; option++) {
        self->starts[option + 1] = self->starts[option] + ly_min(self->filled[option], self->exemplars_each);
        self->filled[option] = self->starts[option];
    }
    for (size_t i = 0; i < count; i++) {
        if (self->filled[self->golds[i]] < self->starts[self->golds[i] + 1]) {
            memcpy(self->exemplars + self->filled[self->golds[i]]++ * width, self->vectors[i],
                   width * sizeof(float));
        }
    }
}

/* Fits the head to all but one fold; to all, for LY_FOLDS. */
static layac_status fit_without(trainer *self, size_t fold, double variance) {
    const ly_training *order = self->order;
    const ly_course *course = order->course;
    if (order->progress && !order->progress(order->progress_user, "Fitting", self->fits++, 0)) {
        return ly_fail(LAYAC_ERROR_CANCELLED, "teaching was cancelled");
    }
    size_t count = 0;
    for (size_t row = 0; row < course->count + self->head.options; row++) {
        if (row < course->count ? course->examples[row].fold != fold : gist_at(order, row) != NULL) {
            self->vectors[count] = self->centred + row * order->width;
            self->golds[count++] = row < course->count ? course->examples[row].gold : row - course->count;
        }
    }
    pick_exemplars(self, count);
    const ly_logistic problem = {self->vectors,      self->golds, count,         order->width,
                                 self->head.options, variance,    order->threads};
    return ly_logistic_fit(&problem, self->weights);
}

static void read_row(void *user, size_t row, size_t thread) {
    (void)thread;
    const trainer *self = user;
    ly_held_out *held = self->held;
    if (held->examples[row].fold == self->fold) {
        held->familiarity[row] = ly_head_read(&self->head, self->held_vectors[row],
                                              held->opinions[LY_OPINION_LINEAR] + row * held->options,
                                              held->opinions[LY_OPINION_NEAR] + row * held->options);
    }
}

static layac_status hold_out(trainer *self, size_t first_fold, size_t end_fold, double variance,
                             ly_held_out *held) {
    self->held = held;
    for (self->fold = first_fold; self->fold < end_fold; self->fold++) {
        LY_TRY(fit_without(self, self->fold, variance));
        ly_pool_run(self->order->threads, held->count, read_row, self);
    }
    return LAYAC_OK;
}

static size_t folds_for(const ly_course *course, size_t rows) {
    return ly_min(LY_FOLDS, ly_ceil_div(rows * LY_FOLDS, course->count));
}

/* Leaves the opinions of the best variance in `held`, for the folds that it tried. */
static layac_status choose_variance(trainer *self, size_t folds, ly_held_out *held, ly_held_out *spare,
                                    double *variance) {
    double least = INFINITY;
    for (size_t i = 0; i < LY_COUNT(VARIANCES); i++) {
        ly_mix mix = USUAL_MIX;
        double loss = 0;
        LY_TRY(hold_out(self, 0, folds, VARIANCES[i], spare));
        LY_TRY(ly_mix_fit(spare, (ly_selection){spare->count, (1U << folds) - 1}, &mix, &loss));
        if (i > 0 && loss >= least * (1 - CLEAR_GAIN)) {
            break;
        }
        const ly_held_out worse = *held;
        *held = *spare;
        *spare = worse;
        *variance = VARIANCES[i];
        least = loss;
    }
    return LAYAC_OK;
}

/* The conformal quantile. If the examples are too few to have one, a text must lie well below them all. */
static layac_status find_least_familiarity(trainer *self, const ly_held_out *held, float *least) {
    double *sorted = ly_arena_alloc(&self->scratch, held->count, sizeof *sorted);
    if (!sorted) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < held->count; i++) {
        sorted[i] = held->familiarity[i];
    }
    ly_sort_doubles(sorted, held->count);
    const double rank = UNFAMILIAR_SHARE * (double)(held->count + 1);
    *least = (float)(rank >= 1 ? sorted[(size_t)rank - 1] : sorted[0] - (1 - rank) * fabs(sorted[0]) / 2);
    return LAYAC_OK;
}

static layac_status train(trainer *self, ly_arena *arena, ly_lesson *lesson, ly_held_out *held) {
    const ly_course *course = self->order->course;
    const size_t folds = folds_for(course, HELD_OUT_ENOUGH);
    const size_t searched = folds_for(course, SEARCH_ENOUGH);
    *held = (ly_held_out){.options = course->question->option_count};
    for (size_t i = 0; i < course->count; i++) {
        held->count += course->examples[i].fold < folds;
    }
    ly_held_out spare;
    LY_TRY(allocate(self, arena, held, &spare));
    LY_TRY(centre(self, arena));
    for (size_t i = 0, row = 0; i < course->count; i++) {
        if (course->examples[i].fold < folds) {
            held->examples[row] = course->examples[i];
            self->held_vectors[row++] = self->centred + i * self->head.width;
        }
    }
    double variance = VARIANCES[0];
    LY_TRY(choose_variance(self, searched, held, &spare, &variance));
    LY_TRY(hold_out(self, searched, folds, variance, held));
    LY_TRY(fit_without(self, LY_FOLDS, variance));
    lesson->head = self->head;
    lesson->mix = USUAL_MIX;
    LY_TRY(ly_mix_fit(held, (ly_selection){held->count, LY_ALL_FOLDS}, &lesson->mix, NULL));
    return find_least_familiarity(self, held, &lesson->least_familiarity);
}

layac_status ly_training_run(const ly_training *training, ly_arena *arena, ly_lesson *lesson,
                             ly_held_out *held) {
    trainer self = {training};
    const layac_status status = train(&self, arena, lesson, held);
    ly_arena_free(&self.scratch);
    return status;
}
