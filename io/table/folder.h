/* The files that a table is made of, when it is a folder or has several paths. */
#ifndef LY_TABLE_FOLDER_H
#define LY_TABLE_FOLDER_H

#include "base/arena.h"
#include "base/buffer.h"

typedef struct ly_files {
    ly_buffer list; /* const char *, each in the arena. */
    size_t count;
    bool are_texts; /* Each is one row's text. Otherwise each is a table. */
} ly_files;

static inline const char *ly_files_path(const ly_files *files, size_t index) {
    return ((const char *const *)(const void *)files->list.data)[index];
}

/* Adds a file, or those under a folder in the order of their names. Hidden ones, and the marks that Spark
 * leaves, such as _SUCCESS, are left out. */
layac_status ly_files_add(ly_files *files, const char *path, ly_arena *arena);

/* Appends a text file as a line of JSON Lines: {"path": ..., "text": ...}. `encoding` may be NULL. */
layac_status ly_files_read_text(const char *path, const char *encoding, ly_buffer *out);

#endif
