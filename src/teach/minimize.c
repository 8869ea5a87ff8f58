/* The two-loop recursion, with a backtracking line search. */
#include "teach/minimize.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "model/embedding.h"
#include "taught/head.h"

enum { HISTORY = 6, HALVINGS_MAX = 20 };

typedef struct descent {
    const ly_objective *objective;
    size_t size;
    double value;
    float *point;
    float *gradient;
    float *direction;
    float *moves[HISTORY]; /* A ring of steps, and of how each changed the gradient. */
    float *turns[HISTORY];
    float curvatures[HISTORY];
    size_t steps;
} descent;

static void find_direction(descent *self) {
    const size_t size = self->size;
    const size_t known = ly_min(self->steps, HISTORY);
    float *direction = self->direction;
    float shares[HISTORY] = {0};
    memcpy(direction, self->gradient, size * sizeof *direction);
    for (size_t age = 1; age <= known; age++) {
        const size_t i = (self->steps - age) % HISTORY;
        shares[i] = ly_embedding_dot(self->moves[i], direction, size) / self->curvatures[i];
        ly_vector_add(direction, -shares[i], self->turns[i], size);
    }
    const size_t last = (self->steps + HISTORY - 1) % HISTORY;
    const float scale =
        known > 0 ? self->curvatures[last] / ly_embedding_dot(self->turns[last], self->turns[last], size)
                  : 1 / fmaxf(1, sqrtf(ly_embedding_dot(direction, direction, size)));
    for (size_t i = 0; i < size; i++) {
        direction[i] *= scale;
    }
    for (size_t age = known; age > 0; age--) {
        const size_t i = (self->steps - age) % HISTORY;
        const float back = ly_embedding_dot(self->turns[i], direction, size) / self->curvatures[i];
        ly_vector_add(direction, shares[i] - back, self->moves[i], size);
    }
}

/* Returns whether another step can follow. The new point is tried in the ring's oldest place. */
static bool take_step(descent *self) {
    const size_t size = self->size;
    const size_t slot = self->steps % HISTORY;
    float *point = self->moves[slot];
    float *gradient = self->turns[slot];
    const double slope = ly_embedding_dot(self->gradient, self->direction, size);
    for (int halvings = 0; halvings < HALVINGS_MAX && slope > 0; halvings++) {
        const float length = ldexpf(1, -halvings);
        memcpy(point, self->point, size * sizeof *point);
        ly_vector_add(point, -length, self->direction, size);
        const double value = self->objective->evaluate(self->objective->user, point, gradient);
        if (value <= self->value - 1e-4 * length * slope) {
            for (size_t i = 0; i < size; i++) {
                const float moved = point[i];
                const float turned = gradient[i];
                point[i] -= self->point[i];
                gradient[i] -= self->gradient[i];
                self->point[i] = moved;
                self->gradient[i] = turned;
            }
            self->value = value;
            self->curvatures[slot] = ly_embedding_dot(point, gradient, size);
            self->steps++;
            return self->curvatures[slot] > 1e-20F;
        }
    }
    return false;
}

layac_status ly_minimize(const ly_objective *objective, float *point) {
    const size_t size = objective->size;
    float *memory = calloc((2 + 2 * HISTORY) * size, sizeof *memory);
    if (!memory) {
        return ly_fail_memory();
    }
    descent self = {objective, size, .gradient = memory, .direction = memory + size};
    self.point = point;
    for (size_t i = 0; i < HISTORY; i++) {
        self.moves[i] = memory + (2 + 2 * i) * size;
        self.turns[i] = self.moves[i] + size;
    }
    self.value = objective->evaluate(objective->user, point, self.gradient);
    for (size_t slow = 0; slow < 2 && self.steps < objective->steps_max;) {
        const double before = self.value;
        find_direction(&self);
        if (!take_step(&self)) {
            break;
        }
        slow = self.steps > 2 && before - self.value < objective->tolerance * self.value ? slow + 1 : 0;
    }
    free(memory);
    return LAYAC_OK;
}
