/* Stand-ins for the libcurl functions that liblayac-io calls, which load the real ones on first use.
 *
 * libcurl brings some thirty libraries with it, and linking them takes longer than a small model's answer.
 * With these definitions the command does not need it at its start. If io calls a function that is missing
 * here, the linker takes libcurl in again: all still works, and a test notices. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>

#include "cli/common/terminal.h"

#ifdef __linux__

static void *library;

static void load(void) {
    library = dlopen("libcurl.so.4", RTLD_NOW);
    library = library ? library : dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    if (!library) {
        cli_say("cannot load libcurl.so.4, which downloads and remote calls need: install libcurl");
    }
}

static void *find(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return library ? dlsym(library, name) : NULL;
}

/* Calls the real function, or has the value `failure` if there is none. */
#define FORWARD(name, failure, ...) (find(#name) ? ((__typeof__(name) *)find(#name))(__VA_ARGS__) : (failure))

CURLcode curl_global_init(long flags) {
    return FORWARD(curl_global_init, CURLE_FAILED_INIT, flags);
}

CURL *curl_easy_init(void) {
    return FORWARD(curl_easy_init, NULL, );
}

void curl_easy_cleanup(CURL *curl) {
    FORWARD(curl_easy_cleanup, (void)0, curl);
}

/* An option's number tells the type of its value. */
CURLcode(curl_easy_setopt)(CURL *curl, CURLoption option, ...) {
    const int type = (int)option / CURLOPTTYPE_OBJECTPOINT * CURLOPTTYPE_OBJECTPOINT;
    va_list rest;
    va_start(rest, option);
    const CURLcode result =
        type == CURLOPTTYPE_LONG
            ? FORWARD(curl_easy_setopt, CURLE_FAILED_INIT, curl, option, va_arg(rest, long))
        : type == CURLOPTTYPE_OFF_T
            ? FORWARD(curl_easy_setopt, CURLE_FAILED_INIT, curl, option, va_arg(rest, curl_off_t))
            : FORWARD(curl_easy_setopt, CURLE_FAILED_INIT, curl, option, va_arg(rest, void *));
    va_end(rest);
    return result;
}

CURLcode(curl_easy_getinfo)(CURL *curl, CURLINFO info, ...) {
    va_list rest;
    va_start(rest, info);
    void *place = va_arg(rest, void *);
    va_end(rest);
    return FORWARD(curl_easy_getinfo, CURLE_FAILED_INIT, curl, info, place);
}

CURLcode curl_easy_perform(CURL *curl) {
    return FORWARD(curl_easy_perform, CURLE_FAILED_INIT, curl);
}

const char *curl_easy_strerror(CURLcode code) {
    return FORWARD(curl_easy_strerror, "no libcurl", code);
}

struct curl_slist *curl_slist_append(struct curl_slist *list, const char *data) {
    return FORWARD(curl_slist_append, NULL, list, data);
}

void curl_slist_free_all(struct curl_slist *list) {
    if (list) {
        FORWARD(curl_slist_free_all, (void)0, list);
    }
}

CURLM *curl_multi_init(void) {
    return FORWARD(curl_multi_init, NULL, );
}

CURLMcode curl_multi_cleanup(CURLM *multi_handle) {
    return FORWARD(curl_multi_cleanup, CURLM_BAD_HANDLE, multi_handle);
}

CURLMcode curl_multi_add_handle(CURLM *multi_handle, CURL *curl_handle) {
    return FORWARD(curl_multi_add_handle, CURLM_BAD_HANDLE, multi_handle, curl_handle);
}

CURLMcode curl_multi_remove_handle(CURLM *multi_handle, CURL *curl_handle) {
    return FORWARD(curl_multi_remove_handle, CURLM_BAD_HANDLE, multi_handle, curl_handle);
}

CURLMcode curl_multi_perform(CURLM *multi_handle, int *running_handles) {
    return FORWARD(curl_multi_perform, CURLM_BAD_HANDLE, multi_handle, running_handles);
}

CURLMcode curl_multi_poll(CURLM *multi_handle, struct curl_waitfd extra_fds[], unsigned extra_nfds,
                          int timeout_ms, int *ret) {
    return FORWARD(curl_multi_poll, CURLM_BAD_HANDLE, multi_handle, extra_fds, extra_nfds, timeout_ms, ret);
}

CURLMsg *curl_multi_info_read(CURLM *multi_handle, int *msgs_in_queue) {
    return FORWARD(curl_multi_info_read, NULL, multi_handle, msgs_in_queue);
}

const char *curl_multi_strerror(CURLMcode code) {
    return FORWARD(curl_multi_strerror, "no libcurl", code);
}

#endif
