/* Starts a launch's program. For a supervisor's main thread only. */
#ifndef FARPOOL_EXECUTION_PROCESS_PROGRAM_H
#define FARPOOL_EXECUTION_PROCESS_PROGRAM_H

#include "execution/sandbox/sandbox.h"

#include <sys/types.h>

/* Returns the pid of a child that leads a new process group, or -1. A failure sets `result` and
 * `error_number` in `report`, which must be in shared memory: the child writes to it, and
 * ThreadSanitizer implements vfork as fork. `sandbox` is nullptr for an unconfined program. */
pid_t program_start(const struct launch *launch, const struct launch_descriptors *descriptors,
                    const struct sandbox *sandbox, struct launch_report *report);

#endif
