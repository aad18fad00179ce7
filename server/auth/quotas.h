/* The limits of one token, as a value. The scheduler enforces them. Thread-safe. */
#ifndef FARPOOL_AUTH_QUOTAS_H
#define FARPOOL_AUTH_QUOTAS_H

#include "protocol/quota_spec.h"

struct quotas {
    /* Each may be QUOTA_UNLIMITED. */
    int64_t max_running, max_queued, max_store, max_priority;
    int64_t expires_us; /* since the Unix epoch */
    /* Names separated by commas. An empty list allows all. */
    char pools[QUOTA_NAMES_SIZE], functions[QUOTA_NAMES_SIZE];
};

extern const struct quotas QUOTAS_UNLIMITED;

/* Changes the quotas that are present in `spec`, which may be nullptr. After FP_EINVAL, `quotas` is
 * partly changed. */
[[nodiscard]] fp_status quotas_apply(struct quotas *quotas, const pb_quotas *spec, fp_error *error);

/* Returns a spec with only the quotas that are set. It points into `quotas`. */
pb_quotas quotas_to_spec(const struct quotas *quotas);

bool quotas_are_equal(const struct quotas *left, const struct quotas *right);

/* Whether `names`, which is the member `pools` or `functions`, allows `name`. */
bool quotas_allow_name(const char *names, const char *name);

#endif
