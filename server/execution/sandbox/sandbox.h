/* The confinement that a supervisor applies to its programs. For the supervisor's main thread.
 *
 * Mounts, capabilities and the seccomp filter are set up once and inherited, so a launch only adds
 * a Landlock domain. That domain is what separates a task from its supervisor and from other tasks.
 * docs/security.md states the guarantees. */
#ifndef FARPOOL_EXECUTION_SANDBOX_SANDBOX_H
#define FARPOOL_EXECUTION_SANDBOX_SANDBOX_H

#include "execution/process/launch.h"

struct sandbox;

/* Confines this process, which must have one thread, by the message of sandbox_policy.h. The
 * sandbox lasts until the process exits. Returns nullptr on failure; the process must then start no
 * program. */
struct sandbox *sandbox_new(const struct launch *policy, uint64_t server_id, fp_error *error);

/* Builds the rulesets for `launch`, and may add TMPDIR to it. */
[[nodiscard]] fp_status sandbox_prepare(struct sandbox *sandbox, struct launch *launch,
                                        fp_error *error);

/* For the child of vfork, after sandbox_prepare. Returns false with errno set on failure. */
[[nodiscard]] bool sandbox_enter(const struct sandbox *sandbox);

/* Call it after the task's processes have exited. Returns false if some of the task's private files
 * could not be deleted, in which case the supervisor must not run another. */
[[nodiscard]] bool sandbox_clean_up(struct sandbox *sandbox);

#endif
