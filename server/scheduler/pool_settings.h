/* Conversion between a PoolSpec and an executor configuration. Thread-safe. */
#ifndef FARPOOL_SCHEDULER_POOL_SETTINGS_H
#define FARPOOL_SCHEDULER_POOL_SETTINGS_H

#include "protocol/messages.h"

#include <farpool/executor.h>

enum preset {
    PRESET_FIXED,
    PRESET_CACHED,
    PRESET_SINGLE,
    PRESET_SCHEDULED,
    PRESET_FORKJOIN,
};

struct pool_settings {
    enum preset preset;
    fp_pool_config config; /* valid, with no name or callbacks */
};

/* Starts from `current`, or from the spec's preset if that is nullptr, and applies what the spec
 * has. FP_EINVAL if the resulting combination is invalid. */
[[nodiscard]] fp_status pool_settings_resolve(const struct pool_settings *current,
                                              const pb_pool_spec *spec,
                                              struct pool_settings *settings, fp_error *error);

/* A spec with every setting present. It borrows `name`. */
pb_pool_spec pool_settings_to_spec(const struct pool_settings *settings, const char *name);

#endif
