/* Reading a checkpoint's settings as upstream and `transformers` read them. */
#include "model/config.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

#define refuse(...) ly_fail(LAYAC_ERROR_MODEL, __VA_ARGS__)

static const size_t REQUIRED = SIZE_MAX;

/* ---- Single settings ---- */

static layac_status check_object(const ly_json *root) {
    return ly_json_is(root, LY_JSON_OBJECT) ? LAYAC_OK
                                            : refuse("it holds %s, not an object", ly_json_type_name(root));
}

static layac_status read_size(const ly_json *object, const char *key, size_t fallback, size_t least,
                              size_t most, size_t *size) {
    const ly_json *value = ly_json_get(object, key);
    int64_t integer = 0;
    if (!value) {
        *size = fallback;
        return fallback == REQUIRED ? refuse("\"%s\" is missing", key) : LAYAC_OK;
    }
    if (!ly_json_to_integer(value, &integer) || integer < (int64_t)least || integer > (int64_t)most) {
        return refuse("\"%s\" must be an integer from %zu to %zu", key, least, most);
    }
    *size = (size_t)integer;
    return LAYAC_OK;
}

/* Accepts a setting that is missing, or has the one value that is implemented. */
static layac_status check_text(const ly_json *object, const char *key, const char *only) {
    const ly_json *value = ly_json_get(object, key);
    if (!value || ly_json_is_text(value, only)) {
        return LAYAC_OK;
    }
    return refuse("\"%s\" is %.60s, but only %s is supported", key,
                  value->type == LY_JSON_STRING ? value->text.data : ly_json_type_name(value), only);
}

/* Accepts a setting that is unset, or says what the other settings already imply. */
static layac_status check_number(const ly_json *object, const char *key, size_t only) {
    const ly_json *value = ly_json_get(object, key);
    double number = 0;
    if (ly_json_is_unset(value) || (ly_json_to_double(value, &number) && number == (double)only)) {
        return LAYAC_OK;
    }
    return refuse("\"%s\" is supported only as %zu here", key, only);
}

static layac_status check_type(const ly_json *value, const char *key, ly_json_type type) {
    if (ly_json_is_unset(value) || value->type == type) {
        return LAYAC_OK;
    }
    const ly_json wanted = {.type = type};
    return refuse("\"%s\" must be %s, not %s", key, ly_json_type_name(&wanted), ly_json_type_name(value));
}

/* ---- The encoder ---- */

static layac_status check_architecture(const ly_json *root) {
    static const char *const flags[] = {"norm_bias", "attention_bias", "mlp_bias", "is_causal"};
    if (!ly_json_get(root, "model_type")) {
        return refuse("\"model_type\" is missing");
    }
    LY_TRY(check_text(root, "model_type", "modernbert"));
    LY_TRY(check_text(root, "hidden_activation", "gelu"));
    for (size_t i = 0; i < LY_COUNT(flags); i++) {
        const ly_json *flag = ly_json_get(root, flags[i]);
        if (!ly_json_is_unset(flag) && (flag->type != LY_JSON_BOOL || flag->boolean)) {
            return refuse("\"%s\" is supported only as false", flags[i]);
        }
    }
    return LAYAC_OK;
}

static layac_status read_shapes(const ly_json *root, ly_encoder_config *config) {
    LY_TRY(read_size(root, "vocab_size", REQUIRED, 1, LY_VOCABULARY_MAX, &config->vocabulary));
    LY_TRY(read_size(root, "hidden_size", REQUIRED, 2, LY_WIDTH_MAX / 4, &config->width));
    LY_TRY(read_size(root, "intermediate_size", REQUIRED, 1, LY_WIDTH_MAX, &config->inner_width));
    LY_TRY(read_size(root, "num_attention_heads", REQUIRED, 1, config->width, &config->heads));
    LY_TRY(read_size(root, "num_hidden_layers", REQUIRED, 1, LY_LAYERS_MAX, &config->layers));
    LY_TRY(read_size(root, "max_position_embeddings", 8192, 1, LY_POSITIONS_MAX, &config->max_positions));
    LY_TRY(read_size(root, "local_attention", 128, 1, (size_t)2 * LY_POSITIONS_MAX, &config->window));
    config->window /= 2;
    if (config->width % (2 * config->heads) != 0) {
        return refuse(
            "\"hidden_size\" %zu does not split into \"num_attention_heads\" %zu heads of even width",
            config->width, config->heads);
    }
    LY_TRY(check_number(root, "head_dim", config->width / config->heads));
    return check_number(root, "sliding_window", config->window);
}

