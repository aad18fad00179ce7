/* The job that runs one attempt of a task on a pool thread. It reports twice, through events:
 * when the attempt starts, and when the executor releases the job. */
#ifndef FARPOOL_SCHEDULER_TASK_RUNNER_H
#define FARPOOL_SCHEDULER_TASK_RUNNER_H

#include "scheduler/journal.h"

/* Constant once tasks run. */
struct task_runner {
    struct runtime *runtime;
    struct completion_batch *batch;
    struct registry *registry;
    struct store *store;
    struct start_log *start_log;
    struct journal *journal;
    struct output_policy durable_output, invoke_output;
    /* Lock held. The callee takes the reference to `attempt`. */
    void (*on_started)(void *arg, struct task *task, struct attempt *attempt);
    /* Lock held, exactly once for each job that an executor accepted, and after on_started. */
    void (*on_released)(void *arg, struct task *task);
    void *arg;
};

/* Sets the output policies. */
void task_runner_set_output_limits(struct task_runner *runner, const struct spool *spool,
                                   uint64_t max_output, uint64_t max_payload);

/* The job for a task whose pool has this runner. */
fp_job task_runner_create_job(struct task *task);

#endif
