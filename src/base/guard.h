/* Reading a mapped file that someone may overwrite meanwhile.
 *
 * To read past the end of a file that has shrunk raises SIGBUS, which would end the process. Under a guard
 * such a read gives zeros instead, and the reader checks afterwards whether what it read can be trusted. The
 * signal's handler is installed only while there are guards, and passes on every fault that is not theirs. */
#ifndef LY_BASE_GUARD_H
#define LY_BASE_GUARD_H

#include "base/file.h"

typedef struct ly_guard {
    struct ly_guarded_range *range; /* NULL unless it has begun. */
    bool was_blocked;
} ly_guard;

/* It covers the calling thread, which must also end it, and any other that does not block SIGBUS. */
layac_status ly_guard_begin(ly_guard *guard, const ly_mapping *mapping);

/* Fails if the file was changed in place since it was mapped. To rename another over it does no harm. A guard
 * that is not in force passes. */
layac_status ly_guard_check(const ly_guard *guard, const ly_mapping *mapping, const char *path);

/* Before the mapping is closed. Ending a zeroed guard does nothing. */
void ly_guard_end(ly_guard *guard);

#endif
