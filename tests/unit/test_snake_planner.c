/* A player that always takes the planner's best word neither dies nor circles, however it breaks ties. */
#include "cli/snake/game.h"
#include "support/unit.h"

enum { MOVES = 2400 };

static size_t score_of(uint64_t seed, bool last_of_equals) {
    snake_game game = {.random = seed};
    snake_reset(&game);
    for (size_t move = 0; move < MOVES; move++) {
        const snake_outlook outlook = snake_plan(&game);
        snake_direction best = SNAKE_UP;
        for (snake_direction i = 0; i < SNAKE_DIRECTIONS; i++) {
            best = outlook.prospects[i] + last_of_equals > outlook.prospects[best] ? i : best;
        }
        assert_true(snake_move(&game, best));
    }
    return game.score;
}

/* A planner that looks only one move ahead circles in these games, at a score under 50. */
static void test_it_keeps_eating(void **state) {
    (void)state;
    assert_in_range(score_of(12, false), 90, MOVES);
    assert_in_range(score_of(10, false), 90, MOVES);
    assert_in_range(score_of(1, true), 90, MOVES);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_it_keeps_eating)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
