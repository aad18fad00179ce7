/* The keys that [command], [worker] and [plugin] sections share: those of struct function_policy.
 */
#ifndef FARPOOL_CONFIG_POLICY_KEYS_H
#define FARPOOL_CONFIG_POLICY_KEYS_H

#include "config/config_builder.h"

enum policy_key : uint8_t {
    POLICY_KEY_SANDBOX,
    POLICY_KEY_WRITABLE,
    POLICY_KEY_MEMORY,
    POLICY_KEY_MAX_PROCESSES,
    POLICY_KEY_TIMEOUT,
    POLICY_KEY_POOL,
};

/* In the order of enum policy_key, for the end of a section's list of keys. */
#define POLICY_KEY_NAMES "sandbox", "writable", "memory", "max-processes", "timeout", "pool"

[[nodiscard]] fp_status policy_keys_set(struct config_builder *builder,
                                        struct function_policy *policy, enum policy_key key,
                                        const char *value, fp_error *error);

/* Checks the combination of keys in a finished section. The error starts with `origin`. */
[[nodiscard]] fp_status policy_keys_validate(const struct function_policy *policy,
                                             bool runs_in_process, const char *origin,
                                             fp_error *error);

#endif
