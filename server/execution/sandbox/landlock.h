/* Landlock rulesets. Each task gets a domain of its own, which also stops it from tracing any
 * other process or using that process's files in /proc.
 *
 * A function that returns a ruleset returns its descriptor, or -1 with errno set. */
#ifndef FARPOOL_EXECUTION_SANDBOX_LANDLOCK_H
#define FARPOOL_EXECUTION_SANDBOX_LANDLOCK_H

#include "execution/sandbox/path_rules.h"

/* The first ABI versions that restrict these. */
constexpr int LANDLOCK_TRUNCATE_ABI = 3;
constexpr int LANDLOCK_SIGNAL_ABI = 6;

/* Returns -1 with errno set if the kernel has no Landlock. */
int landlock_get_abi(void);

/* Restricts no path: for use when mounts protect them. */
int landlock_build_isolation_ruleset(int abi);

/* Allows everything except the paths that `rules` protect. Landlock has no deny rule, so this
 * allows each sibling of those paths and of their ancestors. In an ancestor, nothing can be created
 * or removed, and an entry that appears later is inaccessible. */
int landlock_build_exclusion_ruleset(int abi, const struct path_rules *rules);

/* Allows writes only to the PATH_WRITABLE paths of `rules`, and to devices like /dev/null. */
int landlock_build_write_ruleset(int abi, const struct path_rules *rules);

/* Applies a ruleset to the calling thread. Async-signal-safe. Returns false with errno set. */
[[nodiscard]] bool landlock_enforce(int ruleset_fd);

#endif