static layac_status read_layer_kinds(const ly_json *root, ly_encoder_config *config) {
    const ly_json *kinds = ly_json_get(root, "layer_types");
    if (ly_json_is_unset(kinds)) {
        size_t period = 0;
        LY_TRY(read_size(root, "global_attn_every_n_layers", 3, 1, INT32_MAX, &period));
        for (size_t i = 0; i < config->layers; i++) {
            config->sliding[i] = i % period != 0;
        }
        return LAYAC_OK;
    }
    if (kinds->type != LY_JSON_LIST || kinds->count != config->layers) {
        return refuse("\"layer_types\" must list the kinds of all %zu layers", config->layers);
    }
    for (size_t i = 0; i < config->layers; i++) {
        config->sliding[i] = ly_json_is_text(&kinds->items[i], "sliding_attention");
        if (!config->sliding[i] && !ly_json_is_text(&kinds->items[i], "full_attention")) {
            return refuse("\"layer_types\"[%zu] must be full_attention or sliding_attention", i);
        }
    }
    return LAYAC_OK;
}

static layac_status check_plain_rope(const ly_json *parameters, const char *key) {
    LY_TRY(check_type(parameters, key, LY_JSON_OBJECT));
    if (check_text(parameters, "rope_type", "default") != LAYAC_OK ||
        check_text(parameters, "type", "default") != LAYAC_OK ||
        check_number(parameters, "partial_rotary_factor", 1) != LAYAC_OK) {
        return ly_fail_within(LAYAC_ERROR_MODEL, "in \"%s\"", key);
    }
    return LAYAC_OK;
}

/* `base` holds the default. The new spelling wins over the old, and "rope_scaling" over both. */
static layac_status read_rope_base(const ly_json *root, const char *kind, const char *old_key, double *base) {
    const ly_json *parameters = ly_json_get(ly_json_get(root, "rope_parameters"), kind);
    LY_TRY(check_plain_rope(parameters, kind));
    const ly_json *value = ly_json_get(ly_json_get(root, "rope_scaling"), "rope_theta");
    value = value ? value : ly_json_get(parameters, "rope_theta");
    const char *key = value ? "rope_theta" : old_key;
    value = value ? value : ly_json_get(root, old_key);
    if (value && !(ly_json_to_double(value, base) && *base >= 1 && *base <= 1e30)) {
        return refuse("\"%s\" of %s must be a number from 1 to 1e30", key, kind);
    }
    return LAYAC_OK;
}

layac_status ly_encoder_config_read(const ly_json *root, ly_encoder_config *config) {
    *config = (ly_encoder_config){.full_rope_base = 160000, .sliding_rope_base = 10000};
    LY_TRY(check_object(root));
    LY_TRY(check_architecture(root));
    LY_TRY(read_shapes(root, config));
    LY_TRY(read_layer_kinds(root, config));
    LY_TRY(check_number(root, "partial_rotary_factor", 1));
    LY_TRY(check_plain_rope(ly_json_get(root, "rope_scaling"), "rope_scaling"));
    LY_TRY(check_plain_rope(ly_json_get(root, "rope_parameters"), "rope_parameters"));
    if (!ly_json_is_unset(ly_json_get(ly_json_get(root, "rope_parameters"), "rope_theta"))) {
        return refuse(
            "\"rope_parameters\" must give \"rope_theta\" within full_attention and sliding_attention");
    }
    LY_TRY(read_rope_base(root, "full_attention", "global_rope_theta", &config->full_rope_base));
    LY_TRY(read_rope_base(root, "sliding_attention", "local_rope_theta", &config->sliding_rope_base));
    const ly_json *value = ly_json_get(root, "norm_eps");
    double epsilon = 1e-5;
    if (value && !(ly_json_to_double(value, &epsilon) && epsilon >= 1e-30 && epsilon <= 1)) {
        return refuse("\"norm_eps\" must be a number from 1e-30 to 1");
    }
    config->epsilon = (float)epsilon;
    return LAYAC_OK;
}

