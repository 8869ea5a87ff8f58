/* Asking the model for a move. The words are few because a move's time goes with its tokens. */
#include "cli/snake/player.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"

const char *const SNAKE_DIRECTION_NAMES[SNAKE_DIRECTIONS] = {"up", "down", "left", "right"};
const char *const SNAKE_NOUL_QUESTIONS[SNAKE_NOULS] = {"Food?", "Trap?"};
const char SNAKE_CHOICE_QUESTION[] = "Best move?";

static const char *const NOUL_IDS[SNAKE_NOULS] = {"food", "trap"};
static const char *const DESCRIPTIONS[] = {
    [SNAKE_CRASH] = "crash", [SNAKE_TRAP] = "trap", [SNAKE_SAFE] = "clear", [SNAKE_TOWARD_FOOD] = "food"};
static const char *const STATES[2][2] = {{"nothing", "trap"}, {"food", "food, trap"}};

static void write_request(const snake_turn *turn, ly_buffer *out) {
    ly_buffer_printf(
        out, "{\"questions\": {\"move\": {\"type\": \"choice\", \"instructions\": \"%s\", \"criteria\": [",
        SNAKE_CHOICE_QUESTION);
    for (snake_direction i = 0; i < SNAKE_DIRECTIONS; i++) {
        ly_buffer_printf(out, "%s\"%s %s\"", i > 0 ? ", " : "", SNAKE_DIRECTION_NAMES[i],
                         turn->descriptions[i]);
    }
    ly_buffer_puts(out, "]}");
    for (size_t i = 0; i < SNAKE_NOULS; i++) {
        ly_buffer_printf(
            out,
            ", \"%s\": {\"type\": \"noul\", \"instructions\": \"%s\", \"criteria\": {\"false\": \"no\", "
            "\"true\": \"yes\"}}",
            NOUL_IDS[i], SNAKE_NOUL_QUESTIONS[i]);
    }
    ly_buffer_puts(out, "}}");
}

static void read_result(const layac_result *result, snake_turn *turn) {
    const layac_answer *move = layac_result_answer(result, 0);
    memcpy(turn->probabilities, move->probabilities, sizeof turn->probabilities);
    turn->picked = (snake_direction)move->pick;
    for (size_t i = 0; i < SNAKE_NOULS; i++) {
        turn->nouls[i] = layac_result_answer(result, 1 + i)->score;
    }
}

static layac_status ask(snake_player *player, snake_turn *turn) {
    const layac_state state = {.text = turn->state, .bytes = strlen(turn->state)};
    const layac_ask_options together = {.size = sizeof together, .fail_together = true};
    ly_buffer request = {0};
    layac_query *query = NULL;
    layac_job *job = NULL;
    write_request(turn, &request);
    const double start_ms = ly_clock_ms();
    layac_status status = request.failed
                              ? ly_fail_memory()
                              : layac_query_parse(player->engine, request.data, request.bytes, NULL, &query);
    if (status == LAYAC_OK) {
        status = layac_ask(query, &state, 1, &together, &job);
    }
    turn->latency_ms = ly_clock_ms() - start_ms;
    if (status == LAYAC_OK) {
        read_result(layac_job_result_at(job, 0), turn);
    }
    layac_job_free(job);
    layac_query_release(query);
    ly_buffer_free(&request);
    return status;
}

/* The model's pick if it is safe; else the safe move that the model likes best. */
static snake_direction shield(const snake_outlook *outlook, const snake_turn *turn) {
    snake_direction best = turn->picked;
    for (snake_direction i = 0; i < SNAKE_DIRECTIONS; i++) {
        if (outlook->prospects[i] >= SNAKE_SAFE &&
            (outlook->prospects[best] < SNAKE_SAFE || turn->probabilities[i] > turn->probabilities[best])) {
            best = i;
        }
    }
    return best;
}

layac_status snake_play(snake_player *player) {
    const snake_outlook outlook = snake_plan(&player->game);
    snake_turn turn = {STATES[outlook.food_in_reach][outlook.has_trap]};
    for (size_t i = 0; i < SNAKE_DIRECTIONS; i++) {
        turn.descriptions[i] = DESCRIPTIONS[outlook.prospects[i]];
    }
    LY_TRY(ask(player, &turn));
    turn.played = player->shielded ? shield(&outlook, &turn) : turn.picked;
    player->turn = turn;
    player->moves++;
    player->interventions += turn.played != turn.picked;
    const bool alive = snake_move(&player->game, turn.played);
    player->deaths += !alive;
    player->best_score = ly_max(player->best_score, player->game.score);
    if (!alive || player->game.food < 0) {
        snake_reset(&player->game);
    }
    return LAYAC_OK;
}
