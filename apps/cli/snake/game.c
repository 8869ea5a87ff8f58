/* Snake's rules and planner. */
#include "cli/snake/game.h"

#include <string.h>

#include "base/hash.h"

enum { START_LENGTH = 3, UNREACHABLE = SNAKE_CELLS };

/* -1 beyond a wall. */
static int neighbour(int cell, snake_direction direction) {
    const int row = cell / SNAKE_COLUMNS + (direction == SNAKE_DOWN) - (direction == SNAKE_UP);
    const int column = cell % SNAKE_COLUMNS + (direction == SNAKE_RIGHT) - (direction == SNAKE_LEFT);
    return row < 0 || row >= SNAKE_ROWS || column < 0 || column >= SNAKE_COLUMNS
               ? -1
               : row * SNAKE_COLUMNS + column;
}

static bool is_among(const snake_game *game, size_t segments, int cell) {
    for (size_t i = 0; i < segments; i++) {
        if (game->body[i] == cell) {
            return true;
        }
    }
    return false;
}

static void place_food(snake_game *game) {
    game->food = -1;
    if (game->length < SNAKE_CELLS) {
        game->random = ly_hash(&game->random, sizeof game->random, 1);
        for (size_t free_cells = game->random % (SNAKE_CELLS - game->length) + 1; free_cells > 0;) {
            free_cells -= !is_among(game, game->length, ++game->food);
        }
    }
}

void snake_reset(snake_game *game) {
    *game = (snake_game){.length = START_LENGTH, .random = game->random};
    for (int i = 0; i < START_LENGTH; i++) {
        game->body[i] = (int16_t)(SNAKE_ROWS / 2 * SNAKE_COLUMNS + SNAKE_COLUMNS / 2 - i);
    }
    place_food(game);
}

bool snake_move(snake_game *game, snake_direction direction) {
    const int head = neighbour(game->body[0], direction);
    if (head < 0 || is_among(game, game->length - 1, head)) { /* The tail moves on in time. */
        return false;
    }
    const bool eats = head == game->food;
    game->length += eats;
    game->score += eats;
    memmove(game->body + 1, game->body, (game->length - 1) * sizeof *game->body);
    game->body[0] = (int16_t)head;
    if (eats) {
        place_food(game);
    }
    return true;
}

/* The fewest moves from the head to a cell, through cells that are free now. */
static int distance_to(const snake_game *game, int goal) {
    int distances[SNAKE_CELLS] = {0};
    bool closed[SNAKE_CELLS] = {false};
    int queue[SNAKE_CELLS] = {game->body[0]};
    for (size_t i = 0; i < game->length; i++) {
        closed[game->body[i]] = i == 0 || game->body[i] != goal;
    }
    for (size_t next = 0, end = 1; next < end; next++) {
        if (queue[next] == goal) {
            return distances[goal];
        }
        for (snake_direction direction = 0; direction < SNAKE_DIRECTIONS; direction++) {
            const int cell = neighbour(queue[next], direction);
            if (cell >= 0 && !closed[cell]) {
                closed[cell] = true;
                distances[cell] = distances[queue[next]] + 1;
                queue[end++] = cell;
            }
        }
    }
    return UNREACHABLE;
}

static bool is_safe(const snake_game *game) {
    return distance_to(game, game->body[game->length - 1]) != UNREACHABLE;
}

/* The way to the food must begin with a safe move. A snake that has reached from wall to wall may see the
 * food on one side and have to turn to its tail on the other, again and again. */
static int distance_to_food(const snake_game *game) {
    int nearest = UNREACHABLE;
    for (snake_direction direction = 0; direction < SNAKE_DIRECTIONS; direction++) {
        snake_game after = *game;
        if (snake_move(&after, direction) && is_safe(&after)) {
            const int distance = 1 + distance_to(&after, game->food);
            nearest = distance < nearest ? distance : nearest;
        }
    }
    return nearest;
}

snake_outlook snake_plan(const snake_game *game) {
    snake_outlook outlook = {{SNAKE_CRASH}};
    int distances[SNAKE_DIRECTIONS];
    int nearest = UNREACHABLE;
    for (snake_direction direction = 0; direction < SNAKE_DIRECTIONS; direction++) {
        snake_game after = *game;
        distances[direction] = UNREACHABLE;
        if (!snake_move(&after, direction)) {
            continue;
        }
        const bool safe = is_safe(&after);
        outlook.prospects[direction] = safe ? SNAKE_SAFE : SNAKE_TRAP;
        outlook.has_trap |= !safe;
        if (safe) {
            distances[direction] = after.score > game->score ? 0 : distance_to_food(&after);
        }
        nearest = distances[direction] < nearest ? distances[direction] : nearest;
    }
    outlook.food_in_reach = nearest != UNREACHABLE;
    for (snake_direction direction = 0; outlook.food_in_reach && direction < SNAKE_DIRECTIONS; direction++) {
        if (distances[direction] == nearest) {
            outlook.prospects[direction] = SNAKE_TOWARD_FOOD;
        }
    }
    return outlook;
}
