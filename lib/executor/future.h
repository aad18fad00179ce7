/* The state common to promises and pool tasks. A future settles once, under its lock. `status`,
 * `failure`, `reason` and `value` are immutable once FUTURE_DONE is set, and can then be read
 * without the lock.
 *
 * Lock order: future, then pool, then token. */
#ifndef FARPOOL_EXECUTOR_FUTURE_H
#define FARPOOL_EXECUTOR_FUTURE_H

#include "executor/list.h"
#include "executor/sync.h"

enum : uint32_t {
    FUTURE_DONE = 1,
    FUTURE_STOPPED = 2,
    FUTURE_RUNNING = 4, /* tasks only; changed under the lock; has no waiters */
};

enum future_kind : uint8_t {
    FUTURE_PROMISE,
    FUTURE_TASK,
    FUTURE_TIMER,    /* a struct timer_task */
    FUTURE_PERIODIC, /* a struct periodic_task */
};

struct fp_future {
    fpx_flags flags;
    fpx_mutex mutex;
    atomic_uint references;
    enum future_kind kind;
    uint8_t status;  /* the result of fp_future_get */
    uint8_t failure; /* fp_status */
    uint8_t reason;  /* fp_reason */
    void *value;
    struct pool_list listeners;
};

struct future_listener {
    struct pool_link link;
    /* Called once, without the lock; may free `listener`. `future` is nullptr if it was freed
     * before it settled. */
    void (*notify)(struct future_listener *listener, fp_future *future);
    /* Alternative to `notify`: FUTURE_DONE is set in `*flags` under the future's lock, which allows
     * fpx_future_remove_listener. */
    fpx_flags *flags;
};

static inline bool fpx_future_is_done(const fp_future *future)
{
    return fpx_flags_get(&future->flags) & FUTURE_DONE;
}

static inline fp_outcome fpx_make_cancelled_outcome(fp_reason reason)
{
    return (fp_outcome){.status = FP_ECANCELLED,
                        .reason = reason == FP_REASON_NONE ? FP_REASON_REQUESTED : reason};
}

/* Returns false, without adding `listener`, if `future` has settled. */
bool fpx_future_add_listener(fp_future *future, struct future_listener *listener);
void fpx_future_remove_listener(fp_future *future, struct future_listener *listener);

/* The two steps of settling; call both with `future` locked. The first stores `outcome` unless the
 * future has settled, and returns whether threads sleep on it. The second unlocks it, wakes those
 * threads and notifies the listeners. */
bool fpx_future_store_outcome(fp_future *future, const fp_outcome *outcome);
void fpx_future_unlock_and_notify(fp_future *future, bool has_sleepers);

#endif
