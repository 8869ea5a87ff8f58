/* The forward pass: a ModernBERT encoder, the decision head, the scorer and the action head. A sentence
 * embedder is the encoder alone. */
#include "model/forward.h"

#include <stdio.h>

#include "base/error.h"

enum { STEPS_A_LAYER = 5, STEPS_OUTSIDE_LAYERS_MAX = 8 };

static const float HEAD_EPSILON = 1e-5F;

typedef struct builder {
    ly_plan *plan;
    ly_binder *binder;
    size_t width;
    bool biases;   /* Of the norms and products that are added from now on, */
    float epsilon; /* and of those norms. */
    int hidden;    /* The buffers that all layers share: the residual, */
    int qkv;       /* attention's input, */
    int attended;  /* and its output. */
} builder;

/* ---- The words that the pass is written in ---- */

static int buffer(builder *b, size_t width, bool wanted) {
    b->plan->buffers[b->plan->buffer_count] = (ly_plan_buffer){width, wanted};
    return (int)b->plan->buffer_count++;
}

static ly_step *step(builder *b, ly_step_kind kind, const char *name, int input, int output) {
    ly_step *added = &b->plan->steps[b->plan->step_count++];
    *added = (ly_step){.kind = kind, .input = input, .output = output};
    snprintf(added->name, sizeof added->name, "%.31s%.32s", b->binder->scope, name);
    return added;
}

static ly_norm norm(builder *b, const char *name) {
    ly_norm result = {.weight = ly_binder_vector(b->binder, name, ".weight", b->width),
                      .epsilon = b->epsilon};
    if (b->biases) {
        result.bias = ly_binder_vector(b->binder, name, ".bias", b->width);
    }
    return result;
}

/* `stem` is the tensors' name up to "weight" and "bias". The buffers decide the shapes. */
static ly_step *linear(builder *b, const char *norm_name, const char *stem, int input, ly_epilogue epilogue,
                       int output) {
    char name[32];
    snprintf(name, sizeof name, "%sweight", stem);
    ly_step *added = step(b, LY_STEP_LINEAR, name, input, output);
    size_t outputs = b->plan->buffers[output].width * (epilogue == LY_EPILOGUE_GEGLU ? 2 : 1);
    added->epilogue = epilogue;
    if (norm_name) {
        added->norm = norm(b, norm_name);
    }
    added->weight = ly_binder_matrix(b->binder, stem, "weight", outputs, b->plan->buffers[input].width);
    if (b->biases) {
        added->bias = ly_binder_vector(b->binder, stem, "bias", outputs);
    }
    return added;
}

static ly_step *attention(builder *b, size_t heads, int window) {
    ly_step *added = step(b, LY_STEP_ATTENTION, "attention", b->qkv, b->attended);
    added->heads = heads;
    added->head_width = b->width / heads;
    added->window = window;
    return added;
}

static void rotate(const builder *b, ly_step *product, size_t heads, double base) {
    product->heads = heads;
    product->head_width = b->width / heads;
    product->rope_base = base;
}

static int gather(builder *b, const char *name, int input) {
    return step(b, LY_STEP_GATHER, name, input, buffer(b, b->width, true))->output;
}

/* Follows the last attention: no later step looks at another token. */
static void keep_wanted_rows(builder *b) {
    b->hidden = gather(b, "gather_hidden", b->hidden);
    b->attended = gather(b, "gather_attended", b->attended);
}

/* ---- The pass ---- */

/* A whole ModernBERT whose tensors' names start with `prefix`. Returns its last step, the final norm. If it
 * `is_last`, it leaves the wanted rows alone in b->hidden. */
static ly_step *add_encoder(builder *b, const ly_encoder_config *config, const char *prefix, bool is_last) {
    b->epsilon = config->epsilon;
    b->hidden = buffer(b, b->width, false);
    b->qkv = buffer(b, 3 * b->width, false);
    b->attended = buffer(b, b->width, false);
    int inner = buffer(b, config->inner_width, false);

    ly_binder_scope(b->binder, "%sembeddings.", prefix);
    ly_step *embed = step(b, LY_STEP_EMBED, "tok_embeddings.weight", b->hidden, b->hidden);
    embed->weight = ly_binder_matrix(b->binder, "tok_embeddings.", "weight", config->vocabulary, b->width);
    embed->norm = norm(b, "norm");
    for (size_t i = 0; i < config->layers; i++) {
        const bool sliding = config->sliding[i];
        ly_binder_scope(b->binder, "%slayers.%zu.", prefix, i);
        ly_step *qkv =
            linear(b, i > 0 ? "attn_norm" : NULL, "attn.Wqkv.", b->hidden, LY_EPILOGUE_ROPE, b->qkv);
        rotate(b, qkv, config->heads, sliding ? config->sliding_rope_base : config->full_rope_base);
        attention(b, config->heads, sliding ? (int)config->window : LY_GLOBAL)->uses_spans =
            b->plan->parallel;
        if (is_last && i + 1 == config->layers) {
            keep_wanted_rows(b);
            inner = buffer(b, config->inner_width, true);
        }
        linear(b, NULL, "attn.Wo.", b->attended, LY_EPILOGUE_ADD, b->hidden);
        linear(b, "mlp_norm", "mlp.Wi.", b->hidden, LY_EPILOGUE_GEGLU, inner);
        linear(b, NULL, "mlp.Wo.", inner, LY_EPILOGUE_ADD, b->hidden);
    }
    ly_binder_scope(b->binder, "%s", prefix);
    ly_step *last = step(b, LY_STEP_NORM, "final_norm", b->hidden, b->hidden);
    last->norm = norm(b, "final_norm");
    return last;
}

