/* Protects paths with mounts. Unlike Landlock's allow-list, a mount restricts nothing but its own
 * path, and it also covers chmod and connect. Container engines forbid it by default. */
#ifndef FARPOOL_EXECUTION_SANDBOX_MOUNT_NAMESPACE_H
#define FARPOOL_EXECUTION_SANDBOX_MOUNT_NAMESPACE_H

#include "execution/sandbox/path_rules.h"

/* Tries it in a child process. Blocks. */
bool mount_namespace_is_available(void);

/* Moves the calling process, which must have one thread, to a new mount namespace in which `rules`
 * hold. `private_directory`, which may be nullptr, stays accessible inside a hidden directory.
 * Returns false with errno set on failure. */
[[nodiscard]] bool mount_namespace_enter(const struct path_rules *rules,
                                         const char *private_directory);

#endif
