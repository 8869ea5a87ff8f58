/* Laying out the memory of a run. */
#include "backend/cuda/workspace.h"

#include <string.h>

#include <algorithm>

Extent extent_of(const ly_batch &batch) {
    Extent extent = {round_up((int)batch.token_count, ROW_MULTIPLE),
                     round_up((int)batch.wanted_count, ROW_MULTIPLE), 0, 0};
    for (size_t i = 0; i < batch.sequence_count; i++) {
        const int length = (int)(batch.offsets[i + 1] - batch.offsets[i]);
        extent.tiles += divide_up(length, QUERY_TILE_ROWS);
        extent.longest = std::max(extent.longest, length);
    }
    return extent;
}

Description description_at(void *memory, const Extent &extent) {
    Carver carver = {(char *)memory, 0};
    return {carver.take<QueryTile>(extent.tiles),
            carver.take<uint32_t>(extent.tokens),
            carver.take<uint32_t>(extent.tokens),
            carver.take<uint32_t>(extent.tokens),
            carver.take<uint32_t>(extent.tokens),
            carver.take<uint32_t>(extent.wanted),
            carver.bytes};
}

void describe(const ly_batch &batch, const Description &description) {
    memset(description.tiles, 0, description.bytes);
    QueryTile *tile = description.tiles;
    for (size_t i = 0; i < batch.sequence_count; i++) {
        const int begin = (int)batch.offsets[i];
        const int end = (int)batch.offsets[i + 1];
        for (int first = begin; first < end; first += QUERY_TILE_ROWS) {
            *tile++ = {first, begin, end};
        }
        for (int token = begin; token < end; token++) {
            description.positions[token] =
                batch.positions != nullptr ? batch.positions[token] : token - begin;
            description.types[token] = batch.types[i];
        }
    }
    memcpy(description.ids, batch.ids, batch.token_count * sizeof(uint32_t));
    memcpy(description.wanted, batch.wanted, batch.wanted_count * sizeof(uint32_t));
    if (batch.spans != nullptr) {
        memcpy(description.spans, batch.spans, batch.token_count * sizeof(uint32_t));
    }
}

static size_t carve_device(Workspace *workspace, const ly_program &program) {
    Carver carver = {workspace->device_memory, 0};
    for (size_t i = 0; i < program.plan->buffer_count; i++) {
        const ly_plan_buffer &shape = program.plan->buffers[i];
        Buffer &buffer = workspace->buffers[i];
        buffer = {};
        buffer.width = (int)shape.width;
        buffer.blocks = divide_up(buffer.width, BLOCK_COLUMNS);
        buffer.capacity = workspace->capacity.rows(shape);
        const size_t values = (size_t)buffer.capacity * buffer.blocks * BLOCK_COLUMNS;
        buffer.halves = carver.take<__half>(values);
        if (program.precise[i]) {
            buffer.rests = (uint4 *)carver.take<int16_t>(values);
            buffer.moments = carver.take<float2>(values / GROUP_COLUMNS);
        }
    }
    int widest = 0;
    for (size_t i = 0; i < program.plan->step_count; i++) {
        if (program.operands[i].integers.weights != nullptr) {
            widest = std::max(widest, workspace->buffers[program.plan->steps[i].input].width);
        }
    }
    const size_t rows = workspace->capacity.tokens;
    workspace->integers = carver.take<__half>(rows * round_up(widest, INTEGER_BLOCK_COLUMNS) / 2);
    workspace->row_scales = carver.take<float>(rows);
    workspace->description = carver.take<char>(description_at(nullptr, workspace->capacity).bytes);
    carver.take<char>(SLACK_BYTES);
    return carver.bytes;
}

static size_t carve_host(Workspace *workspace, const ly_plan &plan) {
    Carver carver = {workspace->host_memory, 0};
    workspace->host_description = carver.take<char>(description_at(nullptr, workspace->capacity).bytes);
    for (size_t i = 0; i < plan.output_count; i++) {
        workspace->outputs[i] =
            carver.take<float>(workspace->capacity.wanted * plan.buffers[plan.outputs[i]].width);
    }
    return carver.bytes;
}

static layac_status allocate(Workspace *workspace, const ly_program &program, cudaStream_t stream) {
    const size_t device_bytes = carve_device(workspace, program);
    LY_TRY(check(cudaMalloc(&workspace->device_memory, device_bytes), "hold the batch"));
    LY_TRY(check(cudaMallocHost(&workspace->host_memory, carve_host(workspace, *program.plan)),
                 "pin the batch"));
    carve_device(workspace, program);
    carve_host(workspace, *program.plan);
    /* Attention leaves the padding of its output as it finds it. */
    return check(cudaMemsetAsync(workspace->device_memory, 0, device_bytes, stream), "clear the batch");
}

layac_status workspace_reserve(Workspace *workspace, const ly_program &program, Extent extent,
                               cudaStream_t stream) {
    const Extent old = workspace->capacity;
    if (old.covers(extent)) {
        return LAYAC_OK;
    }
    workspace_free(workspace);
    /* With room to spare, so that batches of nearly one size do not each allocate. */
    workspace->capacity = {std::max(old.tokens, round_up(extent.tokens, 1024)),
                           std::max(old.wanted, round_up(extent.wanted, 1024)),
                           std::max(old.tiles, round_up(extent.tiles, 1024))};
    const layac_status status = allocate(workspace, program, stream);
    if (status != LAYAC_OK) {
        workspace_free(workspace);
    }
    return status;
}

void workspace_free(Workspace *workspace) {
    if (workspace->device_memory != nullptr) {
        cudaFree(workspace->device_memory);
        cudaFreeHost(workspace->host_memory);
    }
    *workspace = {};
}
