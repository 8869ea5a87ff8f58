/* The files of the cache: their format, their locks and their removal. */
#include "model/cache_slot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/lock.h"

enum { DAY_SECONDS = 24 * 60 * 60, UNUSED_DAYS_MAX = 30, NAME_HASH_DIGITS = 16 };

static const char MAGIC[8] = "layac-1";

/* It follows the contents, so that they start on a huge page of the file, and so that a cut file has none. */
typedef struct label {
    char magic[sizeof MAGIC];
    uint64_t key;
    uint64_t source_identity;
    ly_path source;
    uint64_t checksum; /* Of the contents and the members above. */
} label;

static uint64_t checksum_of(ly_span contents, const label *about) {
    return ly_hash(about, offsetof(label, checksum), ly_hash(contents.data, contents.bytes, 0));
}

static bool read_label(const ly_mapping *file, label *about) {
    if (file->contents.bytes < sizeof *about) {
        return false;
    }
    memcpy(about, file->contents.data + file->contents.bytes - sizeof *about, sizeof *about);
    return memcmp(about->magic, MAGIC, sizeof MAGIC) == 0 && about->source.text[LY_PATH_BYTES - 1] == '\0';
}

int64_t ly_cache_unsettled_ns(const ly_mapping *mapping) {
    /* Most file systems tick with the kernel, every 10 ms at worst. Some keep seconds, and FAT only even
     * ones. */
    const int64_t second_ns = 1000000000;
    const int64_t tick_ns = (mapping->changed_ns % second_ns == 0 ? 2 * second_ns : 0) + second_ns / 50;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t left_ns = mapping->changed_ns + tick_ns - (now.tv_sec * second_ns + now.tv_nsec);
    if (left_ns > tick_ns) { /* A file server's clock is ahead of ours: the age is unknown. */
        return tick_ns;
    }
    return left_ns > 0 ? left_ns : 0;
}

/* ---- Locks ---- */

layac_status ly_cache_slot_init(ly_cache_slot *slot, const char *folder, ly_span name) {
    slot->lock_fd = -1;
    LY_TRY(ly_path_format(&slot->entry, "%s/%.*s.entry", folder, (int)name.bytes, name.data));
    LY_TRY(ly_path_format(&slot->partial, "%s/%.*s.partial", folder, (int)name.bytes, name.data));
    return ly_path_format(&slot->lock, "%s/%.*s.lock", folder, (int)name.bytes, name.data);
}

