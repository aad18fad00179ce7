/* Assigns deques to the workers of a fork/join pool, and runs stolen subtasks. */
#ifndef FARPOOL_EXECUTOR_STEALING_H
#define FARPOOL_EXECUTOR_STEALING_H

#include "executor/deque.h"
#include "executor/pool_state.h"

/* The flag in a subtask's `progress`. */
constexpr uint32_t SUBTASK_DONE = 1;

/* nullptr unless this thread is a fork/join worker. */
extern FPX_THREAD_LOCAL struct deque *fpx_current_deque;

/* fp_subtask has no _Atomic fields, so that C++ can include its header. */
static inline fpx_flags *subtask_get_progress(fp_subtask *subtask)
{
    return (fpx_flags *)&subtask->progress;
}

static inline _Atomic(struct deque *) *subtask_get_thief(fp_subtask *subtask)
{
    return (_Atomic(struct deque *) *)&subtask->thief;
}

static inline fp_status subtask_call(const fp_subtask *subtask, void **value)
{
    *value = nullptr;
    if (subtask->token && fpx_flags_get(&subtask->token->reason))
        return FP_ECANCELLED;
    return subtask->run(subtask->arg, subtask->token, value);
}

/* Runs `subtask`, stores its result for fp_join and sets SUBTASK_DONE. */
void fpx_subtask_run(fp_subtask *subtask);
/* The same for a subtask that the owner of `own` has stolen. */
void fpx_subtask_run_stolen(struct deque *own, fp_subtask *subtask);

/* Assign a deque to `worker` (FP_OK or FP_ENOMEM) and return it to the pool, which must be locked.
 * No-ops in other kinds of pool. */
fp_status fpx_worker_attach_deque(struct pool_worker *worker);
void fpx_worker_detach_deque(struct pool_worker *worker);

/* Call with the pool locked. Runs one subtask of another worker, with the pool unlocked meanwhile.
 * Returns false if there is none; the next fp_fork then wakes an idle worker. */
bool fpx_worker_steal_subtask(struct pool_worker *worker);

/* Frees the deques of a terminated pool. */
void fpx_pool_free_deques(fp_pool *pool);

#endif
