/* Each kind of step in MLX's operations. backend/ref defines what they must compute. */
#include "backend/mlx/program.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mlx/compile.h>
#include <mlx/fast.h>
#include <mlx/transforms.h>

namespace {

constexpr size_t GRAPHS_MAX = 64;

/* Attention takes this many queries at a time. That bounds masks and scores, and lets a window skip keys. */
constexpr int QUERIES_AT_ONCE = 512;

struct Range {
    int start, end;
};

mx::array slice_axis(const mx::array &whole, int axis, Range range) {
    mx::Shape starts(whole.ndim(), 0), ends = whole.shape();
    starts[axis] = range.start;
    ends[axis] = range.end;
    return mx::slice(whole, starts, ends);
}

mx::array gelu(const mx::array &x) {
    return x * (mx::erf(x * float(M_SQRT1_2)) + 1.0F) * 0.5F;
}

/* One walk through steps, which builds a graph and computes nothing. */
class Pass {
  public:
    Pass(const Program &owner, const std::vector<mx::array> &given, Buffers &held)
        : program(owner), inputs(given), buffers(held), sequences(given[SPANS].shape(0)),
          tokens(given[SPANS].shape(1)) {
    }

    void walk(size_t first, size_t end) {
        for (size_t i = first; i < end; i++) {
            const ly_step &step = program.plan.steps[i];
            buffers[step.output] = output_of(step, program.weights[i]);
        }
    }

  private:
    mx::array output_of(const ly_step &step, const StepWeights &weights) {
        const mx::array input = step.kind == LY_STEP_EMBED ? inputs[EMBEDDED] : buffers[step.input].value();
        switch (step.kind) {
        case LY_STEP_LINEAR:
            return finish(step, weights, weights.matrix->multiply(normalize(step, weights, input)));
        case LY_STEP_ATTENTION:
            return attend(step, input);
        case LY_STEP_GATHER:
            return mx::take(mx::flatten(input, 0, 1), inputs[WANTED], 0);
        default:
            const mx::array normed = normalize(step, weights, input);
            return weights.type_vectors ? normed + mx::take(*weights.type_vectors, inputs[TYPES], 0) : normed;
        }
    }

    static mx::array normalize(const ly_step &step, const StepWeights &weights, const mx::array &input) {
        if (!weights.norm_weight) {
            return input;
        }
        return mx::fast::layer_norm(mx::astype(input, mx::float32), weights.norm_weight, weights.norm_bias,
                                    step.norm.epsilon);
    }

    /* The arithmetic is in f32. Compiling fuses it with the conversions, so f32 never reaches memory. */
    mx::array finish(const ly_step &step, const StepWeights &weights, const mx::array &product) const {
        const mx::Dtype type = product.dtype();
        const mx::array sum = weights.bias ? product + *weights.bias : product;
        const auto wide = [](const mx::array &x) { return mx::astype(x, mx::float32); };
        switch (step.epilogue) {
        case LY_EPILOGUE_ROPE:
            return rotate(step, *weights.wavelengths, mx::astype(sum, type));
        case LY_EPILOGUE_GEGLU: {
            const auto halves = mx::split(sum, 2, -1);
            return mx::astype(gelu(wide(halves[0])) * wide(halves[1]), type);
        }
        case LY_EPILOGUE_GELU:
            return mx::astype(gelu(wide(sum)), type);
        case LY_EPILOGUE_RELU:
            return mx::astype(mx::maximum(sum, mx::array(0, sum.dtype())), type);
        case LY_EPILOGUE_ADD:
            return buffers[step.output].value() + wide(sum);
        default:
            return mx::astype(sum, type);
        }
    }

    /* MLX takes one position for each sequence. So each token is passed as a sequence of its own, which
     * serves the parallel layout and needs no transposing. */
    mx::array rotate(const ly_step &step, const mx::array &wavelengths, const mx::array &qkv) const {
        const int width = int(step.head_width);
        const auto parts = mx::split(qkv, mx::Shape{2 * int(step.heads) * width}, -1);
        const mx::array rotated =
            mx::fast::rope(mx::reshape(parts[0], {sequences * tokens, -1, 1, width}), width, false,
                           std::nullopt, 1.0F, mx::flatten(inputs[POSITIONS]), wavelengths);
        return mx::concatenate({mx::reshape(rotated, parts[0].shape()), parts[1]}, -1);
    }

    Range keys_for(const ly_step &step, Range queries) const {
        if (step.window == LY_GLOBAL || program.plan.parallel) { /* There, far tokens share positions. */
            return {0, tokens};
        }
        const int reach = std::min(step.window, tokens);
        return {std::max(queries.start - reach, 0), std::min(queries.end + reach, tokens)};
    }