layac_status ly_pooling_config_check(const ly_json *root) {
    LY_TRY(check_object(root));
    for (size_t i = 0; i < root->count; i++) {
        const ly_json_member *member = &root->members[i];
        const bool is_mode = strncmp(member->key.data, "pooling_mode_", strlen("pooling_mode_")) == 0;
        const bool is_on = member->value.type == LY_JSON_BOOL && member->value.boolean;
        if (is_mode && is_on != ly_span_is(member->key, "pooling_mode_cls_token")) {
            return refuse("only pooling by the first token, \"pooling_mode_cls_token\", is supported");
        }
    }
    return check_text(root, "pooling_mode", "cls");
}

/* The library's own classes have moved between its packages. One of the same name elsewhere is other code. */
static bool is_module(ly_span type, const char *name) {
    static const char library[] = "sentence_transformers.";
    return strncmp(type.data, library, strlen(library)) == 0 &&
           strcmp(strrchr(type.data, '.') + 1, name) == 0;
}

static layac_status check_module(const ly_json *module) {
    const ly_span type = ly_json_get_text(module, "type");
    const ly_span path = ly_json_get_text(module, "path");
    if (type.bytes == 0) {
        return refuse("a module has no \"type\"");
    }
    if (is_module(type, "Normalize") || is_module(type, "Dropout")) { /* Neither changes a unit vector. */
        return LAYAC_OK;
    }
    const char *folder = is_module(type, "Transformer") ? ""
                         : is_module(type, "Pooling")   ? "1_Pooling"
                                                        : NULL;
    if (!folder) {
        return refuse("the module %.100s is not supported; only Transformer, Pooling and Normalize are",
                      type.data);
    }
    return ly_span_is(path, folder)
               ? LAYAC_OK
               : refuse("the module %.100s has the path \"%.60s\", but only \"%s\" is read", type.data,
                        path.data, folder);
}

layac_status ly_modules_config_check(const ly_json *root) {
    if (!ly_json_is(root, LY_JSON_LIST)) {
        return refuse("it holds %s, not a list", ly_json_type_name(root));
    }
    for (size_t i = 0; i < root->count; i++) {
        LY_TRY(check_module(&root->items[i]));
    }
    return LAYAC_OK;
}

/* ---- The decision head ---- */

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/* Copies an optional sign, if allowed, and digits, which underscores may separate. Returns the digit count.
 */
static int copy_digits(const char **in, char **out, bool may_have_sign) {
    int count = 0;
    if (may_have_sign && (**in == '+' || **in == '-')) {
        *(*out)++ = *(*in)++;
    }
    for (; is_digit(**in); count++) {
        *(*out)++ = *(*in)++;
        *in += **in == '_' && is_digit((*in)[1]);
    }
    return count;
}

/* Python's float() of a decimal string, or NaN. strtod is shown no point, which it reads by the locale. */
static double number_of_text(ly_span text) {
    static const char spaces[] = " \t\n\v\f\r";
    char mantissa[160];
    char exponent[sizeof mantissa] = "0";
    if (text.bytes > sizeof mantissa - 32) {
        return NAN;
    }
    const char *in = text.data + strspn(text.data, spaces);
    char *end = mantissa;
    int whole_digits = copy_digits(&in, &end, true);
    int decimals = 0;
    if (*in == '.') {
        in++;
        decimals = copy_digits(&in, &end, false);
    }
    bool valid = whole_digits + decimals > 0;
    if (*in == 'e' || *in == 'E') {
        char *out = exponent;
        in++;
        valid &= copy_digits(&in, &out, true) > 0;
    }
    if (!valid || in + strspn(in, spaces) != text.data + text.bytes) {
        return NAN;
    }
    snprintf(end, 32, "e%d", (int)fmax(-9999, fmin(9999, strtod(exponent, NULL))) - decimals);
    return strtod(mantissa, NULL);
}

double ly_temperature_clamp(double temperature) {
    return isfinite(temperature) ? fmin(LY_TEMPERATURE_MAX, fmax(LY_TEMPERATURE_MIN, temperature)) : 1;
}

