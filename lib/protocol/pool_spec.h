/* Parses pool settings by name, from flags, environment variables and the config file. */
#ifndef FARPOOL_PROTOCOL_POOL_SPEC_H
#define FARPOOL_PROTOCOL_POOL_SPEC_H

#include "protocol/messages.h"

constexpr int POOL_SPEC_MAX_THREADS = 32767;
constexpr int POOL_SPEC_HANDOFF = 0;
constexpr int POOL_SPEC_UNBOUNDED = -1;

struct pool_setting {
    const char *name;  /* the flag without its dashes */
    const char *value; /* placeholder in --help; nullptr for a boolean */
    const char *help;
};

/* preset, threads, core, max, keep-alive, queue, reject, core-timeout and grow-first. */
constexpr int POOL_SETTING_COUNT = 9;
extern const struct pool_setting pool_settings[POOL_SETTING_COUNT];

/* Sets one setting of a spec initialized with PB(POOL_SPEC__INIT). Stores only static strings,
 * never `name` or `value`. For a boolean, nullptr means "true". Ignores letter case and accepts '_'
 * for '-'. Fails with FP_ENOTFOUND for an unknown name, or with FP_EINVAL and a message about the
 * value only. The server validates combinations. Thread-safe. */
[[nodiscard]] fp_status pool_spec_set(pb_pool_spec *spec, const char *name, const char *value,
                                      fp_error *error);

#endif
