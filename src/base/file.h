/* Files: mapped for reading, or written so that no reader sees half of one. Errors name the path. */
#ifndef LY_BASE_FILE_H
#define LY_BASE_FILE_H

#include <sys/types.h>

#include "base/span.h"
#include "layac.h"

enum { LY_PATH_BYTES = 4096 };

typedef struct ly_path {
    char text[LY_PATH_BYTES];
} ly_path;

/* Fails if the path is too long. The arguments must not point into `path`. */
layac_status ly_path_format(ly_path *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ./models/support/ ends in "support". It is empty for "/". */
ly_span ly_path_last_part(const char *path);

/* Fails with "cannot ACTION PATH: " and the reason in errno. */
layac_status ly_file_fail(const char *action, const char *path);

/* Whether `path`, or `fd` if that is NULL, is the same plain file as `other`. */
bool ly_file_is_same(const char *path, int fd, const char *other);

struct stat;
int64_t ly_file_modified_ns(const struct stat *about);

/* Creates a folder and any missing parents. */
layac_status ly_folder_create(const char *path);

typedef struct ly_mapping {
    ly_span contents;
    uint64_t identity;  /* A hash of inode, size, mtime and ctime: it changes whenever the file does. */
    int64_t changed_ns; /* ctime. A second change within the clock's tick leaves the identity as it is. */
    uint64_t inode;
} ly_mapping;

/* Maps a regular file, read-only. Closing a zeroed mapping does nothing. */
layac_status ly_mapping_open(const char *path, ly_mapping *mapping);
void ly_mapping_close(ly_mapping *mapping);

/* Whether the path still names the mapped file, and that has been changed. */
bool ly_mapping_has_changed(const ly_mapping *mapping, const char *path);

/* Drops part of a mapping from this process's resident memory. It stays readable. */
void ly_mapping_evict(const void *data, size_t bytes);

typedef enum ly_mapping_use {
    LY_MAPPING_SCATTERED, /* Only bits will be read, so their neighbours need not be fetched. */
    LY_MAPPING_HUGE,      /* What comes from the disk should arrive in huge pages. */
    LY_MAPPING_WHOLE      /* Page all of it in now: one call costs far less than many faults. */
} ly_mapping_use;

/* A hint, which a system may lack. */
void ly_mapping_expect(const ly_mapping *mapping, ly_mapping_use use);

/* A file that is written under a temporary name, and appears at its own only when it is whole. For a
 * file that a user names, see output.h. */
typedef struct ly_new_file {
    int fd;
    ly_path path;
    ly_path temporary;
} ly_new_file;

/* It replaces only a regular file. After success, end it with ly_new_file_finish. */
layac_status ly_new_file_create(const char *path, ly_new_file *file);

/* The same with a mode. With a suffix, the temporary name is the path and that, and is taken over. */
layac_status ly_new_file_create_as(const char *path, const char *suffix, mode_t mode, ly_new_file *file);

layac_status ly_new_file_write(ly_new_file *file, const void *data, size_t bytes);

/* If `status` is LAYAC_OK, flushes the file to disk and renames it into place; else removes it. Returns
 * the first failure. */
layac_status ly_new_file_finish(ly_new_file *file, layac_status status);

/* All three of the above, for contents that are at hand. */
layac_status ly_file_write(const char *path, ly_span contents);

#endif