/* Leaves the wanted rows alone in b->hidden. */
static void add_head(builder *b, const ly_decision_config *config) {
    int inner = config->head_layers > 1 ? buffer(b, 4 * b->width, false) : 0;
    for (size_t i = 0; i < config->head_layers; i++) {
        ly_binder_scope(b->binder, "head.layers.%zu.", i);
        linear(b, "norm1", "self_attn.in_proj_", b->hidden, LY_EPILOGUE_NONE, b->qkv);
        attention(b, config->heads, LY_GLOBAL);
        if (i + 1 == config->head_layers) {
            keep_wanted_rows(b);
            inner = buffer(b, 4 * b->width, true);
        }
        linear(b, NULL, "self_attn.out_proj.", b->attended, LY_EPILOGUE_ADD, b->hidden);
        linear(b, "norm2", "linear1.", b->hidden, LY_EPILOGUE_RELU, inner);
        linear(b, NULL, "linear2.", inner, LY_EPILOGUE_ADD, b->hidden);
    }
    if (config->head_layers == 0) {
        b->hidden = gather(b, "gather_hidden", b->hidden);
    }
}

static int add_scorer(builder *b) {
    const int inner = buffer(b, b->width, true);
    const int logit = buffer(b, 1, true);
    ly_binder_scope(b->binder, "scorer.");
    linear(b, "0", "1.", b->hidden, LY_EPILOGUE_GELU, inner)->keep_float = true;
    linear(b, NULL, "3.", inner, LY_EPILOGUE_NONE, logit)->keep_float = true;
    return logit;
}

/* The first layer reads the hidden state and then four features of the logits. The plan takes the former. */
static int add_action(builder *b, size_t actions, ly_action_head *head) {
    ly_binder_scope(b->binder, "act_head.");
    ly_step *first = step(b, LY_STEP_LINEAR, "0.weight", b->hidden, buffer(b, LY_ACTION_WIDTH, true));
    first->keep_float = true;
    first->weight =
        ly_binder_matrix(b->binder, "0.", "weight", LY_ACTION_WIDTH, b->width + LY_ACTION_FEATURES);
    first->bias = ly_binder_vector(b->binder, "0.", "bias", LY_ACTION_WIDTH);
    head->weight = ly_binder_matrix(b->binder, "2.", "weight", actions, LY_ACTION_WIDTH);
    head->bias = ly_binder_vector(b->binder, "2.", "bias", actions);
    if (first->weight.data) {
        ly_tensor last = first->weight;
        last.data = (const char *)last.data + ly_dtype_row_bytes(last.dtype, b->width);
        last.columns = LY_ACTION_FEATURES;
        for (size_t i = 0; i < LY_ACTION_WIDTH; i++) {
            ly_tensor_read_row(&last, i, head->feature_weights[i]);
        }
        first->weight.columns = b->width;
    }
    return first->output;
}

layac_status ly_forward_decision(ly_arena *arena, ly_binder *binder, const ly_encoder_config *encoder,
                                 const ly_decision_config *decision, ly_plan *plan, ly_action_head *action) {
    const size_t steps = STEPS_A_LAYER * (encoder->layers + decision->head_layers) + STEPS_OUTSIDE_LAYERS_MAX;
    *plan = (ly_plan){.steps = ly_arena_alloc(arena, steps, sizeof *plan->steps),
                      .output_count = 2,
                      .max_positions = encoder->max_positions,
                      .parallel = decision->parallel};
    if (!plan->steps) {
        return ly_fail_memory();
    }
    builder b = {.plan = plan, .binder = binder, .width = encoder->width};
    ly_step *final_norm = add_encoder(&b, encoder, "encoder.", false);

    b.biases = true;
    b.epsilon = HEAD_EPSILON;
    ly_binder_scope(binder, "%s", "");
    final_norm->weight = ly_binder_matrix(binder, "type_emb.", "weight", LY_QUESTION_TYPES, b.width);
    ly_binder_vector(binder, "temperature", "", LY_QUESTION_TYPES); /* Unused: the config decides. */
    add_head(&b, decision);
    plan->outputs[LY_OUTPUT_LOGIT] = add_scorer(&b);
    plan->outputs[LY_OUTPUT_ACTION] = add_action(&b, decision->actions, action);
    return ly_binder_finish(binder);
}

layac_status ly_forward_embedder(ly_arena *arena, ly_binder *binder, const ly_encoder_config *encoder,
                                 ly_plan *plan) {
    const size_t steps = STEPS_A_LAYER * encoder->layers + STEPS_OUTSIDE_LAYERS_MAX;
    *plan = (ly_plan){.steps = ly_arena_alloc(arena, steps, sizeof *plan->steps),
                      .output_count = 1,
                      .max_positions = encoder->max_positions};
    if (!plan->steps) {
        return ly_fail_memory();
    }
    builder b = {.plan = plan, .binder = binder, .width = encoder->width};
    plan->outputs[LY_OUTPUT_VECTOR] = add_encoder(&b, encoder, "", true)->output;
    return ly_binder_finish(binder);
}
