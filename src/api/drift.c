/* Drift: each share among recent answers is compared with the same share among the held-out ones. A change
 * counts if it is both large and far beyond chance, since a server tests again at every scrape. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arguments.h"
#include "base/tag.h"
#include "taught/taught.h"

enum { ANSWERS_MIN = 30, HELD_OUT_OF_VERSION_1 = 200 };

static const double CLEAR_DEVIATIONS = 4;
static const double LARGE_DIFFERENCE = 0.12;
static const double LARGE_RATIO = 3;
static const double NEGLIGIBLE_SHARE = 0.02;

typedef struct tally {
    const char *name; /* Its question's id, or its group's. */
    double answers;
    double unfamiliar;
    double unsure;
    double *picks; /* For each option. */
} tally;

struct layac_drift {
    pthread_mutex_t lock;
    ly_arena arena;
    layac_taught *taught;
    size_t window;
    tally tallies[]; /* For each classifier. */
};

layac_status layac_drift_create(layac_taught *taught, size_t window, layac_drift **drift) {
    LY_REQUIRE(drift);
    *drift = NULL;
    LY_REQUIRE(taught);
    const size_t count = taught->contents.questions->count;
    layac_drift *made = calloc(1, sizeof *made + count * sizeof *made->tallies);
    if (!made || pthread_mutex_init(&made->lock, NULL) != 0) {
        free(made);
        return ly_fail_memory();
    }
    made->taught = layac_taught_retain(taught);
    made->window = window;
    for (size_t i = 0; i < count; i++) {
        const ly_classifier *classifier = &taught->contents.classifiers[i];
        ly_span name = classifier->question.id;
        ly_span tag;
        if (classifier->head.is_tags) {
            ly_tag_split(name, &name, &tag);
        }
        tally *each = &made->tallies[i];
        each->name = ly_arena_copy(&made->arena, name);
        each->picks = ly_arena_alloc(&made->arena, classifier->question.option_count, sizeof *each->picks);
        if (!each->name || !each->picks) {
            layac_drift_free(made);
            return ly_fail_memory();
        }
    }
    *drift = made;
    return LAYAC_OK;
}

void layac_drift_free(layac_drift *drift) {
    if (drift) {
        pthread_mutex_destroy(&drift->lock);
        layac_taught_release(drift->taught);
        ly_arena_free(&drift->arena);
        free(drift);
    }
}

void layac_drift_add(layac_drift *drift, const char *id, size_t option, double confidence, bool unfamiliar) {
    const ly_classifier *classifier = drift && id ? ly_taught_find(drift->taught, ly_span_of(id)) : NULL;
    if (!classifier || option >= classifier->question.option_count) {
        return;
    }
    tally *own = &drift->tallies[classifier - drift->taught->contents.classifiers];
    pthread_mutex_lock(&drift->lock);
    if (drift->window > 0 && own->answers >= (double)drift->window) {
        own->answers /= 2;
        own->unfamiliar /= 2;
        own->unsure /= 2;
        for (size_t i = 0; i < classifier->question.option_count; i++) {
            own->picks[i] /= 2;
        }
    }
    own->answers++;
    own->unfamiliar += unfamiliar;
    own->unsure += confidence < classifier->profile.low_confidence;
    own->picks[option]++;
    pthread_mutex_unlock(&drift->lock);
}

/* A test of two proportions, on the arcsine scale, which also suits small shares. */
static bool has_changed(double now, double answers, double then, size_t held_out) {
    const double deviation = sqrt(1 / answers + 1 / (double)held_out) / 2;
    const bool is_large =
        fabs(now - then) >= LARGE_DIFFERENCE || now >= LARGE_RATIO * then + NEGLIGIBLE_SHARE;
    return answers >= ANSWERS_MIN && is_large &&
           fabs(asin(sqrt(now)) - asin(sqrt(then))) >= CLEAR_DEVIATIONS * deviation;
}

static void explain(layac_drift_reading *reading, const char *what, const char *label, double now,
                    double then) {
    snprintf(reading->message, sizeof reading->message,
             "%.120s has drifted: %ld%% of the %s%.120s, against %ld%% for the examples. The taught error "
             "rate may not hold; check a random sample, and teach again",
             ly_quote(ly_span_of(reading->id)).text, lround(100 * now), what, label, lround(100 * then));
}

/* `largest` is the largest change that has been explained. */
static void read_answers(const ly_classifier *classifier, const tally *own, double *largest,
                         layac_drift_reading *reading) {
    const ly_profile *profile = &classifier->profile;
    for (size_t i = classifier->head.is_tags;
         profile->held_out > 0 && own->answers > 0 && i < classifier->question.option_count; i++) {
        const double now = own->picks[i] / own->answers;
        const double shift = fabs(now - profile->shares[i]);
        reading->label_shift = fmax(reading->label_shift, shift);
        if (shift > *largest && has_changed(now, own->answers, profile->shares[i], profile->held_out)) {
            const ly_span label =
                classifier->head.is_tags ? classifier->question.id : ly_option_name(&classifier->question, i);
            explain(reading, "answers are ", ly_quote(label).text, now, profile->shares[i]);
            reading->answers = true;
            *largest = shift;
        }
    }
}

static void read_texts(const ly_profile *profile, const tally *own, layac_drift_reading *reading) {
    const size_t held_out = profile->held_out > 0 ? profile->held_out : HELD_OUT_OF_VERSION_1;
    const double usual = profile->held_out > 0 ? profile->unfamiliar : LY_UNFAMILIAR_SHARE;
    const double unsure = own->unsure / fmax(own->answers, 1);
    reading->unfamiliar = own->unfamiliar / fmax(own->answers, 1);
    if (reading->unfamiliar > usual && has_changed(reading->unfamiliar, own->answers, usual, held_out)) {
        explain(reading, "texts are unfamiliar", "", reading->unfamiliar, usual);
        reading->texts = true;
    } else if (unsure > LY_LOW_CONFIDENCE_SHARE &&
               has_changed(unsure, own->answers, LY_LOW_CONFIDENCE_SHARE, held_out)) {
        explain(reading, "answers have a low confidence", "", unsure, LY_LOW_CONFIDENCE_SHARE);
        reading->texts = true;
    }
}

bool layac_drift_read(layac_drift *drift, size_t index, layac_drift_reading *reading) {
    if (!drift || !reading) {
        return false;
    }
    const ly_classifier *classifiers = drift->taught->contents.classifiers;
    const size_t count = drift->taught->contents.questions->count;
    size_t first = 0;
    while (first < count && (classifiers[first].tag > 0 || index-- > 0)) {
        first++;
    }
    if (first == count) {
        return false;
    }
    *reading = (layac_drift_reading){.id = drift->tallies[first].name};
    double largest = 0;
    pthread_mutex_lock(&drift->lock);
    for (size_t i = first; i == first || (i < count && classifiers[i].tag > 0); i++) {
        read_answers(&classifiers[i], &drift->tallies[i], &largest, reading);
    }
    read_texts(&classifiers[first].profile, &drift->tallies[first], reading);
    pthread_mutex_unlock(&drift->lock);
    return true;
}
