/* One place in the cache folder, and its three files:
 *
 *   NAME.entry    The contents, then a label. It is replaced by renaming, and never changed.
 *   NAME.partial  The next entry, while it is written.
 *   NAME.lock     Locked by whoever writes or removes the other two. It holds the stamp: the identity that
 *                 NAME.entry had when it was last known to be sound. Its mtime is about the last use. */
#ifndef LY_MODEL_CACHE_SLOT_H
#define LY_MODEL_CACHE_SLOT_H

#include "model/cache.h"

typedef struct ly_cache_slot {
    ly_path entry;
    ly_path partial;
    ly_path lock;
    int lock_fd; /* -1 unless the lock is held. */
} ly_cache_slot;

layac_status ly_cache_slot_init(ly_cache_slot *slot, const char *folder, ly_span name);

/* Does not wait: if another holds the lock, it succeeds and leaves lock_fd at -1. A kill releases the lock.
 */
layac_status ly_cache_slot_try_lock(ly_cache_slot *slot);
void ly_cache_slot_unlock(ly_cache_slot *slot);

/* Maps the entry if it is there, is sound and has this key. It needs no lock. */
bool ly_cache_slot_load(const ly_cache_slot *slot, uint64_t key, ly_cache_entry *entry);

/* Needs the lock. */
layac_status ly_cache_slot_save(const ly_cache_slot *slot, uint64_t key, const ly_cache_recipe *recipe,
                                ly_span contents);

/* Removes what killed processes left, and entries that are long unused or whose source has changed or gone.
 */
void ly_cache_sweep(const char *folder);

/* How long until a change to the file is sure to alter its identity: 0 unless it has only just changed. */
int64_t ly_cache_unsettled_ns(const ly_mapping *mapping);

#endif
