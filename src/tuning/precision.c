/* What "auto" means, and how it proves itself on the weights at hand. */
#include "tuning/precision.h"

#include <stdio.h>

#include "base/error.h"
#include "tuning/rounded.h"
#include "tuning/sample.h"

/* Below this many operations a token, f32 answers in a few milliseconds, and a proof would never pay. */
enum { OPERATIONS_WORTH_PROVING = 1 << 22 };

/* Which of the early steps stay in floats, so that a narrow miss does not cost all of int8's speed. On the
 * English shapes, their products for attention are 4% of the work and cause a fifth of the squared error. */
typedef enum floats { NO_FLOATS, EARLY_ATTENTION, EARLY_STEPS } floats;

typedef struct candidate {
    const char *name;
    ly_precision precision;
    floats floats;
    const char *description;
} candidate;

/* The fastest is first, so none may be less exact than one before it. The last needs no trial. One that has a
 * precision's name is also what naming that precision gives. */
static const candidate CANDIDATES[] = {
    {"int8", LY_PRECISION_INT8, NO_FLOATS, "int8"},
    {"mixed-light", LY_PRECISION_INT8, EARLY_ATTENTION, "int8 with its first layers' attention in f32"},
    {"mixed", LY_PRECISION_INT8, EARLY_STEPS, "int8 with its first layers in f32"},
    {"bf16", LY_PRECISION_BF16, EARLY_STEPS, "bf16"},
    {"f32", LY_PRECISION_F32, NO_FLOATS, "f32"}};

enum { EXACT = LY_COUNT(CANDIDATES) - 1 };

/* What the cache keeps. */
typedef struct verdict {
    size_t chosen;
    ly_drift drifts[EXACT]; /* With no answers for a candidate that was not tried. */
} verdict;

static bool has(unsigned precisions, ly_precision precision) {
    return precisions & 1U << precision;
}

/* int4 or int8 for a quantized model, and f32 for any other. */
static ly_precision stored_precision(const ly_plan *plan) {
    ly_precision precision = LY_PRECISION_F32;
    for (const ly_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->weight.dtype == LY_Q4) {
            return LY_PRECISION_INT4;
        }
        precision = step->weight.dtype == LY_Q8 ? LY_PRECISION_INT8 : precision;
    }
    return precision;
}

static void mark_floats(layac_model *model, const candidate *choice) {
    ly_checkpoint *checkpoint = ly_model_checkpoint(model);
    checkpoint->mixture = choice->floats != NO_FLOATS ? choice->name : NULL;
    for (size_t i = 0; i < ly_early_step_count(&checkpoint->plan); i++) {
        ly_step *step = &checkpoint->plan.steps[i];
        step->keep_float = choice->floats == EARLY_STEPS ||
                           (choice->floats == EARLY_ATTENTION && step->epilogue == LY_EPILOGUE_ROPE);
    }
}

/* ---- A precision that was asked for ---- */

static const ly_rounding_goal FOUR_BITS = {LY_Q4, .with_embedding = false};

static layac_status round_to_4_bits(void *model, ly_cache_entry *entry) {
    return ly_rounded_make(model, FOUR_BITS, entry);
}

static layac_status use_4_bits(layac_model *model) {
    ly_checkpoint *checkpoint = ly_model_checkpoint(model);
    const ly_cache_recipe recipe = {
        .kind = "rounded-int4", .task = "Preparing 4-bit weights", .make = round_to_4_bits, .user = model};
    LY_TRY(ly_model_derive(model, recipe, &checkpoint->rounded));
    if (checkpoint->rounded.outcome == LY_CACHE_UNSAVED) {
        ly_model_notice(model, "with no cache to write to, the weights are rounded to 4 bits at every start; "
                               "'layac quantize' does it once");
    }
    ly_rounded_bind(&checkpoint->plan, FOUR_BITS, &checkpoint->rounded);
    return LAYAC_OK;
}

layac_status ly_precision_apply(layac_model *model, ly_precision precision) {
    LY_TRY(ly_model_check_precision(model, precision));
    const ly_precision stored = stored_precision(ly_model_traits_of(model)->plan);
    if (precision == LY_PRECISION_INT4 && stored == LY_PRECISION_INT8) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "%s is quantized to 8 bits; int4 needs the original checkpoint",
                       ly_model_checkpoint(model)->path);
    }
    if (precision == LY_PRECISION_INT4 && stored == LY_PRECISION_F32) {
        LY_TRY(use_4_bits(model));
    }
    for (size_t i = 0; i < LY_COUNT(CANDIDATES); i++) {
        if (strcmp(CANDIDATES[i].name, ly_precision_name(precision)) == 0) {
            mark_floats(model, &CANDIDATES[i]);
        }
    }
    return ly_model_compile(model, precision, true);
}

/* ---- The proof ---- */

