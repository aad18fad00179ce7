/* Measures and kills the descendants of a supervisor, through /proc. These block, and are
 * thread-safe. */
#ifndef FARPOOL_EXECUTION_RESOURCES_TREE_USAGE_H
#define FARPOOL_EXECUTION_RESOURCES_TREE_USAGE_H

#include <stdint.h>
#include <sys/types.h>

struct tree_usage {
    uint64_t memory_bytes; /* resident anonymous and shared memory; the page cache is reclaimable */
    bool is_exact;         /* otherwise, a page that several processes share is counted for each */
    uint64_t thread_count;
};

/* An exact figure is slow for several processes, so it is computed only if the tree may be above
 * `limit_bytes`, or well above `peak_bytes`. */
struct tree_usage tree_usage_measure(pid_t supervisor_pid, uint64_t peak_bytes,
                                     uint64_t limit_bytes);

/* Sends SIGKILL to each descendant and to its process group. */
void tree_usage_kill(pid_t supervisor_pid);

#endif
