/* Asking the model for a move. The words are few because a move's time goes with its tokens. */
#include "cli/snake/player.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "json/json.h"

const char *const SNAKE_DIRECTION_NAMES[SNAKE_DIRECTIONS] = {"up", "down", "left", "right"};
const char *const SNAKE_NOUL_QUESTIONS[SNAKE_NOULS] = {"Food?", "Trap?"};
const char SNAKE_CHOICE_QUESTION[] = "Best move?";

static const char *const NOUL_IDS[SNAKE_NOULS] = {"food", "trap"};
static const char *const DESCRIPTIONS[] = {
    [SNAKE_CRASH] = "crash", [SNAKE_TRAP] = "trap", [SNAKE_SAFE] = "clear", [SNAKE_TOWARD_FOOD] = "food"};
static const char *const STATES[2][2] = {{"nothing", "trap"}, {"food", "food, trap"}};

typedef struct label {
    char text[16];
} label;

static label label_of(const snake_turn *turn, snake_direction direction) {
    label result;
    snprintf(result.text, sizeof result.text, "%s %s", SNAKE_DIRECTION_NAMES[direction],
             turn->descriptions[direction]);
    return result;
}

static void write_request(const snake_turn *turn, ly_buffer *out) {
    ly_buffer_printf(out,
                     "{\"state\": \"%s\", \"questions\": {\"move\": {\"type\": \"choice\", \"instructions\": "
                     "\"%s\", \"criteria\": [",
                     turn->state, SNAKE_CHOICE_QUESTION);
    for (snake_direction i = 0; i < SNAKE_DIRECTIONS; i++) {
        ly_buffer_printf(out, "%s\"%s\"", i > 0 ? ", " : "", label_of(turn, i).text);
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

static layac_status read_response(const char *response, snake_turn *turn) {
    ly_arena arena = {0};
    const ly_json *root = NULL;
    const layac_status status = ly_json_parse(&arena, ly_span_of(response), &root);
    if (status == LAYAC_OK) {
        const ly_json *answers = ly_json_get(root, "answers");
        const ly_json *move = ly_json_get(answers, "move");
        for (snake_direction i = 0; i < SNAKE_DIRECTIONS; i++) {
            const label option = label_of(turn, i);
            turn->probabilities[i] = ly_json_get_double(ly_json_get(move, "probabilities"), option.text);
            turn->picked = ly_json_is_text(ly_json_get(move, "choice"), option.text) ? i : turn->picked;
        }
        for (size_t i = 0; i < SNAKE_NOULS; i++) {
            turn->nouls[i] = ly_json_get_double(ly_json_get(answers, NOUL_IDS[i]), "noul");
        }
    }
    ly_arena_free(&arena);
    return status;
}

static layac_status ask(snake_player *player, snake_turn *turn) {
    ly_buffer request = {0};
    char *response = NULL;
    write_request(turn, &request);
    const double start_ms = ly_clock_ms();
    layac_status status = ly_buffer_status(&request);
    if (status == LAYAC_OK) {
        status = layac_predict(player->context, player->model, request.data, request.bytes, NULL, &response);
    }
    turn->latency_ms = ly_clock_ms() - start_ms;
    status = status == LAYAC_OK ? read_response(response, turn) : status;
    layac_free(response);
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
