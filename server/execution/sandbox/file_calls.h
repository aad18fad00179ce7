/* The system calls that change a file and that Landlock does not restrict: chmod, chown, utimensat
 * and truncate before ABI 3. The task could change a path after a check, so the supervisor resolves
 * the path once, checks the result, and makes the change itself, with the task's credentials. */
#ifndef FARPOOL_EXECUTION_SANDBOX_FILE_CALLS_H
#define FARPOOL_EXECUTION_SANDBOX_FILE_CALLS_H

#include <seccomp.h>

/* Returns whether the task may change the file at the canonical `path`. */
typedef bool file_change_predicate(void *arg, const char *path);

/* Adds SCMP_ACT_NOTIFY rules. Returns 0 or a negative errno value. */
int file_calls_add_rules(scmp_filter_ctx filter, bool includes_truncate);

/* Returns false if `request` is not one of these calls. Otherwise performs or denies it. */
bool file_calls_handle(const struct seccomp_notif *request, struct seccomp_notif_resp *response,
                       file_change_predicate *is_allowed, void *arg);

#endif
