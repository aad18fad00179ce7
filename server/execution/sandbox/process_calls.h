/* The system calls that act on another process by its pid. A seccomp filter cannot know which pids
 * belong to the task, so it passes these to the supervisor. The pid is in a register, so the task
 * cannot change it after the check. */
#ifndef FARPOOL_EXECUTION_SANDBOX_PROCESS_CALLS_H
#define FARPOOL_EXECUTION_SANDBOX_PROCESS_CALLS_H

#include <seccomp.h>

/* Adds SCMP_ACT_NOTIFY rules; for signals, only if Landlock does not restrict them. Returns 0 or a
 * negative errno value. */
int process_calls_add_rules(scmp_filter_ctx filter, bool includes_signals);

/* Returns false if `request` is not one of these calls. Otherwise allows it, if it acts only on the
 * calling supervisor's descendants, or denies it. */
bool process_calls_handle(const struct seccomp_notif *request, struct seccomp_notif_resp *response);

#endif