static int open_lock(const ly_cache_slot *slot, int flags) {
    return open(slot->lock.text, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
}

layac_status ly_cache_slot_try_lock(ly_cache_slot *slot) {
    int fd = open_lock(slot, O_RDWR | O_CREAT);
    if (fd < 0) {
        return ly_file_fail("create", slot->lock.text);
    }
    /* Where there are no locks, two may make the same entry, and its checksum tells whether it is whole. A
     * lock that was just swept guards nothing. */
    struct stat about;
    if (ly_lock_try(fd) != LY_LOCK_BUSY && fstat(fd, &about) == 0 && about.st_nlink > 0) {
        slot->lock_fd = fd;
    } else {
        close(fd);
    }
    return LAYAC_OK;
}

void ly_cache_slot_unlock(ly_cache_slot *slot) {
    if (slot->lock_fd >= 0) {
        ly_lock_release(slot->lock_fd);
        close(slot->lock_fd);
        slot->lock_fd = -1;
    }
}

/* ---- Loading and saving ---- */

/* Writing past this limit would raise a signal that ends the process. */
static bool is_within_file_size_limit(size_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

static bool has_stamp(const ly_cache_slot *slot, uint64_t identity) {
    int fd = open_lock(slot, O_RDONLY);
    if (fd < 0) {
        return false;
    }
    uint64_t stamp = 0;
    bool same = read(fd, &stamp, sizeof stamp) == sizeof stamp && stamp == identity;
    struct stat about;
    if (same && fstat(fd, &about) == 0 && about.st_mtime < time(NULL) - DAY_SECONDS) {
        futimens(fd, NULL);
    }
    close(fd);
    return same;
}

/* Without a stamp, the next start merely computes the checksum. */
static void write_stamp(const ly_cache_slot *slot, uint64_t identity) {
    int fd = is_within_file_size_limit(sizeof identity) ? open_lock(slot, O_WRONLY | O_CREAT) : -1;
    if (fd >= 0) {
        ssize_t written = write(fd, &identity, sizeof identity);
        (void)written;
        close(fd);
    }
}

bool ly_cache_slot_load(const ly_cache_slot *slot, uint64_t key, ly_cache_entry *entry) {
    ly_mapping file;
    label about;
    bool sound = ly_mapping_open(slot->entry.text, &file) == LAYAC_OK;
    if (sound) { /* Later starts map huge pages at no cost. */
        ly_mapping_expect(&file, LY_MAPPING_HUGE);
    }
    sound = sound && read_label(&file, &about) && about.key == key;
    const ly_span contents = {file.contents.data, sound ? file.contents.bytes - sizeof about : 0};
    if (sound && !has_stamp(slot, file.identity)) {
        const bool settled = ly_cache_unsettled_ns(&file) == 0;
        sound = checksum_of(contents, &about) == about.checksum;
        if (sound && settled) {
            write_stamp(slot, file.identity);
        }
    }
    if (!sound) {
        ly_mapping_close(&file);
        return false;
    }
    *entry = (ly_cache_entry){.contents = contents, .outcome = LY_CACHE_FOUND, .mapping = file};
    return true;
}

/* A cache must not be what fills the disk. */
static layac_status check_room(const ly_cache_slot *slot, size_t bytes) {
    struct statvfs disk;
    if (!is_within_file_size_limit(bytes) || (fstatvfs(slot->lock_fd, &disk) == 0 && disk.f_blocks > 0 &&
                                              disk.f_bavail * disk.f_frsize / 2 < bytes)) {
        return ly_fail(LAYAC_ERROR_IO, "there is too little room for the %zu bytes of %s", bytes,
                       slot->entry.text);
    }
    return LAYAC_OK;
}

/* A large write fills huge pages, and then to read one row would make megabytes resident. */
static layac_status write_contents(ly_new_file *file, ly_span contents, bool scattered) {
    const size_t piece_bytes = scattered ? 16 << 10 : contents.bytes;
    for (size_t at = 0; at < contents.bytes; at += piece_bytes) {
        LY_TRY(ly_new_file_write(file, contents.data + at, ly_min(piece_bytes, contents.bytes - at)));
    }
    return LAYAC_OK;
}

layac_status ly_cache_slot_save(const ly_cache_slot *slot, uint64_t key, const ly_cache_recipe *recipe,
                                ly_span contents) {
    const ly_cache_source *source = recipe->source;
    label about = {.key = key, .source_identity = source->mapping.identity};
    memcpy(about.magic, MAGIC, sizeof MAGIC);
    memcpy(about.source.text, source->path.text, strlen(source->path.text));
    about.checksum = checksum_of(contents, &about);

    unlink(slot->entry.text); /* It is stale or damaged, and its room may be needed. */
    unlink(slot->partial.text);
    LY_TRY(check_room(slot, contents.bytes + sizeof about));
    ly_new_file file = {.path = slot->entry, .temporary = slot->partial};
    file.fd = open(slot->partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file.fd < 0) {
        return ly_file_fail("create", slot->partial.text);
    }
    layac_status status = write_contents(&file, contents, recipe->scattered);
    if (status == LAYAC_OK) {
        status = ly_new_file_write(&file, &about, sizeof about);
    }
    /* Dated back, so that even a change within this tick of the clock alters the identity. */
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - 10}};
    const bool dated = futimens(file.fd, times) == 0;
    LY_TRY(ly_new_file_finish(&file, status));

    ly_mapping saved;
    if (dated && ly_mapping_open(slot->entry.text, &saved) == LAYAC_OK) {
        write_stamp(slot, saved.identity);
        ly_mapping_close(&saved);
    }
    return LAYAC_OK;
}

/* ---- Sweeping ---- */

static bool is_worth_keeping(const ly_cache_slot *slot) {
    struct stat lock;
    if (fstat(slot->lock_fd, &lock) == 0 &&
        lock.st_mtime < time(NULL) - (time_t)UNUSED_DAYS_MAX * DAY_SECONDS) {
        return false;
    }
    ly_mapping file = {0};
    ly_mapping source = {0};
    label about;
    bool worth = ly_mapping_open(slot->entry.text, &file) == LAYAC_OK && read_label(&file, &about) &&
                 ly_mapping_open(about.source.text, &source) == LAYAC_OK &&
                 source.identity == about.source_identity;
    ly_mapping_close(&source);
    ly_mapping_close(&file);
    return worth;
}

/* The length of NAME, or 0 for a file that is not ours. */
static size_t slot_name_bytes(const char *file_name) {
    const char *suffix = strrchr(file_name, '.');
    bool ours =
        strspn(file_name, "0123456789abcdef") == NAME_HASH_DIGITS && suffix &&
        (strcmp(suffix, ".entry") == 0 || strcmp(suffix, ".partial") == 0 || strcmp(suffix, ".lock") == 0);
    return ours ? (size_t)(suffix - file_name) : 0;
}

void ly_cache_sweep(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) {
        return;
    }
    for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
        const ly_span name = {item->d_name, slot_name_bytes(item->d_name)};
        ly_cache_slot slot;
        if (name.bytes == 0 || ly_cache_slot_init(&slot, folder, name) != LAYAC_OK ||
            ly_cache_slot_try_lock(&slot) != LAYAC_OK || slot.lock_fd < 0) {
            continue;
        }
        unlink(slot.partial.text);
        if (!is_worth_keeping(&slot)) {
            unlink(slot.entry.text);
            unlink(slot.lock.text);
        }
        ly_cache_slot_unlock(&slot);
    }
    closedir(listing);
}
