/* Finding the GPU, and reporting its failures. */
#include "backend/cuda/device.h"

#include <stdio.h>
#include <string.h>

#include "backend/cuda/kernels/kernels.h"

ly_error_fn report;

layac_status check(cudaError_t error, const char *action) {
    if (error == cudaSuccess) {
        return LAYAC_OK;
    }
    const layac_status status = error == cudaErrorMemoryAllocation ? LAYAC_ERROR_MEMORY : LAYAC_ERROR_DEVICE;
    return report(status, nullptr, "CUDA cannot %s: %s", action, cudaGetErrorString(error));
}

layac_status device_enter(const Device &device) {
    cudaGetLastError();
    return check(cudaSetDevice(device.index), "use the GPU");
}

static layac_status find(int index) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
        return report(LAYAC_ERROR_DEVICE, nullptr, "no NVIDIA driver is installed");
    }
    int count = 0;
    LY_TRY(check(cudaGetDeviceCount(&count), "list the GPUs"));
    if (index < 0 || index >= count) {
        return report(LAYAC_ERROR_DEVICE, nullptr, "there is no GPU %d: this machine has %d, numbered from 0",
                      index, count);
    }
    return LAYAC_OK;
}

layac_status device_open(const ly_backend_options *options, Device *device, ly_backend_facts *facts) {
    LY_TRY(find(options->device_index));
    cudaDeviceProp properties;
    LY_TRY(check(cudaGetDeviceProperties(&properties, options->device_index), "describe the GPU"));
    if (properties.major < 8) {
        return report(LAYAC_ERROR_DEVICE, nullptr, "%s is sm_%d%d, and the kernels need sm_80 or later",
                      properties.name, properties.major, properties.minor);
    }
    /* Any other name is a CPU's instruction set, which says nothing of a GPU. */
    const bool capped = options->isa != nullptr && strcmp(options->isa, "sm_80") == 0;
    *device = {options->device_index, properties.multiProcessorCount, properties.major == 9 && !capped};

    *facts = {};
    snprintf(facts->device, sizeof facts->device, "%.*s", (int)sizeof facts->device - 1, properties.name);
    snprintf(facts->kernels, sizeof facts->kernels, "%s", device->hopper ? "sm_90" : "sm_80");
    facts->precisions = facts->native =
        1U << LY_PRECISION_F16 | (device->hopper ? 1U << LY_PRECISION_INT8 : 0);
    facts->threads = 1;
    /* Whole rounds of tiles on every processor, for any multiple of 256 features. */
    facts->batch_tokens = (size_t)device->processors * 64;
    facts->overlaps = true;
    return LAYAC_OK;
}
