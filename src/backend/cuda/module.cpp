/* The CUDA back end's table, and the one symbol that the module exports. */
#include "backend/cuda/balance.h"
#include "backend/cuda/program.h"
#include "backend/cuda/scratch.h"

static layac_status probe(const ly_backend_options *options, ly_backend_facts *facts) {
    Device device;
    return device_open(options, &device, facts);
}

extern "C" LAYAC_API const ly_backend *layac_backend_module(ly_error_fn fail) {
    static const ly_backend backend = {LY_BACKEND_ABI, "cuda",       probe,          balance_bytes,
                                       balance_pack,   program_load, program_unload, scratch_create,
                                       scratch_free,   scratch_run,  scratch_read,   scratch_write};
    report = fail;
    return &backend;
}
