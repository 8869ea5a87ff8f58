/* Linux and macOS. */
#include "base/system.h"

#include <locale.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>
#include <wchar.h>

#include "base/span.h"

#ifdef __APPLE__
#include <xlocale.h>
#endif
#ifdef __linux__
#include <linux/tcp.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

bool ly_system_is_apple(void) {
#ifdef __APPLE__
    return true;
#else
    return false;
#endif
}

bool ly_system_has_nvidia_driver(void) {
    static const char *const signs[] = {"/dev/nvidiactl", "/proc/driver/nvidia/version",
                                        "/usr/lib/wsl/lib/libcuda.so.1", "/etc/nv_tegra_release"};
    for (size_t i = 0; i < LY_COUNT(signs); i++) {
        if (access(signs[i], F_OK) == 0) {
            return true;
        }
    }
    return false;
}

/* glibc would come to keep freed blocks of up to 32 MiB, in a heap for each thread. */
void ly_system_return_large_blocks(void) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}

uint64_t ly_system_bytes_received(int socket) {
#ifdef __linux__
    struct tcp_info facts = {0};
    socklen_t bytes = sizeof facts;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &facts, &bytes);
    return facts.tcpi_bytes_received;
#else
    (void)socket;
    return 0;
#endif
}

bool ly_system_random(void *out, size_t bytes) {
    return getentropy(out, bytes) == 0;
}

static locale_t utf8;

static void load_utf8(void) {
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    utf8 = utf8 ? utf8 : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
}

size_t ly_system_columns(uint32_t point) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (point < 0x80) {
        return 1;
    }
    pthread_once(&once, load_utf8);
    const locale_t before = uselocale(utf8);
    const int columns = wcwidth((wchar_t)point);
    uselocale(before);
    return columns < 0 ? 1 : (size_t)columns;
}
