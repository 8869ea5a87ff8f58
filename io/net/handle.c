/* Setting libcurl up. */
#include "net/handle.h"

#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include "base/span.h"
#include "base/variable.h"
#include "layac.h"

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT); /* If this fails, so does curl_easy_init. */
}

static void trust(CURL *curl, const char *bundle) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle);
}

/* A libcurl that was built on another system, as a wheel's was, looks for certificates where that kept them.
 */
static void find_certificates(CURL *curl) {
#if LIBCURL_VERSION_NUM >= 0x075400
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                          "/etc/ssl/cert.pem"};
    const char *usual = NULL;
    if (curl_easy_getinfo(curl, CURLINFO_CAINFO, &usual) != CURLE_OK || !usual || access(usual, R_OK) == 0) {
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
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    }
    const char *proxy =
        ly_variable("http_proxy", ly_variable("HTTP_PROXY", NULL)); /* libcurl knows only the first. */
    if (proxy && strncasecmp(url, "http://", 7) == 0) {
        curl_easy_setopt(curl, CURLOPT_PROXY, proxy);
    }
}

CURL *ly_net_handle_create(const char *url, char message[CURL_ERROR_SIZE]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    CURL *curl = curl_easy_init();
    message[0] = '\0';
    if (curl) {
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "layac/" LAYAC_VERSION);
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message);
        obey_variables(curl, url);
    }
    return curl;
}

void ly_net_explain(const char *code, const char *host, CURLcode result, const char *message) {
    layac_error_set(LAYAC_ERROR_NETWORK, code, "the connection to %s failed: %s%s", host,
                    message[0] ? message : curl_easy_strerror(result),
                    result == CURLE_PEER_FAILED_VERIFICATION ? " (SSL_CERT_FILE names other authorities)"
                                                             : "");
}
