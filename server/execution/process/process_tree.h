/* Finds the processes below a supervisor, through /proc. A process that is created meanwhile may be
 * missed, so a caller that must reach all of them repeats. Thread-safe. */
#ifndef FARPOOL_EXECUTION_PROCESS_PROCESS_TREE_H
#define FARPOOL_EXECUTION_PROCESS_PROCESS_TREE_H

#include <farpool/status.h>

#include <sys/types.h>

struct process_list {
    pid_t *pids; /* for the caller to free */
    size_t count;
};

/* Returns the descendants of `supervisor_pid`, in time proportional to their number. */
struct process_list process_tree_list(pid_t supervisor_pid);

/* Returns the state letter of proc_pid_stat(5), or 'X' if there is no such process. */
char process_tree_get_state(pid_t pid);

/* Kills what a dead supervisor left behind, or what all of a server's left if `supervisor_pid` is
 * 0. Scans all of /proc. Blocks until they have exited and returns 0, or returns the pid of one
 * that is still alive at `deadline`. */
pid_t process_tree_kill_orphans(uint64_t server_id, pid_t supervisor_pid, fp_nanos deadline);

#endif
