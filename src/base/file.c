/* Mapping files, and replacing them atomically. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

layac_status ly_path_format(ly_path *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int bytes = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (bytes < 0 || (size_t)bytes >= sizeof path->text) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the path is too long: %.80s...", path->text);
    }
    return LAYAC_OK;
}

layac_status ly_file_fail(const char *action, const char *path) {
    layac_status status = errno == ENOENT || errno == ENOTDIR ? LAYAC_ERROR_NOT_FOUND
                          : errno == ENOMEM                   ? LAYAC_ERROR_MEMORY
                                                              : LAYAC_ERROR_IO;
    return ly_fail(status, "cannot %s %s: %s", action, path, strerror(errno));
}

bool ly_file_is_same(const char *path, int fd, const char *other) {
    struct stat a;
    struct stat b;
    return (path ? stat(path, &a) : fstat(fd, &a)) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int64_t ly_file_modified_ns(const struct stat *about) {
    return (int64_t)((uint64_t)about->st_mtim.tv_sec * 1000000000 + (uint64_t)about->st_mtim.tv_nsec);
}

layac_status ly_folder_create(const char *path) {
    ly_path part;
    LY_TRY(ly_path_format(&part, "%s/", path));
    for (char *slash = strchr(part.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(part.text, 0777) != 0 && errno != EEXIST) {
            return ly_file_fail("create the folder", part.text);
        }
        *slash = '/';
    }
    return LAYAC_OK;
}

static uint64_t identity_of(const struct stat *about) {
    const int64_t facts[] = {(int64_t)about->st_ino, about->st_size,        about->st_mtim.tv_sec,
                             about->st_mtim.tv_nsec, about->st_ctim.tv_sec, about->st_ctim.tv_nsec};
    return ly_hash(facts, sizeof facts, 0);
}

static layac_status map_descriptor(int fd, const char *path, ly_mapping *mapping) {
    struct stat about;
    if (fstat(fd, &about) != 0) {
        return ly_file_fail("read", path);
    }
    if (!S_ISREG(about.st_mode)) {
        return ly_fail(LAYAC_ERROR_IO, "cannot read %s: it is not a regular file", path);
    }
    size_t bytes = (size_t)about.st_size;
    const char *data = bytes > 0 ? mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0) : "";
    if (data == MAP_FAILED) {
        return ly_file_fail("map", path);
    }
    int64_t changed_ns = (int64_t)about.st_ctim.tv_sec * 1000000000 + about.st_ctim.tv_nsec;
    *mapping = (ly_mapping){{data, bytes}, identity_of(&about), changed_ns, about.st_ino};
    return LAYAC_OK;
}

layac_status ly_mapping_open(const char *path, ly_mapping *mapping) {
    *mapping = (ly_mapping){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A named pipe must not hang us. */
    if (fd < 0) {
        return ly_file_fail("open", path);
    }
    layac_status status = map_descriptor(fd, path, mapping);
    close(fd);
    return status;
}

void ly_mapping_close(ly_mapping *mapping) {
    if (mapping->contents.bytes > 0) {
        munmap((void *)mapping->contents.data, mapping->contents.bytes);
    }
    *mapping = (ly_mapping){0};
}

bool ly_mapping_has_changed(const ly_mapping *mapping, const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && about.st_ino == mapping->inode &&
           identity_of(&about) != mapping->identity;
}

void ly_mapping_evict(const void *data, size_t bytes) {
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data - into_page, bytes + into_page, MADV_DONTNEED);
}

enum { NO_ADVICE = -1 };
#ifndef MADV_HUGEPAGE
#define MADV_HUGEPAGE NO_ADVICE
#define MADV_NOHUGEPAGE NO_ADVICE
#endif
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ NO_ADVICE
#endif

static bool advise(const ly_mapping *mapping, int advice) {
    return advice != NO_ADVICE &&
           madvise((void *)mapping->contents.data, mapping->contents.bytes, advice) == 0;
}

void ly_mapping_expect(const ly_mapping *mapping, ly_mapping_use use) {
    if (use == LY_MAPPING_SCATTERED) {
        advise(mapping, MADV_RANDOM);
        advise(mapping, MADV_NOHUGEPAGE);
    } else if (use == LY_MAPPING_HUGE) {
        advise(mapping, MADV_HUGEPAGE);
    } else if (!advise(mapping, MADV_POPULATE_READ)) {
        advise(mapping, MADV_WILLNEED);
    }
}

layac_status ly_new_file_create_as(const char *path, const char *suffix, mode_t mode, ly_new_file *file) {
    static atomic_uint serial;
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode)) { /* Renaming would replace even a device. */
        return ly_fail(LAYAC_ERROR_IO, "cannot write %s: it is not a regular file", path);
    }
    LY_TRY(ly_path_format(&file->path, "%s", path));
    do {
        if (suffix) {
            LY_TRY(ly_path_format(&file->temporary, "%s%s", path, suffix));
            unlink(file->temporary.text);
        } else {
            LY_TRY(ly_path_format(&file->temporary, "%s.%ld-%u.partial", path, (long)getpid(), serial++));
        }
        file->fd = open(file->temporary.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (file->fd < 0 && errno == EEXIST && !suffix);
    return file->fd < 0 ? ly_file_fail("create", path) : LAYAC_OK;
}

layac_status ly_new_file_create(const char *path, ly_new_file *file) {
    return ly_new_file_create_as(path, NULL, 0666, file);
}

layac_status ly_new_file_write(ly_new_file *file, const void *data, size_t bytes) {
    const size_t most_bytes = (size_t)1 << 30; /* macOS refuses writes above 2 GiB. */
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(file->fd, (const char *)data + done, ly_min(bytes - done, most_bytes));
        if (written < 0 && errno != EINTR) {
            return ly_file_fail("write", file->path.text);
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return LAYAC_OK;
}

layac_status ly_new_file_finish(ly_new_file *file, layac_status status) {
    if (status == LAYAC_OK && (fsync(file->fd) != 0 || rename(file->temporary.text, file->path.text) != 0)) {
        status = ly_file_fail("write", file->path.text);
    }
    close(file->fd);
    file->fd = -1;
    if (status != LAYAC_OK) {
        unlink(file->temporary.text);
    }
    return status;
}

layac_status ly_file_write(const char *path, ly_span contents) {
    ly_new_file file;
    LY_TRY(ly_new_file_create(path, &file));
    return ly_new_file_finish(&file, ly_new_file_write(&file, contents.data, contents.bytes));
}

ly_span ly_path_last_part(const char *path) {
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/') {
        end--;
    }
    size_t start = end;
    while (start > 0 && path[start - 1] != '/') {
        start--;
    }
    return (ly_span){path + start, end - start};
}
