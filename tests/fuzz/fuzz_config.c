/* One object is read as each of a checkpoint's configs. What is accepted must be safe to build a model from.
 */
#include "fuzz.h"
#include "model/config.h"

static bool is_accepted(layac_status status) {
    require(status == LAYAC_OK || status == LAYAC_ERROR_MODEL);
    return status == LAYAC_OK;
}

static void check(const ly_json *root) {
    ly_span token;
    require(!is_accepted(ly_special_token_read(root, "mask_token", &token)) || token.bytes > 0);
    require(!is_accepted(ly_modules_config_check(root)) || root->type == LY_JSON_LIST);
    require(!is_accepted(ly_pooling_config_check(root)) || root->type == LY_JSON_OBJECT);
    ly_encoder_config encoder;
    ly_decision_config decision;
    if (!is_accepted(ly_encoder_config_read(root, &encoder))) {
        return;
    }
    require(encoder.layers >= 1 && encoder.layers <= LY_LAYERS_MAX && encoder.epsilon > 0);
    require(encoder.heads >= 1 && encoder.width % (2 * encoder.heads) == 0);
    require(encoder.full_rope_base >= 1 && encoder.sliding_rope_base >= 1);
    if (!is_accepted(ly_decision_config_read(root, &encoder, &decision))) {
        return;
    }
    require(decision.max_len >= 1 && decision.max_len <= encoder.max_positions);
    require(decision.actions >= 1 && decision.actions <= LY_ACTIONS_MAX);
    for (size_t bucket = 0; bucket < LY_BUCKETS; bucket++) {
        require(decision.temperatures[bucket] >= 0.5 && decision.temperatures[bucket] <= 5);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    ly_arena arena = {0};
    const ly_json *root = NULL;
    if (ly_json_parse(&arena, (ly_span){(const char *)data, bytes}, &root) == LAYAC_OK) {
        check(root);
    }
    ly_arena_free(&arena);
    return 0;
}
