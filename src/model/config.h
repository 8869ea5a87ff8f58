/* A checkpoint's settings. What is damaged or not implemented fails with LAYAC_ERROR_MODEL, by name. */
#ifndef LY_MODEL_CONFIG_H
#define LY_MODEL_CONFIG_H

#include "model/model.h"
#include "json/json.h"

enum {
    LY_LAYERS_MAX = 256,
    LY_WIDTH_MAX = 1 << 16,
    LY_VOCABULARY_MAX = 1 << 24,
    LY_POSITIONS_MAX = 1 << 17,
    LY_ACTIONS_MAX = 256
};

/* A ModernBERT's config.json. */
typedef struct ly_encoder_config {
    size_t vocabulary;
    size_t width;
    size_t inner_width;
    size_t heads;
    size_t layers;
    size_t max_positions;
    size_t window; /* The greatest distance that a sliding layer sees. */
    bool sliding[LY_LAYERS_MAX];
    double full_rope_base;
    double sliding_rope_base;
    float epsilon;
} ly_encoder_config;

/* rl_agent_config.json. */
typedef struct ly_decision_config {
    const ly_json *root;
    const char *name; /* These two are only names, and point into the JSON. "" if there is none. */
    const char *encoder_name;
    size_t head_layers;
    size_t heads;
    size_t actions;
    size_t max_len;
    size_t head_max_len;
    bool parallel;
    double temperatures[LY_BUCKETS];
    bool temperature_clamped[LY_BUCKETS];
} ly_decision_config;

layac_status ly_encoder_config_read(const ly_json *root, ly_encoder_config *config);
layac_status ly_decision_config_read(const ly_json *root, const ly_encoder_config *encoder,
                                     ly_decision_config *config);

/* Upstream's limits. */
#define LY_TEMPERATURE_MIN 0.5
#define LY_TEMPERATURE_MAX 5.0

/* One that is not finite becomes 1. */
double ly_temperature_clamp(double temperature);

/* "temperature" and "temperature_by_options", of that file or of a calibration file. */
layac_status ly_temperatures_read(const ly_json *root, double temperatures[LY_BUCKETS],
                                  bool clamped[LY_BUCKETS]);

/* An embedder's 1_Pooling/config.json, which must ask for the first token's hidden state alone. */
layac_status ly_pooling_config_check(const ly_json *root);

/* An embedder's modules.json, which may list no step that would change the pooled vector's direction. */
layac_status ly_modules_config_check(const ly_json *root);

/* A special token of tokenizer_config.json, such as "cls_token". The text points into the JSON. */
layac_status ly_special_token_read(const ly_json *root, const char *key, ly_span *text);

#endif
