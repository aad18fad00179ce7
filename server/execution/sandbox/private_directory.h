/* STATE/tasks/PID: the directory that only the current task of supervisor PID can use. These block
 * and are thread-safe. No process may be using the directory. */
#ifndef FARPOOL_EXECUTION_SANDBOX_PRIVATE_DIRECTORY_H
#define FARPOOL_EXECUTION_SANDBOX_PRIVATE_DIRECTORY_H

#include <limits.h>
#include <sys/types.h>

/* Returns false if the path is too long. */
[[nodiscard]] bool private_directory_format_path(const char *root, pid_t supervisor_pid,
                                                 char path[PATH_MAX]);

/* Deletes everything in `path`, whatever its modes and depth. Returns whether it is now empty. */
bool private_directory_clear(const char *path);

#endif
