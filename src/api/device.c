/* Finding devices. A GPU back end is a module, so that only those who have the GPU need its libraries. */
#include "api/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/ref/ref.h"
#include "base/error.h"
#include "base/location.h"
#include "base/module.h"
#include "base/system.h"

/* A module is loaded once, and stays. */
typedef struct module {
    const char *title;
    const char *file;
    const char *how_to_build;
    const char *how_to_load;
    const ly_backend *backend;
    char problem[1024];
} module;

static module cuda = {"CUDA", "liblayac-cuda.so",
                      "install CUDA 12.4 or later, so that nvcc is on the PATH, and build layac again",
                      "build layac again on this machine"};
static module mlx = {"MLX", "liblayac-mlx.so",
                     "run pip install mlx ('mlx[cpu]' on Linux), and build layac again",
                     "install the MLX that layac was built with (for a wheel, pip install 'layac[mlx]'), or "
                     "build layac again"};

static layac_status open_module(module *wanted) {
    ly_path path;
    if (ly_locate_module(wanted->file, &path) != LAYAC_OK) {
        return ly_fail(LAYAC_ERROR_DEVICE, "this layac has no %s module (%s): %s", wanted->title,
                       layac_error_message(), wanted->how_to_build);
    }
    ly_module library = ly_module_open(path.text);
    if (library.problem[0]) {
        return ly_fail(LAYAC_ERROR_DEVICE, "cannot load the %s module (%s): %s", wanted->title,
                       library.problem, wanted->how_to_load);
    }
    ly_backend_module_fn enter = (ly_backend_module_fn)ly_module_find(&library, "layac_backend_module");
    const ly_backend *offered = enter ? enter(layac_error_set) : NULL;
    if (!offered || offered->abi != LY_BACKEND_ABI) {
        ly_module_close(&library);
        return ly_fail(LAYAC_ERROR_DEVICE, "%s belongs to another version of layac: install layac again",
                       path.text);
    }
    wanted->backend = offered;
    return LAYAC_OK;
}

static void load_module(module *wanted) {
    if (open_module(wanted) != LAYAC_OK) {
        snprintf(wanted->problem, sizeof wanted->problem, "%s", layac_error_message());
    }
}

static void load_cuda(void) {
    if (ly_system_has_nvidia_driver()) {
        load_module(&cuda);
    } else {
        snprintf(cuda.problem, sizeof cuda.problem, "%s",
                 "no NVIDIA driver was found: CUDA needs an NVIDIA GPU and its driver (in a container, pass "
                 "the GPU in)");
    }
}

static void load_mlx(void) {
    load_module(&mlx);
}

static bool is_mlx(const char *name) {
    return strcmp(name, "mlx") == 0 || strcmp(name, "mps") == 0; /* PyTorch's name for Apple's GPU. */
}

static layac_status probe_module(const char *name, const ly_backend_options *options,
                                 const ly_backend **backend, ly_backend_facts *facts) {
    static pthread_once_t cuda_once = PTHREAD_ONCE_INIT;
    static pthread_once_t mlx_once = PTHREAD_ONCE_INIT;
    const module *wanted = is_mlx(name) ? &mlx : &cuda;
    pthread_once(wanted == &mlx ? &mlx_once : &cuda_once, wanted == &mlx ? load_mlx : load_cuda);
    if (!wanted->backend) {
        return ly_fail(LAYAC_ERROR_DEVICE, "%s", wanted->problem);
    }
    *backend = wanted->backend;
    return wanted->backend->probe(options, facts);
}

static bool is_mlx_forced(void) {
    const char *name = getenv("LAYAC_AUTO_GPU");
    return name && is_mlx(name);
}

const char *ly_device_gpu_name(void) {
    return is_mlx_forced() || ly_system_is_apple() ? "mlx" : "cuda";
}

layac_status ly_device_probe_gpu(const ly_backend_options *options, const ly_backend **backend,
                                 ly_backend_facts *facts) {
    LY_TRY(probe_module(ly_device_gpu_name(), options, backend, facts));
    if (is_mlx((*backend)->name) && strncmp(facts->kernels, "gpu", 3) != 0 && !is_mlx_forced()) {
        return ly_fail(LAYAC_ERROR_DEVICE, "MLX finds no GPU here");
    }
    return LAYAC_OK;
}

bool ly_device_needs_trial(const ly_backend *backend) {
    return is_mlx(backend->name);
}

/* "cuda", or "cuda:" and up to four digits. */
static bool parse_cuda(const char *name, int *index) {
    if (strncmp(name, "cuda:", 5) != 0) {
        return strcmp(name, "cuda") == 0;
    }
    const size_t digits = strspn(name + 5, "0123456789");
    *index = (int)strtol(name + 5, NULL, 10);
    return digits >= 1 && digits <= 4 && name[5 + digits] == '\0';
}

layac_status ly_device_find(const char *name, ly_backend_options *options, const ly_backend **backend) {
    const ly_backend *const hosts[] = {&ly_backend_cpu, &ly_backend_ref, NULL};
    for (size_t i = 0; hosts[i]; i++) {
        if (strcmp(name, hosts[i]->name) == 0) {
            *backend = hosts[i];
            return LAYAC_OK;
        }
    }
    if (!is_mlx(name) && !parse_cuda(name, &options->device_index)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "unknown device \"%.40s\": use auto, cpu, cuda, cuda:N, mlx or ref", name);
    }
    ly_backend_facts facts;
    layac_status status = probe_module(name, options, backend, &facts);
    return status == LAYAC_OK ? status : ly_fail_within(status, "cannot use the device %s", name);
}
