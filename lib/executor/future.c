#include "executor/future.h"

#include <stdlib.h>

struct done_callback {
    struct future_listener listener;
    void (*call)(fp_future *future, void *context);
    void *context;
};

fp_future *fp_future_retain(fp_future *future)
{
    atomic_fetch_add_explicit(&future->references, 1, memory_order_relaxed);
    return future;
}

bool fpx_future_add_listener(fp_future *future, struct future_listener *listener)
{
    fpx_lock(&future->mutex);
    bool pending = !fpx_future_is_done(future);
    if (pending)
        list_append(&future->listeners, &listener->link);
    fpx_unlock(&future->mutex);
    return pending;
}

void fpx_future_remove_listener(fp_future *future, struct future_listener *listener)
{
    fpx_lock(&future->mutex);
    if (!fpx_future_is_done(future))
        list_remove(&future->listeners, &listener->link);
    fpx_unlock(&future->mutex);
}

bool fpx_future_store_outcome(fp_future *future, const fp_outcome *outcome)
{
    assert(fpx_is_locked(&future->mutex));
    if (fpx_future_is_done(future))
        return false;
    future->status = (uint8_t)outcome->status;
    future->failure = (uint8_t)outcome->failure;
    future->reason = (uint8_t)outcome->reason;
    future->value = outcome->value;
    return fpx_flags_set(&future->flags, FUTURE_DONE);
}

void fpx_future_unlock_and_notify(fp_future *future, bool has_sleepers)
{
    struct pool_list to_notify = {0};
    struct future_listener *listener;
    while ((listener = list_pop_first(&future->listeners))) {
        if (listener->flags)
            fpx_flags_set_and_wake(listener->flags, FUTURE_DONE);
        else
            list_append(&to_notify, &listener->link);
    }
    fpx_unlock(&future->mutex);

    if (has_sleepers)
        fpx_flags_wake(&future->flags);
    while ((listener = list_pop_first(&to_notify)))
        listener->notify(listener, future);
}

static void run_callback(struct future_listener *listener, fp_future *future)
{
    struct done_callback *callback = (struct done_callback *)listener;
    if (future)
        callback->call(future, callback->context);
    free(callback);
}

fp_status fp_future_on_done(fp_future *future, void (*call)(fp_future *future, void *context),
                            void *context)
{
    struct done_callback *callback = malloc(sizeof *callback);
    if (!callback)
        return FP_ENOMEM;
    *callback = (struct done_callback){{.notify = run_callback}, call, context};
    if (!fpx_future_add_listener(future, &callback->listener))
        run_callback(&callback->listener, future);
    return FP_OK;
}

bool fp_future_done(const fp_future *future)
{
    return fpx_future_is_done(future);
}

fp_future_state fp_future_get_state(const fp_future *future)
{
    uint32_t flags = fpx_flags_get(&future->flags);
    if (!(flags & FUTURE_DONE))
        return flags & FUTURE_RUNNING ? FP_FUTURE_RUNNING : FP_FUTURE_PENDING;
    if (future->status == FP_OK)
        return FP_FUTURE_SUCCEEDED;
    return future->status == FP_ECANCELLED ? FP_FUTURE_CANCELLED : FP_FUTURE_FAILED;
}

fp_status fp_future_failure(const fp_future *future)
{
    return fpx_future_is_done(future) ? (fp_status)future->failure : FP_OK;
}

fp_reason fp_future_cancel_reason(const fp_future *future)
{
    return fpx_future_is_done(future) ? (fp_reason)future->reason : FP_REASON_NONE;
}
