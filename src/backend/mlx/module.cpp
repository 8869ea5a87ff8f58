/* The MLX back end's table, and the one symbol that the module exports. No exception leaves this file. */
#include <cstdio>
#include <cstring>
#include <mlx/compile.h>
#include <mlx/memory.h>
#include <mlx/version.h>

#include "backend/mlx/program.h"
#include "backend/mlx/worker.h"

namespace {

/* MLX keeps freed buffers for reuse, by default up to all of the memory. Batches of many sizes fill that. */
constexpr size_t CACHE_BYTES_MAX = 512 << 20;
constexpr size_t BATCH_TOKENS = 4096;

struct Scratch {
    Program &program;
    std::vector<Group> groups;
    std::vector<Buffers> buffers; /* Of each group. */

    /* The buffers stay for as long as batches have the same shape. */
    void fit(const ly_batch &batch) {
        std::vector<Group> wanted = groups_of(batch);
        if (wanted != groups) {
            groups.clear();
            buffers.assign(wanted.size(), {});
            groups = std::move(wanted);
        }
    }
};

ly_error_fn report;

layac_status attempt(const std::function<void()> &task) {
    try {
        on_worker(task);
        return LAYAC_OK;
    } catch (const std::bad_alloc &) {
        return report(LAYAC_ERROR_MEMORY, nullptr, "out of memory");
    } catch (const std::exception &error) { /* MLX's allocators name themselves: "[metal::malloc] ..." */
        const bool is_full = std::strstr(error.what(), "malloc]");
        return report(is_full ? LAYAC_ERROR_MEMORY : LAYAC_ERROR_DEVICE, nullptr, "MLX: %s", error.what());
    }
}

/* For freeing, which must leave the last error alone. A child of fork cannot free, and leaks. */
void attempt_quietly(const std::function<void()> &task) {
    try {
        on_worker(task);
    } catch (const std::exception &) {
    }
}

/* MLX's C++ interface changes between releases, in ways that the loader does not always see. */
void check_version() {
    const std::string found = mx::version();
    if (found.substr(0, found.find(".dev")) != LY_MLX_VERSION) {
        throw std::runtime_error("this layac was built for version " LY_MLX_VERSION ", not " + found +
                                 ": pip install mlx==" LY_MLX_VERSION ", or build layac again");
    }
}

bool has_gpu() {
    return mx::default_device() == mx::Device::gpu;
}

layac_status probe(const ly_backend_options *, ly_backend_facts *facts) {
    return attempt([facts] {
        check_version();
        *facts = {};
        const auto &about = mx::device_info();
        const auto name = about.find("device_name");
        const std::string *text = name == about.end() ? nullptr : std::get_if<std::string>(&name->second);
        std::snprintf(facts->device, sizeof facts->device, "%s", text ? text->c_str() : "unknown");
        std::snprintf(facts->kernels, sizeof facts->kernels, "%s-" LY_MLX_VERSION, has_gpu() ? "gpu" : "cpu");
        facts->native = 1U << LY_PRECISION_F16 | 1U << LY_PRECISION_INT8 | 1U << LY_PRECISION_INT4;
        facts->precisions = facts->native | 1U << LY_PRECISION_F32;
        facts->threads = 1;
        facts->batch_tokens = BATCH_TOKENS;
    });
}

layac_status load(const ly_plan *plan, const ly_backend_options *options, const void *,
                  ly_program **program) {
    return attempt([=] {
        mx::set_cache_limit(std::min(mx::set_cache_limit(CACHE_BYTES_MAX), CACHE_BYTES_MAX));
        if (!has_gpu()) { /* There MLX fuses operations by running the system's C++ compiler. */
            mx::set_compile_mode(mx::CompileMode::no_fuse);
        }
        *program = reinterpret_cast<ly_program *>(new Program(*plan, options->precision));
        mx::clear_cache();
    });
}

void unload(ly_program *program) {
    attempt_quietly([program] {
        mx::synchronize();
        delete reinterpret_cast<Program *>(program);
        mx::clear_cache();
    });
}

/* A program changes only in its list of graphs, and only on the worker. */
layac_status scratch_create(const ly_program *program, ly_scratch **scratch) {
    return attempt([=] {
        Program &shared = *reinterpret_cast<Program *>(const_cast<ly_program *>(program));
        *scratch = reinterpret_cast<ly_scratch *>(new Scratch{shared, {}, {}});
    });
}

void scratch_free(ly_scratch *scratch) {
    attempt_quietly([scratch] { delete reinterpret_cast<Scratch *>(scratch); });
}

layac_status each_group(ly_scratch *handle, const ly_batch *batch,
                        const std::function<void(Program &, const Group &, Buffers &)> &task) {
    return attempt([&] {
        Scratch &scratch = *reinterpret_cast<Scratch *>(handle);
        scratch.fit(*batch);
        for (size_t i = 0; i < scratch.groups.size(); i++) {
            task(scratch.program, scratch.groups[i], scratch.buffers[i]);
        }
    });
}

layac_status run(ly_scratch *scratch, const ly_batch *batch, size_t first, size_t end) {
    return each_group(scratch, batch, [=](Program &program, const Group &group, Buffers &buffers) {
        if (first == 0 && end > 0) {
            buffers = {};
        }
        program.run(group, *batch, first, end, buffers);
    });
}

layac_status read_buffer(ly_scratch *scratch, const ly_batch *batch, int buffer, float *values) {
    return each_group(scratch, batch, [=](Program &program, const Group &group, Buffers &buffers) {
        unpad_buffer(group, program.plan.buffers[buffer], buffers[buffer].value(), values);
    });
}

layac_status write_buffer(ly_scratch *scratch, const ly_batch *batch, int buffer, const float *values) {
    return each_group(scratch, batch, [=](Program &program, const Group &group, Buffers &buffers) {
        buffers[buffer] = pad_buffer(group, program.plan.buffers[buffer], values);
    });
}

} // namespace

extern "C" LAYAC_API const ly_backend *layac_backend_module(ly_error_fn fail) {
    static const ly_backend backend = {LY_BACKEND_ABI, "mlx", probe,       nullptr,
                                       nullptr,        load,  unload,      scratch_create,
                                       scratch_free,   run,   read_buffer, write_buffer};
    report = fail;
    return &backend;
}