layac_status ly_temperatures_read(const ly_json *root, double temperatures[LY_BUCKETS],
                                  bool clamped[LY_BUCKETS]) {
    const ly_json *by_type = ly_json_get(root, "temperature");
    const ly_json *by_bucket = ly_json_get(root, "temperature_by_options");
    if (by_type && (by_type->type != LY_JSON_LIST || by_type->count != LY_QUESTION_TYPES)) {
        return refuse("\"temperature\" must be a list of 3 numbers: for choice, score and noul");
    }
    LY_TRY(check_type(by_bucket, "temperature_by_options", LY_JSON_OBJECT));
    for (size_t bucket = 0; bucket < LY_BUCKETS; bucket++) {
        const ly_json *value = ly_json_get(by_bucket, ly_bucket_name(bucket));
        if (!value && by_type) {
            value = &by_type->items[bucket / LY_BUCKET_SIZES];
        }
        double given = 1;
        if (value && !ly_json_to_double(value, &given)) {
            given = value->type == LY_JSON_STRING ? number_of_text(value->text) : NAN;
        }
        temperatures[bucket] = ly_temperature_clamp(given);
        clamped[bucket] = temperatures[bucket] != given;
    }
    return LAYAC_OK;
}

static layac_status read_actions(const ly_json *root, size_t *actions) {
    const ly_json *costs = ly_json_get(root, "act_costs");
    if (!ly_json_is(costs, LY_JSON_LIST)) { /* Upstream only takes its length. */
        LY_TRY(check_type(costs, "act_costs", LY_JSON_OBJECT));
    }
    *actions = 1 + (ly_json_is_unset(costs) ? 0 : costs->count);
    return *actions > LY_ACTIONS_MAX ? refuse("\"act_costs\" has more than %d entries", LY_ACTIONS_MAX - 1)
                                     : LAYAC_OK;
}

static const char *text_or_empty(const ly_json *value) {
    return ly_json_is(value, LY_JSON_STRING) ? value->text.data : "";
}

layac_status ly_decision_config_read(const ly_json *root, const ly_encoder_config *encoder,
                                     ly_decision_config *config) {
    const ly_json *layout = ly_json_get(root, "option_layout");
    *config = (ly_decision_config){.root = root,
                                   .name = text_or_empty(ly_json_get(root, "model_name")),
                                   .encoder_name = text_or_empty(ly_json_get(root, "encoder")),
                                   .heads = ly_max(1, encoder->width / 64),
                                   .parallel = ly_json_is_text(layout, "parallel")};
    LY_TRY(check_object(root));
    if (!ly_json_get(root, "encoder")) {
        return refuse("\"encoder\" is missing");
    }
    if (layout && !config->parallel && !ly_json_is_text(layout, "sequential")) {
        return refuse("\"option_layout\" must be sequential or parallel");
    }
    LY_TRY(read_size(root, "head_layers", REQUIRED, 0, LY_LAYERS_MAX, &config->head_layers));
    if (config->head_layers > 0 && encoder->width % config->heads != 0) {
        return refuse("the encoder's \"hidden_size\" %zu does not split into the head's %zu attention heads",
                      encoder->width, config->heads);
    }
    LY_TRY(read_size(root, "max_len", 512, 1, LY_POSITIONS_MAX, &config->max_len));
    LY_TRY(read_size(root, "head_max_len", 192, 1, LY_POSITIONS_MAX, &config->head_max_len));
    if (config->max_len > encoder->max_positions) {
        return refuse("\"max_len\" %zu is above the encoder's \"max_position_embeddings\", %zu",
                      config->max_len, encoder->max_positions);
    }
    LY_TRY(read_actions(root, &config->actions));
    return ly_temperatures_read(root, config->temperatures, config->temperature_clamped);
}

layac_status ly_special_token_read(const ly_json *root, const char *key, ly_span *text) {
    LY_TRY(check_object(root));
    const ly_json *token = ly_json_get(root, key);
    if (!token) {
        return refuse("\"%s\" is missing", key);
    }
    token = token->type == LY_JSON_OBJECT ? ly_json_get(token, "content") : token;
    if (!ly_json_is(token, LY_JSON_STRING) || token->text.bytes == 0) {
        return refuse("\"%s\" must be a token's text, or an object with that as its \"content\"", key);
    }
    *text = token->text;
    return LAYAC_OK;
}
