/* The database's files as the operating system sees them. For the writer only. */
#ifndef FARPOOL_STORAGE_SQLITE_DATABASE_FILE_H
#define FARPOOL_STORAGE_SQLITE_DATABASE_FILE_H

#include <farpool/status.h>

#include <limits.h>
#include <sys/types.h>

struct tracked_file {
    char path[PATH_MAX];
    dev_t device;
    ino_t inode;
};

struct database_file {
    struct tracked_file main;
    struct tracked_file wal;
    /* Closing it releases SQLite's POSIX locks, so close it after the connections. */
    int fd;
    uint64_t allocated_size; /* a lower bound on the disk space of the main file */
};

/* Sets the paths for a database in `directory`, and touches no file. */
[[nodiscard]] fp_status database_file_init(struct database_file *file, const char *directory,
                                           fp_error *error);

/* Opens the main file, and creates it with mode 0600 if it is missing. */
[[nodiscard]] fp_status database_file_open(struct database_file *file, fp_error *error);
void database_file_close(struct database_file *file);

/* Records which files the paths refer to, once SQLite has opened them. */
[[nodiscard]] fp_status database_file_track(struct database_file *file, fp_error *error);

/* FP_EIO if a path no longer refers to the tracked file, so that a restart would not see commits.
 */
[[nodiscard]] fp_status database_file_verify(const struct database_file *file, fp_error *error);

/* Allocates disk space for the main file to grow to `size`. Without it, a full disk could prevent
 * the checkpoint that frees the write-ahead log for reuse. Unless `is_exact`, it allocates ahead.
 * Returns false if the disk is full. */
[[nodiscard]] bool database_file_allocate(struct database_file *file, uint64_t size, bool is_exact);

/* Call it after a checkpoint, which truncates the main file and so undoes any allocation. */
void database_file_reset_allocation(struct database_file *file);

#endif
