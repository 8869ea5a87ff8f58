/* Locks between processes, on an open file. Closing the file releases one, and so does a kill. */
#ifndef LY_BASE_LOCK_H
#define LY_BASE_LOCK_H

typedef enum ly_lock_outcome {
    LY_LOCK_TAKEN,
    LY_LOCK_BUSY,       /* Another holds it. */
    LY_LOCK_UNSUPPORTED /* The file system has no locks, as with some mounts of NFS, Lustre and FUSE. */
} ly_lock_outcome;

ly_lock_outcome ly_lock_try(int fd);
ly_lock_outcome ly_lock_wait(int fd);

/* Closing is not enough if the process has forked. */
void ly_lock_release(int fd);

#endif
