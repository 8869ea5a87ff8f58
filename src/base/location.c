/* The loader knows the path of a library. That of a program is asked of the system. */
#include "base/location.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/variable.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>

static char *program_path(void) {
    ly_path path;
    uint32_t bytes = sizeof path.text;
    return _NSGetExecutablePath(path.text, &bytes) == 0 ? realpath(path.text, NULL) : NULL;
}
#else
static char *program_path(void) {
    return realpath("/proc/self/exe", NULL);
}
#endif

static layac_status own_folder(ly_path *folder) {
    static const char here = 0;
    Dl_info about;
    const char *file = dladdr(&here, &about) && about.dli_fname ? strrchr(about.dli_fname, '/') : NULL;
    const bool shared = file && (strstr(file, ".so") || strstr(file, ".dylib"));
    char *path = shared ? realpath(about.dli_fname, NULL) : program_path();
    layac_status status = path ? ly_path_format(folder, "%.*s", (int)(strrchr(path, '/') - path), path)
                               : ly_fail(LAYAC_ERROR_NOT_FOUND, "cannot tell where layac is installed");
    free(path);
    return status;
}

static bool holds(ly_span folder, const char *within, const char *name, ly_path *path) {
    return ly_path_format(path, "%.*s/%s%s", (int)folder.bytes, folder.data, within, name) == LAYAC_OK &&
           access(path->text, F_OK) == 0;
}

/* `places` ends with NULL. Each is a way from this code's own folder: "", or a path and a slash. */
static layac_status locate(const char *const *places, const char *name, ly_path *path) {
    ly_path folder;
    LY_TRY(own_folder(&folder));
    for (; *places; places++) {
        if (holds(ly_span_of(folder.text), *places, name, path)) {
            return LAYAC_OK;
        }
    }
    return ly_fail(LAYAC_ERROR_NOT_FOUND, "%s is not installed with %s", name, folder.text);
}

layac_status ly_locate_module(const char *name, ly_path *path) {
    static const char *const places[] = {"", LY_LIBRARY_FROM_PROGRAM "/", NULL};
    return locate(places, name, path);
}

/* The specification says to ignore a folder that is relative. */
static bool is_in_data_folders(const char *list, const char *within, const char *name, ly_path *path) {
    for (const char *at = list; *at; at += *at == ':') {
        const ly_span folder = {at, strcspn(at, ":")};
        if (*at == '/' && holds(folder, within, name, path)) {
            return true;
        }
        at += folder.bytes;
    }
    return false;
}

layac_status ly_locate_data(const char *name, ly_path *path) {
    static const char *const places[] = {"data/", LY_DATA_FROM_PROGRAM "/", LY_DATA_FROM_LIBRARY "/", NULL};
    const char *own = ly_variable("XDG_DATA_HOME", NULL);
    const char *shared = ly_variable("XDG_DATA_DIRS", "/usr/local/share:/usr/share");
    if (locate(places, name, path) == LAYAC_OK ||
        (own ? is_in_data_folders(own, "layac/", name, path)
             : is_in_data_folders(ly_variable("HOME", ""), ".local/share/layac/", name, path)) ||
        is_in_data_folders(shared, "layac/", name, path)) {
        return LAYAC_OK;
    }
    return ly_fail(LAYAC_ERROR_NOT_FOUND, "%s, nor is it in layac/ of XDG_DATA_DIRS", layac_error_message());
}
