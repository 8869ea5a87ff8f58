/* These are the locks that Python's filelock takes, so huggingface_hub respects them. */
#include "base/lock.h"

#include <errno.h>
#include <sys/file.h>

static ly_lock_outcome take(int fd, int flags) {
    while (flock(fd, LOCK_EX | flags) != 0) {
        if (errno != EINTR) {
            return errno == EWOULDBLOCK ? LY_LOCK_BUSY : LY_LOCK_UNSUPPORTED;
        }
    }
    return LY_LOCK_TAKEN;
}

ly_lock_outcome ly_lock_try(int fd) {
    return take(fd, LOCK_NB);
}

ly_lock_outcome ly_lock_wait(int fd) {
    return take(fd, 0);
}

void ly_lock_release(int fd) {
    flock(fd, LOCK_UN);
}