    /* Who sees whom. Padding sees everything, since a row that saw nothing would be NaN. */
    mx::array mask_for(const ly_step &step, Range queries, Range keys) {
        const auto key = std::tuple(step.window, step.uses_spans, queries.start);
        if (const auto found = masks.find(key); found != masks.end()) {
            return found->second;
        }
        const auto pair = [&](Input input) {
            return std::pair(mx::reshape(slice_axis(inputs[input], 1, queries), {sequences, 1, -1, 1}),
                             mx::reshape(slice_axis(inputs[input], 1, keys), {sequences, 1, 1, -1}));
        };
        const auto [own_span, other_span] = pair(SPANS);
        const auto [here, there] = pair(POSITIONS);
        mx::array sees = other_span != PADDING;
        if (step.window != LY_GLOBAL) {
            sees = sees && mx::abs(here - there) <= step.window;
        }
        if (step.uses_spans) {
            sees = sees && (own_span == 0 || other_span == 0 || own_span == other_span);
        }
        return masks.emplace(key, sees || own_span == PADDING).first->second;
    }

    mx::array attend(const ly_step &step, const mx::array &input) {
        const int width = int(step.head_width);
        const mx::array heads = mx::reshape(mx::astype(input, program.type), {sequences, tokens, -1, width});
        const auto qkv = mx::split(mx::transpose(heads, {0, 2, 1, 3}), 3, 1);
        std::vector<mx::array> blocks;
        for (int start = 0; start < tokens; start += QUERIES_AT_ONCE) {
            const Range queries = {start, std::min(start + QUERIES_AT_ONCE, tokens)};
            const Range keys = keys_for(step, queries);
            const mx::array block = mx::fast::scaled_dot_product_attention(
                slice_axis(qkv[0], 2, queries), slice_axis(qkv[1], 2, keys), slice_axis(qkv[2], 2, keys),
                1 / std::sqrt(float(width)), -1, "", mask_for(step, queries, keys));
            blocks.push_back(mx::transpose(block, {0, 2, 1, 3}));
        }
        return mx::reshape(mx::concatenate(blocks, 1), {sequences, tokens, -1});
    }

    const Program &program;
    const std::vector<mx::array> &inputs;
    Buffers &buffers;
    const int sequences, tokens;
    std::map<std::tuple<int, bool, int>, mx::array> masks;
};

} // namespace

Program::Program(const ly_plan &source, ly_precision precision)
    : plan(source), type(precision == LY_PRECISION_F32 ? mx::float32 : mx::float16) {
    for (size_t i = 0; i < plan.step_count; i++) {
        if ((plan.steps[i].kind == LY_STEP_EMBED) != (i == 0)) {
            throw std::runtime_error("the plan must have one embedding, as its first step");
        }
        weights.emplace_back(plan.steps[i], precision);
    }
}

/* A graph for each size, rather than one that MLX compiles for all, so that old sizes can be dropped. */
const Program::Graph &Program::graph_for(Size size) {
    const auto found =
        std::find_if(graphs.begin(), graphs.end(), [size](const auto &each) { return each.first == size; });
    if (found != graphs.end()) {
        graphs.splice(graphs.begin(), graphs, found);
        return found->second;
    }
    if (graphs.size() == GRAPHS_MAX) {
        graphs.pop_back();
    }
    const Graph trace = [this](const std::vector<mx::array> &inputs) {
        Buffers buffers;
        Pass(*this, inputs, buffers).walk(0, plan.step_count);
        std::vector<mx::array> outputs;
        for (size_t i = 0; i < plan.output_count; i++) {
            outputs.push_back(mx::astype(buffers[plan.outputs[i]].value(), mx::float32));
        }
        return outputs;
    };
    return graphs.emplace_front(size, mx::compile(trace)).second;
}

void Program::run(const Group &group, const ly_batch &batch, size_t first, size_t end, Buffers &buffers) {
    const std::vector<mx::array> inputs = inputs_of(group, batch, plan.steps[0].weight);
    std::vector<mx::array> results;
    if (first == 0 && end == plan.step_count) {
        results = graph_for(group.size)(inputs);
        for (size_t i = 0; i < plan.output_count; i++) {
            buffers[plan.outputs[i]] = results[i];
        }
    } else {
        Pass(*this, inputs, buffers).walk(first, end);
        for (const Maybe &buffer : buffers) {
            if (buffer) {
                results.push_back(*buffer);
            }
        }
    }
    mx::async_eval(results);
}
