/* Finding a cache entry, or making it once among all processes. */
#include "model/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/pages.h"
#include "base/variable.h"
#include "fingerprint.h"
#include "model/cache_slot.h"

/* The holder of a lock may have been stopped, so the wait for it has an end. */
enum { WAIT_MS_MAX = 60000, LONG_WAIT_MS_MAX = 600000, POLL_NS = 10000000 };

/* The units of progress. */
enum { STARTED, MADE, SAVED };

void ly_cache_init(ly_cache *cache, const char *folder, layac_progress_fn progress, void *progress_user) {
    const char *xdg = ly_variable("XDG_CACHE_HOME", NULL);
    const char *within = "";
    folder = folder ? folder : getenv("LAYAC_CACHE");
    if (!folder) {
        const bool use_xdg = xdg && *xdg == '/'; /* The specification says to ignore a relative one. */
        folder = use_xdg ? xdg : ly_variable("HOME", NULL);
        within = use_xdg ? "/layac" : "/.cache/layac";
    }
    if (!folder || !*folder || ly_path_format(&cache->folder, "%s%s/packed", folder, within) != LAYAC_OK) {
        cache->folder.text[0] = '\0';
    }
    cache->progress = progress;
    cache->progress_user = progress_user;
}

static void sleep_ns(int64_t time_ns) {
    struct timespec left = {.tv_sec = time_ns / 1000000000, .tv_nsec = time_ns % 1000000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

/* The file itself may be a link, as in the hub's cache, where checkpoints share it. It keeps its own name. */
static layac_status make_absolute(const char *path, ly_path *absolute) {
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    ly_path folder;
    LY_TRY(ly_path_format(&folder, "%.*s.", (int)(name - path), path));
    char *resolved = realpath(folder.text, NULL);
    layac_status status =
        resolved ? ly_path_format(absolute, "%s/%s", resolved, name) : ly_file_fail("open", path);
    free(resolved);
    return status;
}

layac_status ly_cache_source_open(const ly_cache *cache, const char *path, ly_cache_source *source) {
    LY_TRY(make_absolute(path, &source->path));
    LY_TRY(ly_mapping_open(path, &source->mapping));
    const int64_t wait_ns = cache->folder.text[0] ? ly_cache_unsettled_ns(&source->mapping) : 0;
    if (wait_ns > 0) {
        sleep_ns(wait_ns);
    }
    return ly_guard_begin(&source->guard, &source->mapping);
}

void ly_cache_source_close(ly_cache_source *source) {
    ly_guard_end(&source->guard);
    ly_mapping_close(&source->mapping);
}

layac_status ly_cache_source_check(const ly_cache_source *source, layac_status status) {
    LY_TRY(ly_guard_check(&source->guard, &source->mapping, source->path.text));
    return status;
}

layac_status ly_cache_entry_allocate(ly_cache_entry *entry, size_t bytes, void **memory) {
    const size_t mapped_bytes = ly_max(bytes, 1);
    *memory = ly_pages_alloc(mapped_bytes);
    if (!*memory) {
        return ly_fail(LAYAC_ERROR_MEMORY, "out of memory: %zu MiB are needed", bytes >> 20);
    }
    *entry = (ly_cache_entry){.contents = {*memory, bytes}, .mapping = {.contents = {*memory, mapped_bytes}}};
    return LAYAC_OK;
}

layac_status ly_cache_entry_copy(ly_cache_entry *entry, ly_span contents) {
    void *memory = NULL;
    LY_TRY(ly_cache_entry_allocate(entry, contents.bytes, &memory));
    memcpy(memory, contents.data, contents.bytes);
    return LAYAC_OK;
}

void ly_cache_entry_close(ly_cache_entry *entry) {
    ly_mapping_close(&entry->mapping);
    *entry = (ly_cache_entry){0};
}

/* One call of ly_cache_get. */
typedef struct lookup {
    const ly_cache *cache;
    const ly_cache_recipe *recipe;
    uint64_t key;
    ly_cache_slot slot;
} lookup;

layac_status ly_cache_report(const ly_cache *cache, const char *task, uint64_t done, uint64_t total) {
    if (task && cache->progress && !cache->progress(cache->progress_user, task, done, total)) {
        return ly_fail(LAYAC_ERROR_CANCELLED, "cancelled: %s", task);
    }
    return LAYAC_OK;
}

static layac_status report(const lookup *search, uint64_t done) {
    return ly_cache_report(search->cache, search->recipe->task, done, SAVED);
}

/* Each release has its own slots, so that two installations do not keep replacing each other's entries. */
static layac_status name_slot(lookup *search) {
    const char *source = search->recipe->source->path.text;
    const uint64_t place = ly_hash(source, strlen(source), ly_hash(LAYAC_VERSION, sizeof LAYAC_VERSION, 0));
    char name[128];
    snprintf(name, sizeof name, "%016" PRIx64 "-%s", place, search->recipe->kind);
    return ly_cache_slot_init(&search->slot, search->cache->folder.text, ly_span_of(name));
}

/* Entries are copies of weights that may be private, so the folder is the user's alone. */
static layac_status create_folder(const ly_path *folder) {
    ly_path parent = *folder;
    *strrchr(parent.text, '/') = '\0';
    LY_TRY(ly_folder_create(parent.text));
    return mkdir(folder->text, 0700) == 0 || errno == EEXIST
               ? LAYAC_OK
               : ly_file_fail("create the folder", folder->text);
}

static layac_status wait_for_lock(lookup *search) {
    LY_TRY(create_folder(&search->cache->folder));
    const double deadline_ms =
        ly_clock_ms() + (search->recipe->only_to_save ? LONG_WAIT_MS_MAX : WAIT_MS_MAX);
    LY_TRY(ly_cache_slot_try_lock(&search->slot));
    while (search->slot.lock_fd < 0) {
        if (ly_clock_ms() > deadline_ms) {
            return ly_fail(LAYAC_ERROR_IO, "another process holds %s", search->slot.lock.text);
        }
        LY_TRY(report(search, STARTED));
        sleep_ns(POLL_NS);
        LY_TRY(ly_cache_slot_try_lock(&search->slot));
    }
    return LAYAC_OK;
}

/* Saves the entry, and trades its private memory for the shared mapping. */
static layac_status save(const lookup *search, ly_cache_entry *entry) {
    ly_cache_sweep(search->cache->folder.text);
    LY_TRY(ly_cache_slot_save(&search->slot, search->key, search->recipe, entry->contents));
    ly_cache_entry shared;
    if (!ly_cache_slot_load(&search->slot, search->key, &shared)) {
        return ly_fail(LAYAC_ERROR_IO, "%s did not read back as it was written", search->slot.entry.text);
    }
    ly_cache_entry_close(entry);
    *entry = shared;
    entry->outcome = LY_CACHE_SAVED;
    return LAYAC_OK;
}

/* `problem` is why the lock is not held, if it is not. */
static layac_status make(const lookup *search, const char *problem, ly_cache_entry *entry) {
    if (search->recipe->only_to_save && search->slot.lock_fd < 0) {
        return LAYAC_OK;
    }
    LY_TRY(report(search, STARTED));
    LY_TRY(ly_cache_source_check(search->recipe->source, search->recipe->make(search->recipe->user, entry)));
    LY_TRY(report(search, MADE));
    if (search->slot.lock_fd >= 0 && save(search, entry) != LAYAC_OK) {
        problem = layac_error_message();
    }
    snprintf(entry->problem, sizeof entry->problem, "%s", problem);
    return report(search, SAVED);
}

static layac_status find_or_make(lookup *search, ly_cache_entry *entry) {
    if (!search->cache->folder.text[0]) {
        return make(search, "", entry);
    }
    layac_status status = name_slot(search);
    if (status == LAYAC_OK) {
        if (ly_cache_slot_load(&search->slot, search->key, entry)) {
            return LAYAC_OK;
        }
        status = wait_for_lock(search);
    }
    if (status == LAYAC_ERROR_CANCELLED) {
        return status;
    }
    if (status == LAYAC_OK && ly_cache_slot_load(&search->slot, search->key, entry)) {
        return report(search, SAVED); /* Another process made it meanwhile. */
    }
    char problem[sizeof entry->problem];
    snprintf(problem, sizeof problem, "%s", status == LAYAC_OK ? "" : layac_error_message());
    return make(search, problem, entry);
}

static lookup start_lookup(const ly_cache *cache, const ly_cache_recipe *recipe) {
    const uint64_t parts[] = {LY_CODE_FINGERPRINT, recipe->source->mapping.identity, recipe->key};
    return (lookup){cache, recipe, ly_hash(parts, sizeof parts, 0), {.lock_fd = -1}};
}

bool ly_cache_find(const ly_cache *cache, const ly_cache_recipe *recipe, ly_cache_entry *entry) {
    lookup search = start_lookup(cache, recipe);
    *entry = (ly_cache_entry){0};
    return cache->folder.text[0] && name_slot(&search) == LAYAC_OK &&
           ly_cache_slot_load(&search.slot, search.key, entry);
}

layac_status ly_cache_get(const ly_cache *cache, const ly_cache_recipe *recipe, ly_cache_entry *entry) {
    lookup search = start_lookup(cache, recipe);
    *entry = (ly_cache_entry){0};
    layac_status status = find_or_make(&search, entry);
    ly_cache_slot_unlock(&search.slot);
    if (status != LAYAC_OK) {
        ly_cache_entry_close(entry);
    } else if (recipe->read_whole && entry->outcome != LY_CACHE_UNSAVED) {
        ly_mapping_expect(&entry->mapping, LY_MAPPING_WHOLE);
    } else if (recipe->scattered && entry->outcome != LY_CACHE_UNSAVED) {
        ly_mapping_expect(&entry->mapping, LY_MAPPING_SCATTERED);
    }
    return status;
}