static layac_status try_candidates(layac_model *model, const ly_outcomes *exact, verdict *result) {
    for (size_t i = 0; i < EXACT && result->chosen == EXACT; i++) {
        if (has(ly_model_traits_of(model)->facts.native, CANDIDATES[i].precision)) {
            char task[32];
            snprintf(task, sizeof task, "One-time check: %s", CANDIDATES[i].name);
            mark_floats(model, &CANDIDATES[i]);
            LY_TRY(ly_model_compile(model, CANDIDATES[i].precision, false));
            LY_TRY(ly_sample_drift(ly_sample_for_proof(), model, task, exact, &result->drifts[i]));
            result->chosen = result->drifts[i].passed ? i : EXACT;
        }
    }
    return LAYAC_OK;
}

/* One image at a time is in memory, and none is saved. A model that cannot answer in f32 stays there, and
 * the user's own request then shows the fault. */
static layac_status prove(void *model, ly_cache_entry *entry) {
    verdict result;
    memset(&result, 0, sizeof result); /* Its padding is saved too. */
    result.chosen = EXACT;
    LY_TRY(ly_model_compile(model, LY_PRECISION_F32, false));
    ly_outcomes exact;
    layac_status status = ly_sample_answer(ly_sample_for_proof(), model, "One-time check: f32", &exact);
    if (status == LAYAC_OK && ly_outcomes_count(&exact) > 0) {
        status = try_candidates(model, &exact, &result);
    }
    ly_outcomes_free(&exact);
    LY_TRY(status == LAYAC_ERROR_NUMERIC ? LAYAC_OK : status);
    return ly_cache_entry_copy(entry, (ly_span){(const char *)&result, sizeof result});
}

static layac_status settle(layac_model *model, ly_precision precision, const char *reason) {
    ly_json_put_string(ly_model_remarks(model), "precision_note", reason);
    LY_TRY(ly_buffer_status(ly_model_remarks(model)));
    return ly_model_compile(model, precision, true);
}

static layac_status follow(layac_model *model, const verdict *result, bool is_new) {
    ly_buffer *out = ly_model_remarks(model);
    size_t failures = 0;
    ly_json_open_member(out, "proof", '{');
    for (size_t i = 0; i < EXACT; i++) {
        if (result->drifts[i].answers > 0) {
            ly_json_open_member(out, CANDIDATES[i].name, '{');
            ly_drift_describe(&result->drifts[i], out);
            ly_buffer_putc(out, '}');
            failures += !result->drifts[i].passed;
        }
    }
    ly_buffer_putc(out, '}');
    const candidate *choice = &CANDIDATES[result->chosen];
    char reason[160];
    snprintf(reason, sizeof reason,
             failures > 0 ? "faster precisions change this model's answers too much, so it runs in %s"
             : result->chosen == EXACT ? "the model cannot answer the built-in set in %s"
                                       : "%s kept the answers of f32 on the built-in set",
             choice->description);
    if (is_new && failures > 0) {
        ly_model_notice(model, reason);
    }
    mark_floats(model, choice);
    return settle(model, choice->precision, reason);
}

static layac_status choose_by_proof(layac_model *model) {
    char kind[64];
    snprintf(kind, sizeof kind, "verdict-%s", ly_model_traits_of(model)->facts.kernels);
    const ly_cache_recipe recipe = {
        .kind = kind, .task = "One-time check", .only_to_save = true, .make = prove, .user = model};
    ly_cache_entry entry;
    LY_TRY(ly_model_derive(model, recipe, &entry));
    layac_status status = LAYAC_OK;
    if (entry.contents.bytes == sizeof(verdict)) {
        status = follow(model, (const verdict *)entry.contents.data, entry.outcome != LY_CACHE_FOUND);
    } else {
        static const char reason[] =
            "running in f32, as there is no cache to keep the check of faster precisions in; set LAYAC_CACHE "
            "to a folder that can be written, or name a precision";
        ly_model_notice(model, reason);
        status = settle(model, LY_PRECISION_F32, reason);
    }
    ly_cache_entry_close(&entry);
    return status;
}

layac_status ly_precision_choose(layac_model *model) {
    const ly_model_traits *traits = ly_model_traits_of(model);
    const ly_precision stored = stored_precision(traits->plan);
    const bool has_its_products = stored != LY_PRECISION_F32 && has(traits->facts.native, stored);
    if (has(traits->facts.native, LY_PRECISION_F16) && !has_its_products) {
        return settle(model, LY_PRECISION_F16, "the device's own precision");
    }
    if (stored != LY_PRECISION_F32 && has(traits->facts.precisions, stored)) {
        return settle(model, stored, "the precision that the model was quantized to");
    }
    if (!has(traits->facts.native, LY_PRECISION_INT8) && !has(traits->facts.native, LY_PRECISION_BF16)) {
        return settle(model, LY_PRECISION_F32, "the device has no instructions for a faster precision");
    }
    if (ly_model_operations_per_token(model) < OPERATIONS_WORTH_PROVING) {
        return settle(model, LY_PRECISION_F32, "the model is too small to need a faster precision");
    }
    return choose_by_proof(model);
}
