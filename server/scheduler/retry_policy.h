/* Whether a task runs again after an attempt, or after a crash. These functions update the task's
 * counters, due time and final message, and leave the transition to the caller. Lock held. */
#ifndef FARPOOL_SCHEDULER_RETRY_POLICY_H
#define FARPOOL_SCHEDULER_RETRY_POLICY_H

#include "scheduler/task.h"

/* After the task's attempt has finished with a result. Returns whether another attempt follows. */
bool retry_policy_handle_result(struct task *task, bool allows_retry, const char *store_id);

/* For a recovered task that may have been running. Returns STATE_UNSPECIFIED if it runs again, and
 * then advances `status->due_us` past an interrupted periodic run; otherwise its final state. */
pb_state retry_policy_handle_crash(struct task *task, struct store_status *status);

#endif
