/* The seccomp filter of a confined supervisor, for what mounts and Landlock do not restrict.
 *
 * It is installed once, on the main thread, and each program inherits it at no cost. A second,
 * unfiltered thread decides the calls that depend on a pid or a path. */
#ifndef FARPOOL_EXECUTION_SANDBOX_SYSCALL_FILTER_H
#define FARPOOL_EXECUTION_SANDBOX_SYSCALL_FILTER_H

#include "execution/sandbox/file_calls.h"

struct syscall_filter {
    int landlock_abi;
    bool denies_network;
    file_change_predicate *is_change_allowed; /* nullptr if mounts protect every restricted path */
    void *arg;
    int listener_fd; /* private */
};

/* `filter` must last until the process exits. Returns false with errno set on failure. */
[[nodiscard]] bool syscall_filter_install(struct syscall_filter *filter);

#endif
