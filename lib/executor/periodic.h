/* Rescheduling of periodic tasks. */
#ifndef FARPOOL_EXECUTOR_PERIODIC_H
#define FARPOOL_EXECUTOR_PERIODIC_H

#include "executor/task.h"

/* Call after a run, with the task locked. Returns true if the task was requeued, which ends the
 * caller's ownership. Otherwise sets `*outcome` to the outcome of the series. */
bool fpx_periodic_continue(struct periodic_task *periodic, fp_outcome *outcome,
                           fp_reason interrupt);

#endif
