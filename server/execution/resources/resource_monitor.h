/* The thread that samples process trees, enforces the limits that no cgroup does, and kills the
 * largest tree before the container runs out of memory.
 *
 * It samples more often as a tree or the container nears its limit, and has no timer while no task
 * is running. Every function is thread-safe. The lock is a leaf, and is released while sampling. */
#ifndef FARPOOL_EXECUTION_RESOURCES_RESOURCE_MONITOR_H
#define FARPOOL_EXECUTION_RESOURCES_RESOURCE_MONITOR_H

#include "execution/process/launch.h"

#include <sys/types.h>

struct resource_monitor;

/* The descendants of one supervisor. Set the first group of members and zero the others. */
struct resource_watch {
    pid_t supervisor_pid;
    struct resource_limits limits;
    bool records_peak;
    void (*on_kill)(void *arg); /* called on the monitor's thread; must not block */
    void *arg;

    struct resource_watch *prev, *next;
    bool is_running_task;
    uint64_t task_memory_bytes; /* a lower limit for the current task, or 0 */
    fp_nanos next_sample_time, sample_interval;
    uint64_t initial_oom_kill_count;
    struct resource_usage usage;
};

[[nodiscard]] fp_status resource_monitor_new(struct resource_monitor **monitor, fp_error *error);

/* No watch may remain. Accepts nullptr. */
void resource_monitor_free(struct resource_monitor *monitor);

bool resource_monitor_has_container_limit(const struct resource_monitor *monitor);

/* Starts watching, and begins a task. */
void resource_monitor_add(struct resource_monitor *monitor, struct resource_watch *watch);

/* For a tree that runs many tasks. `memory_bytes` is 0, or a lower limit until the task ends.
 * begin_task returns false if the tree has already been killed. */
[[nodiscard]] bool resource_monitor_begin_task(struct resource_monitor *monitor,
                                               struct resource_watch *watch, uint64_t memory_bytes);
void resource_monitor_end_task(struct resource_monitor *monitor, struct resource_watch *watch);

/* Waits for any sample of `watch` that is in progress. If `got_sigkill`, also checks whether the
 * kernel's OOM killer ran in the container during the task. */
struct resource_usage resource_monitor_remove(struct resource_monitor *monitor,
                                              struct resource_watch *watch, bool got_sigkill);

#endif
