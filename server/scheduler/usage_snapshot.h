/* The use of the server by each token and function, at one instant. Names are valid until the
 * scheduler is freed. */
#ifndef FARPOOL_SCHEDULER_USAGE_SNAPSHOT_H
#define FARPOOL_SCHEDULER_USAGE_SNAPSHOT_H

#include <farpool/status.h>

/* The first so many are reported by name, and the rest together as USAGE_OTHER_LABEL. */
constexpr size_t USAGE_MAX_OWNERS = 100;
constexpr size_t USAGE_MAX_SERIES = 500;

/* Neither is a valid name. */
#define USAGE_OTHER_LABEL "(other)"
#define USAGE_COMMAND_LABEL "(command)"

struct owner_usage {
    const char *owner;
    uint64_t running_count;
    uint64_t waiting_count;   /* as --max-queued counts them */
    uint64_t throttled_count; /* those of them that wait for --max-running */
    uint64_t store_bytes;
    uint64_t refused_count;
};

struct attempt_counters {
    uint64_t completed_count, failed_count, run_us;
};

struct function_usage {
    const char *owner, *function;
    struct attempt_counters counters;
};

struct usage_snapshot {
    struct owner_usage owners[USAGE_MAX_OWNERS + 1];
    size_t owner_count;
    struct function_usage *series; /* to be freed */
    size_t series_count;
};

#endif
