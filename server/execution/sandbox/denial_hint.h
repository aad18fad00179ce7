/* Tells the user when the sandbox may have caused a task's failure. */
#ifndef FARPOOL_EXECUTION_SANDBOX_DENIAL_HINT_H
#define FARPOOL_EXECUTION_SANDBOX_DENIAL_HINT_H

#include "execution/run.h"
#include "execution/sandbox/sandbox_policy.h"

/* The kernel does not report denials, so this looks for their errors in the message and the end of
 * the log of a failed `run`. If it finds one, it adds a hint. */
void denial_hint_add(struct run *run, const struct sandbox_policy *policy,
                     enum sandbox_level level);

#endif
