/* Paths, and reading and writing of whole files. These functions block, and are thread-safe. An
 * error message has the escaped path and the cause. The status is FP_ENOTFOUND for a missing file,
 * FP_ELIMIT, FP_ENOMEM, or else FP_EIO with errno set. */
#ifndef FARPOOL_TEXT_FILE_H
#define FARPOOL_TEXT_FILE_H

#include <farpool/status.h>

#include <limits.h>

/* Reads a file or pipe of at most `max` bytes into `*text`, which is NUL-terminated and which the
 * caller frees. `len` may be nullptr. */
[[nodiscard]] fp_status file_read(const char *path, size_t max, char **text, size_t *len,
                                  fp_error *error);

/* Returns false, with errno set, if a write fails. */
[[nodiscard]] bool file_write_all(int fd, const void *data, size_t len);

/* Atomically replaces `path` with a file of mode 0600, and syncs it and its directory. */
[[nodiscard]] fp_status file_replace(const char *path, const void *data, size_t len,
                                     fp_error *error);

/* Creates `path` and its missing ancestors with mode 0700, and syncs their parents. */
[[nodiscard]] fp_status file_create_directories(const char *path, fp_error *error);

/* Syncs the parent directory of `path`, which makes its creation or removal durable. */
[[nodiscard]] fp_status file_sync_parent(const char *path, fp_error *error);

/* Writes `directory`/`name` to `path`, or only `name` if it is absolute. */
[[nodiscard]] fp_status path_join(const char *directory, const char *name, char path[PATH_MAX],
                                  fp_error *error);

/* Writes `name` to `path`, resolved against the working directory if it is relative. */
[[nodiscard]] fp_status path_make_absolute(const char *name, char path[PATH_MAX], fp_error *error);

/* Reports that `verb` failed on `path` with errno. Preserves errno. */
fp_status file_report_errno(const char *verb, const char *path, fp_error *error);

/* Whether an errno value means that the disk or the quota is exhausted. Thread-safe. */
bool errno_is_disk_full(int error_code);

#endif
