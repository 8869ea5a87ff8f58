/* Setting libcurl up. */
#include "net/handle.h"

#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/module.h"
#include "base/span.h"
#include "base/variable.h"

ly_curl_functions ly_curl;
static ly_module library;

#define IMPORT(name) ly_curl.name = LY_IMPORT(&library, curl_##name);

static void load_curl(void) {
    library = LY_IMPORT_OPEN("libcurl.so.4");
    if (library.problem[0]) { /* Debian has a second build. */
        const ly_module other = LY_IMPORT_OPEN("libcurl-gnutls.so.4");
        library = other.problem[0] ? library : other;
    }
    LY_CURL_FUNCTIONS(IMPORT)
    if (!library.problem[0]) {
        ly_curl.global_init(CURL_GLOBAL_DEFAULT); /* If this fails, so does curl_easy_init. */
    }
}

layac_status ly_net_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_curl);
    if (library.problem[0]) {
        return ly_fail(LAYAC_ERROR_NETWORK, "downloads and remote calls need libcurl 7.66 or later: %s",
                       library.problem);
    }
    return LAYAC_OK;
}

static void trust(CURL *curl, const char *bundle) {
    ly_curl.easy_setopt(curl, CURLOPT_CAINFO, bundle);
    ly_curl.easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle);
}

/* A libcurl that was built on another system, as a wheel's was, looks for certificates where that kept them.
 */
static void find_certificates(CURL *curl) {
#if LIBCURL_VERSION_NUM >= 0x075400
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                          "/etc/ssl/cert.pem"};
    const char *usual = NULL;
    if (ly_curl.easy_getinfo(curl, CURLINFO_CAINFO, &usual) != CURLE_OK || !usual ||
        access(usual, R_OK) == 0) {
        return;
    }
    for (size_t i = 0; i < LY_COUNT(bundles); i++) {
        if (access(bundles[i], R_OK) == 0) {
            trust(curl, bundles[i]);
            return;
        }
    }
#else
    (void)curl;
#endif
}

/* libcurl reads the proxy variables itself, but leaves those for certificates to programs. */
static void obey_variables(CURL *curl, const char *url) {
    const char *bundle = ly_variable("SSL_CERT_FILE", ly_variable("REQUESTS_CA_BUNDLE", NULL));
    bundle = bundle ? bundle : ly_variable("CURL_CA_BUNDLE", NULL);
    const char *folder = ly_variable("SSL_CERT_DIR", NULL);
    if (bundle) {
        trust(curl, bundle);
    } else {
        find_certificates(curl);
    }
    if (folder) {
        ly_curl.easy_setopt(curl, CURLOPT_CAPATH, folder);
    }
    const char *proxy =
        ly_variable("http_proxy", ly_variable("HTTP_PROXY", NULL)); /* libcurl knows only the first. */
    if (proxy && strncasecmp(url, "http://", 7) == 0) {
        ly_curl.easy_setopt(curl, CURLOPT_PROXY, proxy);
    }
}

CURL *ly_net_handle_create(const char *url, char message[CURL_ERROR_SIZE]) {
    CURL *curl = ly_curl.easy_init();
    message[0] = '\0';
    if (curl) {
        ly_curl.easy_setopt(curl, CURLOPT_USERAGENT, "layac/" LAYAC_VERSION);
        ly_curl.easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
        ly_curl.easy_setopt(curl, CURLOPT_ERRORBUFFER, message);
        obey_variables(curl, url);
    }
    return curl;
}

void ly_net_explain(const char *code, const char *host, CURLcode result, const char *message) {
    layac_error_set(LAYAC_ERROR_NETWORK, code, "the connection to %s failed: %s%s", host,
                    message[0] ? message : ly_curl.easy_strerror(result),
                    result == CURLE_PEER_FAILED_VERIFICATION ? " (SSL_CERT_FILE names other authorities)"
                                                             : "");
}
