/* Each label's examples are halved along their main axis, again and again. That is done twice: the second
 * time without the examples that the first found least typical, so that strays and wrong labels get no
 * centre. */
#include "teach/centres.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "model/embedding.h"
#include "taught/head.h"

enum {
    MEMBERS_MIN = 4, /* Of a centre. A label with two or three examples has one centre of them all. */
    CENTRES = 256,   /* Shared among the labels, but for so many each: */
    CENTRES_EACH_MIN = 16,
    POWER_STEPS = 3,
    ATYPICAL_PERCENT = 6
};

typedef struct member {
    ly_point point;
    size_t index; /* Among the points. */
    size_t centre;
    float key; /* Its place on an axis, or how typical it is. */
} member;

typedef struct clustering {
    const ly_clustering *problem;
    member *members;
    size_t count;
    float *centres;
    size_t *starts;
    size_t made;
    float *lengths; /* Of each centre's sum. */
    float *axis;    /* [2, width] */
} clustering;

static size_t centres_each(size_t labels) {
    return ly_max(CENTRES_EACH_MIN, CENTRES / labels);
}

size_t ly_centres_room(size_t count, size_t labels) {
    return ly_min(count / 2, labels * centres_each(labels)) + labels;
}

static int by_key(const void *left, const void *right) {
    const member *a = left;
    const member *b = right;
    if (a->key != b->key) {
        return a->key < b->key ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

static int by_label(const void *left, const void *right) {
    const member *a = left;
    const member *b = right;
    if (a->point.label != b->point.label) {
        return a->point.label < b->point.label ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

/* Sorts by the main axis, found by power iteration, and returns how many lie before the mean. */
static size_t sort_along_axis(const clustering *self, member *members, size_t count, const float *sum) {
    const size_t width = self->problem->width;
    float *axis = self->axis;
    float *next = axis + width;
    memcpy(next, members[0].point.vector, width * sizeof *next);
    ly_vector_add(next, -1, members[count - 1].point.vector, width);
    size_t before = 0;
    for (size_t step = 0; step < POWER_STEPS; step++) {
        memcpy(axis, next, width * sizeof *axis);
        memset(next, 0, width * sizeof *next);
        ly_vector_normalize(axis, width);
        const float middle = ly_embedding_dot(axis, sum, width) / (float)count;
        before = 0;
        for (member *each = members; each < members + count; each++) {
            each->key = ly_embedding_dot(axis, each->point.vector, width) - middle;
            ly_vector_add(next, each->key, each->point.vector, width);
            before += each->key < 0;
        }
    }
    qsort(members, count, sizeof *members, by_key);
    return before;
}

/* NOLINTNEXTLINE(misc-no-recursion): each half has at most three quarters of the members. */
static void split(clustering *self, member *members, size_t count, size_t members_min) {
    const size_t width = self->problem->width;
    float *sum = self->centres + self->made * width;
    memset(sum, 0, width * sizeof *sum);
    for (member *each = members; each < members + count; each++) {
        ly_vector_add(sum, 1, each->point.vector, width);
        each->centre = self->made;
    }
    if (count < 2 * members_min) {
        self->lengths[self->made++] = sqrtf(ly_embedding_dot(sum, sum, width));
        ly_vector_normalize(sum, width);
        return;
    }
    const size_t margin = ly_max(members_min, count / 4);
    const size_t half = ly_min(ly_max(sort_along_axis(self, members, count, sum), margin), count - margin);
    split(self, members, half, members_min);
    split(self, members + half, count - half, members_min);
}

static void cluster(clustering *self, bool with_names) {
    const ly_clustering *problem = self->problem;
    qsort(self->members, self->count, sizeof *self->members, by_label);
    self->made = 0;
    for (size_t label = 0, first = 0, end = 0; label < problem->labels; label++, first = end) {
        while (end < self->count && self->members[end].point.label == label) {
            end++;
        }
        if (end - first > 1) {
            split(self, self->members + first, end - first,
                  ly_max(MEMBERS_MIN, ly_ceil_div(end - first, centres_each(problem->labels))));
        }
        if (with_names && problem->names[label]) {
            memcpy(self->centres + self->made++ * problem->width, problem->names[label],
                   problem->width * sizeof(float));
        }
        self->starts[label + 1] = self->made;
    }
}

/* The cosine with the nearest centre of its label, as that would be without the member itself. */
static float typicality(const clustering *self, const member *which) {
    const size_t width = self->problem->width;
    float nearest = 0;
    for (size_t i = self->starts[which->point.label]; i < self->starts[which->point.label + 1]; i++) {
        float cosine = ly_embedding_dot(self->centres + i * width, which->point.vector, width);
        if (i == which->centre) {
            const float length = self->lengths[i];
            cosine = (length * cosine - 1) / sqrtf(fmaxf(1e-6F, length * (length - 2 * cosine) + 1));
        }
        nearest = fmaxf(nearest, cosine);
    }
    return nearest;
}

/* A label loses a third of its examples at most. `counts` is scratch, [2, labels]. */
static void drop_atypical(clustering *self, size_t *counts) {
    size_t *dropped = counts + self->problem->labels;
    size_t candidates = 0;
    for (member *each = self->members; each < self->members + self->count; each++) {
        each->key = each->point.may_stray ? typicality(self, each) : 2;
        candidates += each->point.may_stray;
        counts[each->point.label]++;
    }
    qsort(self->members, self->count, sizeof *self->members, by_key);
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        const size_t label = self->members[i].point.label;
        if (100 * i < ATYPICAL_PERCENT * candidates && dropped[label] < counts[label] / 3 &&
            counts[label] - dropped[label] > MEMBERS_MIN) {
            dropped[label]++;
        } else {
            self->members[kept++] = self->members[i];
        }
    }
    self->count = kept;
}

layac_status ly_centres_find(const ly_clustering *problem, float *centres, size_t *starts) {
    ly_arena arena = {0};
    clustering self = {.problem = problem, .count = problem->count};
    self.centres = centres;
    self.starts = starts;
    self.members = ly_arena_alloc(&arena, problem->count + 1, sizeof *self.members);
    self.lengths = ly_arena_alloc(&arena, ly_centres_room(problem->count, problem->labels), sizeof(float));
    self.axis = ly_arena_alloc(&arena, 2 * problem->width, sizeof(float));
    size_t *counts = ly_arena_alloc(&arena, 2 * problem->labels, sizeof *counts);
    const bool has_all = self.members && self.lengths && self.axis && counts;
    if (has_all) {
        for (size_t i = 0; i < problem->count; i++) {
            self.members[i] = (member){.point = problem->points[i], .index = i};
        }
        cluster(&self, false);
        drop_atypical(&self, counts);
        cluster(&self, true);
    }
    ly_arena_free(&arena);
    return has_all ? LAYAC_OK : ly_fail_memory();
}
