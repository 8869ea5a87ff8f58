/* Registering kernels and back ends, and loading the libraries that bring them. */
#include "backend/plugin/catalog.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/arguments.h"
#include "base/file.h"
#include "base/module.h"

enum { NAME_BYTES_MAX = 31 };

/* Entries are never changed or removed, so readers need no lock. The newest of a name is found first. */
typedef struct entry {
    const struct entry *older;
    char name[NAME_BYTES_MAX + 1];
    layac_kernel kernel; /* One of these two is set. */
    layac_backend backend;
} entry;

static _Atomic(const entry *) newest;

/* While this thread runs a plug-in's init: the names of the kernels that it has registered. */
static _Thread_local ly_buffer *loading;

static layac_status add(entry made, const char *name) {
    const size_t bytes = name ? strlen(name) : 0;
    if (bytes == 0 || bytes > NAME_BYTES_MAX ||
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") < bytes) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "a kernel or back end needs a name of 1 to %d letters, digits, _ or -",
                       NAME_BYTES_MAX);
    }
    entry *added = malloc(sizeof *added);
    if (!added) {
        return ly_fail_memory();
    }
    *added = made;
    memcpy(added->name, name, bytes + 1);
    added->kernel.name = added->backend.name = added->name;
    added->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &added->older, added)) {
    }
    return LAYAC_OK;
}

static const entry *find(ly_span name, bool is_kernel) {
    const entry *at = newest;
    while (at && ((at->kernel.run != NULL) != is_kernel || !ly_span_is(name, at->name))) {
        at = at->older;
    }
    return at;
}

bool ly_catalog_find_kernel(ly_span name, layac_kernel *kernel) {
    const entry *found = find(name, true);
    if (found) {
        *kernel = found->kernel;
    }
    return found;
}

bool ly_catalog_find_backend(ly_span name, layac_backend *backend) {
    const entry *found = find(name, false);
    if (found) {
        *backend = found->backend;
    }
    return found;
}

layac_status layac_kernel_register(const layac_kernel *kernel) {
    LY_REQUIRE(kernel);
    entry made = {.kernel = LAYAC_KERNEL_INIT};
    LY_TRY(ly_options_read(kernel, &made.kernel, sizeof made.kernel));
    if (!made.kernel.run || (unsigned)made.kernel.kind > LAYAC_STEP_GATHER) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "a kernel needs a run function and a known kind of step");
    }
    LY_TRY(add(made, made.kernel.name));
    if (loading) {
        ly_buffer_printf(loading, "%s%s", loading->bytes ? "," : "", made.kernel.name);
    }
    return LAYAC_OK;
}

layac_status layac_backend_register(const layac_backend *backend) {
    static const char *const built_in[] = {"auto", "cpu", "cuda", "mlx", "ref"};
    LY_REQUIRE(backend);
    entry made = {.backend = LAYAC_BACKEND_INIT};
    LY_TRY(ly_options_read(backend, &made.backend, sizeof made.backend));
    if (!made.backend.load || !made.backend.run) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "a back end needs a load and a run function");
    }
    for (size_t i = 0; made.backend.name && i < LY_COUNT(built_in); i++) {
        if (strcmp(made.backend.name, built_in[i]) == 0) {
            return ly_fail(LAYAC_ERROR_ARGUMENT, "\"%s\" names a built-in device", built_in[i]);
        }
    }
    return add(made, made.backend.name);
}

static layac_status initialize(const char *path, ly_buffer *kernels) {
    static const layac_host host = {sizeof host, layac_kernel_register, layac_backend_register,
                                    layac_error_set};
    ly_path file; /* Without a slash, the loader would search the system's folders instead. */
    LY_TRY(ly_path_format(&file, "%s%s", strchr(path, '/') ? "" : "./", path));
    ly_module library = ly_module_open(file.text);
    if (library.problem[0]) {
        return ly_fail(LAYAC_ERROR_NOT_FOUND, "%s", library.problem);
    }
    layac_status (*init)(const layac_host *) = NULL;
    *(void **)&init = ly_module_find(&library, "layac_plugin_init");
    if (!init) {
        ly_module_close(&library);
        return ly_fail(LAYAC_ERROR_ARGUMENT, "it does not define layac_plugin_init");
    }
    layac_error_set(LAYAC_ERROR_ARGUMENT, NULL, "its layac_plugin_init failed, and did not say why");
    loading = kernels;
    const layac_status status = init(&host);
    loading = NULL;
    return status;
}

layac_status layac_plugin_load(const char *path, char **kernels) {
    if (kernels) {
        *kernels = NULL;
    }
    LY_REQUIRE(path);
    ly_buffer names = {0};
    layac_status status = initialize(path, &names);
    status = status == LAYAC_OK ? status : ly_fail_within(status, "cannot load the plug-in %s", path);
    return ly_buffer_finish(&names, status, kernels);
}
