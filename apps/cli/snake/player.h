/* The model as Snake's player. Every move is one request: a choice and two nouls. */
#ifndef CLI_SNAKE_PLAYER_H
#define CLI_SNAKE_PLAYER_H

#include "cli/snake/game.h"
#include "layac_engine.h"

enum { SNAKE_NOULS = 2 };

extern const char *const SNAKE_DIRECTION_NAMES[SNAKE_DIRECTIONS];
extern const char *const SNAKE_NOUL_QUESTIONS[SNAKE_NOULS];
extern const char SNAKE_CHOICE_QUESTION[];

/* What the model saw, and what came of it. */
typedef struct snake_turn {
    const char *state;
    const char *descriptions[SNAKE_DIRECTIONS];
    double probabilities[SNAKE_DIRECTIONS];
    double nouls[SNAKE_NOULS];
    snake_direction picked; /* By the model. */
    snake_direction played; /* It differs if the shield stepped in. */
    double latency_ms;
} snake_turn;

typedef struct snake_player {
    layac_engine *engine;
    bool shielded;
    snake_game game;
    snake_turn turn; /* The latest. */
    size_t moves;
    size_t deaths;
    size_t interventions;
    size_t best_score;
} snake_player;

/* Plans, asks and moves. After a death or a full board, a new game starts. */
layac_status snake_play(snake_player *player);

#endif
