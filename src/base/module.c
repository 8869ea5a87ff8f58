/* Loading shared libraries. */
#include "base/module.h"

#include <dlfcn.h>
#include <stdio.h>

static void note_failure(ly_module *module) {
    const char *reason = dlerror();
    snprintf(module->problem, sizeof module->problem, "%s", reason ? reason : "the loader gave no reason");
}

ly_module ly_module_open(const char *file) {
    ly_module module = {.handle = dlopen(file, RTLD_NOW | RTLD_LOCAL)};
    if (!module.handle) {
        note_failure(&module);
    }
    return module;
}

void ly_module_close(ly_module *module) {
    if (module->handle) {
        dlclose(module->handle);
        module->handle = NULL;
    }
}

void *ly_module_find(ly_module *module, const char *symbol) {
    if (module->problem[0]) {
        return NULL;
    }
    void *address = dlsym(module->handle, symbol);
    if (!address) {
        note_failure(module);
    }
    return address;
}
