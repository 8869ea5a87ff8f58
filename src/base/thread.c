/* Starting threads. */
#include "base/thread.h"

#include <dlfcn.h>
#include <signal.h>

#include "base/error.h"

enum { STACK_BYTES = 4 << 20 }; /* JSON nests deeply, and some systems give a thread only 128 KiB. */

/* In a program, which is never unloaded, the loader finds nothing to open. */
static void stay_loaded(void) {
    static const char here = 0;
    Dl_info about;
    if (dladdr(&here, &about) && about.dli_fname) {
        dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
}

layac_status ly_thread_start(pthread_t *thread, void *(*run)(void *user), void *user) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, stay_loaded);
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* See base/guard.h. */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(thread, &attributes, run, user);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure ? ly_fail(LAYAC_ERROR_MEMORY, "cannot start a thread: %s", strerror(failure)) : LAYAC_OK;
}
