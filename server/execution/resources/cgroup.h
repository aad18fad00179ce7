/* Limits through cgroup v2, where the server's cgroup is delegated to it. Thread-safe after init.
 */
#ifndef FARPOOL_EXECUTION_RESOURCES_CGROUP_H
#define FARPOOL_EXECUTION_RESOURCES_CGROUP_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

static constexpr char CGROUP_MOUNT_POINT[] = "/sys/fs/cgroup";

struct cgroup_root {
    char path[PATH_MAX]; /* empty if no cgroup is delegated */
};

struct cgroup_events {
    bool was_oom_killed;
    bool reached_max_processes;
};

/* Writes the directory of this process's cgroup: in the v1 hierarchy of `controller`, or in v2 if
 * that is "". Returns false if there is no such hierarchy. */
[[nodiscard]] bool cgroup_get_own_directory(const char *controller, char path[PATH_MAX]);

/* If the cgroup is delegated and has no other process, moves the server into a child of it, since
 * only a cgroup without processes can have limited children. */
void cgroup_root_init(struct cgroup_root *root);

/* Creates the cgroup for the program of `supervisor_pid`; a limit of 0 is none. Returns a
 * descriptor to which a process writes "0" to join it, or -1. */
int cgroup_create(const struct cgroup_root *root, pid_t supervisor_pid, uint64_t memory_bytes,
                  uint32_t max_processes);

/* Removes that cgroup, which must be empty. */
struct cgroup_events cgroup_remove(const struct cgroup_root *root, pid_t supervisor_pid);

#endif
