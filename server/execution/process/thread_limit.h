/* The system's limit on threads and processes: RLIMIT_NPROC, or a cgroup's pids.max. */
#ifndef FARPOOL_EXECUTION_PROCESS_THREAD_LIMIT_H
#define FARPOOL_EXECUTION_PROCESS_THREAD_LIMIT_H

#include <farpool/status.h>

/* Fails with FP_ETHREAD unless the server can start all of its own threads and then a command.
 * Call it before the first use of NNG, which crashes or hangs if it cannot start a thread. */
[[nodiscard]] fp_status thread_limit_check(fp_error *error);

/* Writes a phrase that names the limit, and returns `text`. Thread-safe. */
const char *thread_limit_describe(char *text, size_t size);

#endif
