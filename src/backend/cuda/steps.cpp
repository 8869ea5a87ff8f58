/* From steps of the plan to kernels. */
#include "backend/cuda/steps.h"

#include <algorithm>

enum { BACKWARD_TOKENS = 2048 }; /* Up to this many, the L2 cache holds all rows. */

/* Sets a queue up for its next kernel. */
static void advance(const Pass &pass, Queue *queue) {
    queue->overlap = pass.program.device.hopper;
    queue->backward = !queue->backward && pass.extent.tokens > BACKWARD_TOKENS;
}

/* A product of integers is two kernels. */
static void queue_linear(const Pass &pass, Queue &queue, size_t index) {
    const Device &device = pass.program.device;
    const Linear linear = pass.linear_of(index);
    const bool integers = linear.layer.scales != nullptr;
    if (integers) {
        const int input = pass.program.plan->steps[index].input;
        round_rows(queue, pass.buffer(input), !pass.program.precise[input],
                   pass.program.operands[index].rounding, linear, device.processors);
        advance(pass, &queue);
    }
    if (!device.hopper) {
        return linear_portable(queue, linear);
    }
    const Tiling tiling = choose_tiling(linear, integers ? nullptr : pass.measured, device.processors);
    if (tiling.rows > 0) {
        linear_latency(queue, linear, tiling);
    } else if (integers && linear.input.blocks >= ALTERNATING_BLOCKS_MIN &&
               linear.input.blocks <= ALTERNATING_BLOCKS_MAX) {
        linear_alternating(queue, linear, device.processors);
    } else {
        linear_throughput(queue, linear, tiling.features, device.processors);
    }
}

static void queue_attention(const Pass &pass, Queue queue, size_t index, const Description &batch) {
    const ly_plan &plan = *pass.program.plan;
    const ly_step &step = plan.steps[index];
    const bool by_position = plan.parallel && (step.uses_spans || step.window != LY_GLOBAL);
    const int farthest = (int)plan.max_positions;
    const Attention attention = {pass.buffer(step.input),
                                 pass.buffer(step.output),
                                 batch.tiles,
                                 pass.extent.tiles,
                                 pass.extent.longest,
                                 (int)step.heads,
                                 (int)step.head_width,
                                 step.window == LY_GLOBAL ? farthest : std::min(step.window, farthest),
                                 by_position ? batch.positions : nullptr,
                                 step.uses_spans ? batch.spans : nullptr,
                                 !pass.uses_integers() /* Rounding would magnify the change. */};
    if (pass.program.device.hopper && step.head_width == BLOCK_COLUMNS && !by_position) {
        attention_hopper(queue, attention, pass.measured != nullptr ? pass.measured->attention : Placement{});
    } else {
        attention_portable(queue, attention);
    }
}

static void queue_step(const Pass &pass, Queue &queue, size_t index, const Description &batch) {
    const ly_step &step = pass.program.plan->steps[index];
    const Operands &operands = pass.program.operands[index];
    const Buffer input = pass.buffer(step.input);
    const Buffer output = pass.buffer(step.output);
    const int rows = pass.extent.rows(pass.program.plan->buffers[step.output]);
    switch (step.kind) {
    case LY_STEP_EMBED:
        return embed_rows(queue, operands.table, batch.ids, operands.norm, output, rows);
    case LY_STEP_LINEAR:
        return queue_linear(pass, queue, index);
    case LY_STEP_ATTENTION:
        return queue_attention(pass, queue, index, batch);
    case LY_STEP_NORM:
        return norm_rows(queue, input, operands.norm, operands.table, batch.types, output, rows);
    case LY_STEP_GATHER:
        return gather_rows(queue, input, batch.wanted, output, rows);
    }
}

static bool in_integers(const Pass &pass, size_t index) {
    const Operands &operands = pass.program.operands[index];
    return pass.uses_integers() && operands.integers.weights != nullptr;
}

/* Only a product of halves reads the moments that a step leaves with its output. */
static bool moments_are_read(const Pass &pass, size_t index) {
    const ly_plan &plan = *pass.program.plan;
    const int buffer = plan.steps[index].output;
    for (size_t i = index + 1; i < plan.step_count; i++) {
        const ly_step &step = plan.steps[i];
        if (step.kind == LY_STEP_LINEAR && step.input == buffer && !in_integers(pass, i)) {
            return true;
        }
        if (step.output == buffer) {
            break;
        }
    }
    return false;
}

/* Integers add far more error to a residual than halves do, and its rests would be a sixth of all traffic. */
Buffer Pass::buffer(int index) const {
    Buffer found = workspace.buffers[index];
    found.rests = uses_integers() && program.summed[index] ? nullptr : found.rests;
    return found;
}

Linear Pass::linear_of(size_t index) const {
    const ly_step &step = program.plan->steps[index];
    const Operands &operands = program.operands[index];
    Linear linear = {operands.halves, buffer(step.input), buffer(step.output),
                     extent.rows(program.plan->buffers[step.output]),
                     description_at(workspace.description, extent).positions};
    if (in_integers(*this, index)) {
        linear.layer = operands.integers;
        linear.input.halves = workspace.integers;
        linear.input.blocks = divide_up(linear.input.width, INTEGER_BLOCK_COLUMNS);
        linear.row_scales = workspace.row_scales;
        if (linear.layer.ending == END_ADD && !moments_are_read(*this, index)) {
            linear.output.moments = nullptr;
        }
    }
    return linear;
}

layac_status Pass::queue_steps(cudaStream_t stream, size_t first, size_t end) const {
    const ly_plan &plan = *program.plan;
    const Description batch = description_at(workspace.description, extent);
    upload_words(stream, (const uint4 *)workspace.host_description, (uint4 *)workspace.description,
                 (int)(batch.bytes / sizeof(uint4)));
    Queue queue = {stream}; /* The first kernel does not overlap: it must find the description whole. */
    for (size_t i = first; i < end; i++) {
        queue_step(*this, queue, i, batch);
        advance(*this, &queue);
    }
    for (size_t i = 0; i < plan.output_count && end == plan.step_count; i++) {
        export_rows(queue, buffer(plan.outputs[i]), workspace.outputs[i], extent.wanted);
    }
    return check(cudaGetLastError(), "start a kernel");
}

layac_status Pass::capture_steps(cudaStream_t stream, size_t first, size_t end,
                                 cudaGraphExec_t *graph) const {
    LY_TRY(check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "capture a graph"));
    layac_status status = queue_steps(stream, first, end);
    cudaGraph_t captured = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream, &captured);
    status = status != LAYAC_OK ? status : check(ended, "capture a graph");
    status = status != LAYAC_OK ? status : check(cudaGraphInstantiate(graph, captured), "build a graph");
    if (captured != nullptr) {
        cudaGraphDestroy(captured);
    }
    return status;
}
