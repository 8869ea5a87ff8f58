/* The centres that stand for the examples in a taught file. None is a single example's vector. */
#ifndef LY_TEACH_CENTRES_H
#define LY_TEACH_CENTRES_H

#include "layac.h"

typedef struct ly_point {
    const float *vector;
    size_t label;
    bool may_stray; /* It may be left out for being unlike the rest of its label. */
} ly_point;

typedef struct ly_clustering {
    const ly_point *points;
    size_t count;
    size_t width;
    size_t labels;
    const float *const *names; /* For each label, a vector that is a centre as it is; or NULL. */
} ly_clustering;

/* The most centres that so many points can get. */
size_t ly_centres_room(size_t count, size_t labels);

/* Writes centres of length 1, by label; and `starts`, [labels + 1], as a head has them. */
layac_status ly_centres_find(const ly_clustering *problem, float *centres, size_t *starts);

#endif
