/* The memory limit of the server's container or service, in cgroup v1 or v2. Thread-safe after
 * init. */
#ifndef FARPOOL_EXECUTION_RESOURCES_CONTAINER_MEMORY_H
#define FARPOOL_EXECUTION_RESOURCES_CONTAINER_MEMORY_H

#include <limits.h>
#include <stdint.h>

struct container_memory {
    char directory[PATH_MAX];         /* of the enclosing cgroup with the lowest limit */
    const struct memory_files *files; /* nullptr if there is no limit */
};

struct container_usage {
    uint64_t limit_bytes;
    uint64_t available_bytes; /* before the OOM killer runs; counts page cache and swap */
};

void container_memory_init(struct container_memory *container);

/* These require a limit. */
struct container_usage container_memory_get_usage(const struct container_memory *container);
uint64_t container_memory_get_oom_kill_count(const struct container_memory *container);

#endif
