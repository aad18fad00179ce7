/* A task in memory as a struct store_task. The record borrows from the task and its finished
 * attempt, and has no key or input. Lock held. */
#ifndef FARPOOL_SCHEDULER_TASK_RECORD_H
#define FARPOOL_SCHEDULER_TASK_RECORD_H

#include "scheduler/task.h"

/* As clients may see it: the result is hidden until the final state is committed. */
void task_record_get_visible(const struct task *task, struct store_task *record);

/* As recovery must find it. The live stdin flags are left unset. */
void task_record_get_stored(const struct task *task, struct store_task *record);

#endif
