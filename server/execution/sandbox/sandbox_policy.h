/* The server's side of confinement: which paths to protect, and by which mechanism. A policy is
 * immutable after init, so any thread may read it. */
#ifndef FARPOOL_EXECUTION_SANDBOX_SANDBOX_POLICY_H
#define FARPOOL_EXECUTION_SANDBOX_SANDBOX_POLICY_H

#include "config/config.h"
#include "execution/process/launch.h"

#include <limits.h>

struct sandbox_policy {
    struct launch message;       /* the POLICY_* strings, for a new confined supervisor */
    char private_root[PATH_MAX]; /* the parent of the private directories */
};

/* Probes the kernel, deletes a previous server's private directories, and logs each restriction
 * that will affect a configured function. Blocks. Call fini even after a failure. */
[[nodiscard]] fp_status sandbox_policy_init(struct sandbox_policy *policy,
                                            const struct config *config, fp_error *error);

void sandbox_policy_fini(struct sandbox_policy *policy);

#endif
