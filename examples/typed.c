/* Asks two questions about each text on the command line, and reads the answers as data.
 *
 *     cc typed.c $(pkg-config --cflags --libs layac) -o typed
 *     ./typed "$(layac pull starter)" "I was billed twice." "The app crashes." */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <layac_engine.h>

static const char *const TEAMS[] = {"billing", "technical", "sales"};

static const layac_question_spec QUESTIONS[] = {
    {.id = "team",
     .type = LAYAC_CHOICE,
     .instructions = "Who should handle this?",
     .labels = TEAMS,
     .option_count = 3},
    {.id = "refund", .type = LAYAC_NOUL, .instructions = "Is this about a refund?"},
};

static void print_result(const layac_result *result) {
    if (result->status != LAYAC_OK) { /* The other texts have their answers all the same. */
        printf("refused: %s\n", result->error_message);
        return;
    }
    const layac_answer *team = layac_result_answer(result, 0);
    const layac_answer *refund = layac_result_answer(result, 1);
    printf("%s %.3f, refund %s %.3f%s\n", TEAMS[team->pick], team->confidence, refund->pick ? "yes" : "no",
           refund->confidence, team->doubt || refund->doubt ? ", for review" : "");
}

int main(int argc, char **argv) {
    const size_t count = argc > 2 ? (size_t)argc - 2 : 0;
    layac_state *states = count > 0 ? calloc(count, sizeof *states) : NULL;
    if (!states) {
        fprintf(stderr, "usage: typed CHECKPOINT_FOLDER TEXT...\n");
        return 2;
    }
    for (size_t i = 0; i < count; i++) {
        states[i] = (layac_state){.text = argv[2 + i], .bytes = strlen(argv[2 + i])};
    }

    const layac_query_options options = {.size = sizeof options, .min_confidence = 0.6};
    layac_model *model = NULL;
    layac_engine *engine = NULL;
    layac_query *query = NULL;
    layac_job *job = NULL;
    const bool answered = layac_model_open(argv[1], NULL, &model) == LAYAC_OK &&
                          layac_engine_create(model, NULL, &engine) == LAYAC_OK &&
                          layac_query_create(engine, QUESTIONS, 2, &options, &query) == LAYAC_OK &&
                          layac_ask(query, states, count, NULL, &job) == LAYAC_OK;
    if (!answered) {
        fprintf(stderr, "typed: %s\n", layac_error_message());
    }
    for (size_t i = 0; answered && i < count; i++) {
        print_result(layac_job_result_at(job, i));
    }

    layac_job_free(job);
    layac_query_release(query);
    layac_engine_release(engine);
    layac_model_release(model);
    free(states);
    return answered ? 0 : 1;
}
