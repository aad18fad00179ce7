/* How a function's tasks are confined, limited and scheduled. */
#ifndef FARPOOL_CONFIG_FUNCTION_POLICY_H
#define FARPOOL_CONFIG_FUNCTION_POLICY_H

#include <farpool/status.h>

/* In order of increasing restriction. The values are those of the protocol's Sandbox. */
enum sandbox_level : uint8_t {
    SANDBOX_OFF,
    SANDBOX_STANDARD,
    SANDBOX_STRICT,
};
constexpr size_t SANDBOX_LEVEL_COUNT = 3;

/* All zero is unconfined and unlimited. */
struct function_policy {
    enum sandbox_level sandbox;
    const char **writable_paths; /* absolute; only with SANDBOX_STRICT */
    size_t writable_path_count;
    uint64_t memory_bytes;  /* of the process tree */
    uint32_t max_processes; /* of the process tree, counting threads */
    uint64_t timeout_ms;
    const char *pool; /* for a task that names none; may be nullptr */
};

/* Returns the lower of a function's limit and a task's, where 0 is no limit. */
static inline uint64_t function_policy_apply_limit(uint64_t limit, uint64_t requested)
{
    return requested && (!limit || requested < limit) ? requested : limit;
}

static inline const char *sandbox_level_get_name(enum sandbox_level level)
{
    return level == SANDBOX_STRICT ? "strict" : level == SANDBOX_STANDARD ? "standard" : "off";
}

#endif
