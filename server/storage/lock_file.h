/* The file whose lock excludes a second server from the state directory. It also holds a copy of
 * the commit position, which reveals a database that has lost commits. The copy is written after
 * each commit is durable and is not synced, so it can lag the database but never lead it. */
#ifndef FARPOOL_STORAGE_LOCK_FILE_H
#define FARPOOL_STORAGE_LOCK_FILE_H

#include "text/handle.h"

struct commit_position {
    char store_id[STORE_ID_SIZE]; /* empty if the lock file has no position */
    uint64_t last_task_id;
    uint64_t commit_count;
};

/* Closing `*fd` releases the lock. Waits up to 1 s for an exiting server, then fails with
 * FP_ESTATE. */
[[nodiscard]] fp_status lock_file_acquire(const char *directory, int *fd, fp_error *error);

struct commit_position lock_file_read_position(int fd);

/* A failure is only logged. */
void lock_file_write_position(int fd, const struct commit_position *position);

#endif
