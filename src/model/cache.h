/* The cache of what is slow to derive from a checkpoint's file: packed weights, a tokenizer, a verdict.
 *
 * An entry is made once, saved, and from then on mapped, so that processes share it. The cache is only ever
 * an aid: where it cannot be read or written, the entry is made in memory and nothing fails. */
#ifndef LY_MODEL_CACHE_H
#define LY_MODEL_CACHE_H

#include "base/guard.h"

typedef struct ly_cache {
    ly_path folder; /* "": there is no cache. */
    layac_progress_fn progress;
    void *progress_user;
} ly_cache;

/* `folder` is as layac_model_options.cache_dir. Nothing is created yet. */
void ly_cache_init(ly_cache *cache, const char *folder, layac_progress_fn progress, void *progress_user);

/* Calls the progress callback, and fails if that cancels. */
layac_status ly_cache_report(const ly_cache *cache, const char *task, uint64_t done, uint64_t total);

/* A file that entries are derived from. They are removed once it has changed or gone. */
typedef struct ly_cache_source {
    ly_path path; /* Absolute. */
    ly_mapping mapping;
    ly_guard guard;
} ly_cache_source;

/* Maps a file whose identity can be trusted: if it has only just changed, this first waits for the file
 * system's clock to tick. It is guarded. Close it also after a failure. */
layac_status ly_cache_source_open(const ly_cache *cache, const char *path, ly_cache_source *source);
void ly_cache_source_close(ly_cache_source *source);

/* Returns `status`, which is the outcome of reading the source; or the failure, if that has been overwritten.
 */
layac_status ly_cache_source_check(const ly_cache_source *source, layac_status status);

typedef enum ly_cache_outcome {
    LY_CACHE_UNSAVED, /* It was made, and is this process's own memory. */
    LY_CACHE_SAVED,   /* It was made and saved. */
    LY_CACHE_FOUND
} ly_cache_outcome;

typedef struct ly_cache_entry {
    ly_span contents; /* Aligned to a page. */
    ly_cache_outcome outcome;
    char problem[256]; /* Why it could not be saved, if that was tried; else "". */
    ly_mapping mapping;
} ly_cache_entry;

typedef struct ly_cache_recipe {
    const ly_cache_source *source;
    const char *kind;  /* Part of a file name. A source has one entry of each kind. */
    uint64_t key;      /* A hash of all that shapes the entry, but for the source and this library's code. */
    const char *task;  /* For the progress callback. NULL: report nothing. */
    bool read_whole;   /* All of it is about to be read, so page it in at once. */
    bool scattered;    /* It is large, and only bits of it will be read. */
    bool only_to_save; /* It is too slow to make for one use: with nowhere to save it, leave it empty. */
    /* Fills the entry, through ly_cache_entry_allocate or _copy. It may get entries of other kinds. */
    layac_status (*make)(void *user, ly_cache_entry *entry);
    void *user;
} ly_cache_recipe;

/* Finds the entry, or else makes it; while another process is making it, waits for that one. Fails only if
 * `make` does, the source is overwritten meanwhile, or the progress callback cancels. */
layac_status ly_cache_get(const ly_cache *cache, const ly_cache_recipe *recipe, ly_cache_entry *entry);

/* Like ly_cache_get, but it makes nothing and does not wait. False if there is no such entry. */
bool ly_cache_find(const ly_cache *cache, const ly_cache_recipe *recipe, ly_cache_entry *entry);

/* For `make`, once: zeroed memory to fill, or a copy of what is at hand. */
layac_status ly_cache_entry_allocate(ly_cache_entry *entry, size_t bytes, void **memory);
layac_status ly_cache_entry_copy(ly_cache_entry *entry, ly_span contents);

/* Closing a zeroed entry does nothing. */
void ly_cache_entry_close(ly_cache_entry *entry);

#endif
