/* Parses a token's quotas by name, from flags and key files. Thread-safe. */
#ifndef FARPOOL_PROTOCOL_QUOTA_SPEC_H
#define FARPOOL_PROTOCOL_QUOTA_SPEC_H

#include "protocol/messages.h"

/* The values that remove a quota. */
constexpr int64_t QUOTA_UNLIMITED = INT64_MAX;
#define QUOTA_ALL_NAMES "*"

constexpr size_t QUOTA_NAMES_SIZE = 2048; /* of a list of pools or functions, with the NUL */

/* Sets one quota of a spec initialized with PB(QUOTAS__INIT), which may then point to `value`.
 * `name` is a flag of `farpool token set` without its dashes; "expires" counts from now. Fails with
 * FP_ENOTFOUND for an unknown name, or with FP_EINVAL and a message about the value only. */
[[nodiscard]] fp_status quota_spec_set(pb_quotas *spec, const char *name, const char *value,
                                       fp_error *error);

/* FP_EINVAL unless `names` is QUOTA_ALL_NAMES or valid names separated by commas. `kind` is as for
 * name_validate. */
[[nodiscard]] fp_status quota_spec_validate_names(const char *kind, const char *names,
                                                  fp_error *error);

#endif
