/* What all of the library's HTTP requests have in common. */
#ifndef LY_NET_HANDLE_H
#define LY_NET_HANDLE_H

#include <curl/curl.h>

#include "layac.h"

// clang-format off
#define LY_CURL_FUNCTIONS(apply)                                                                             \
    apply(global_init) apply(slist_append) apply(slist_free_all)                                             \
    apply(easy_init) apply(easy_cleanup) apply(easy_setopt) apply(easy_getinfo) apply(easy_perform)          \
    apply(easy_strerror)                                                                                     \
    apply(multi_init) apply(multi_cleanup) apply(multi_add_handle) apply(multi_remove_handle)                \
    apply(multi_perform) apply(multi_poll) apply(multi_info_read) apply(multi_strerror)
// clang-format on

#define LY_CURL_MEMBER(name) __typeof__(curl_##name) *(name);
typedef struct ly_curl_functions {
    LY_CURL_FUNCTIONS(LY_CURL_MEMBER)
} ly_curl_functions;

/* libcurl's functions, as in ly_curl.easy_init(). See base/module.h. */
extern ly_curl_functions ly_curl;

/* Loads libcurl, once. Until this has succeeded, nothing else here may be used. */
layac_status ly_net_start(void);

/* A handle for requests to `url` that obeys the variables for proxies and certificates, or NULL. `message`
 * receives libcurl's account of each failure. */
CURL *ly_net_handle_create(const char *url, char message[CURL_ERROR_SIZE]);

/* Records why a transfer to `host` failed, as LAYAC_ERROR_NETWORK with `code`, which may be NULL. */
void ly_net_explain(const char *code, const char *host, CURLcode result, const char *message);

#endif
