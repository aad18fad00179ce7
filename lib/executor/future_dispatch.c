/* The operations on a future that differ between a promise and a task. */
#include "executor/job.h"
#include "executor/promise.h"
#include "executor/token.h"

#include <stdlib.h>

void fp_future_release(fp_future *future)
{
    if (!future || atomic_fetch_sub_explicit(&future->references, 1, memory_order_acq_rel) != 1)
        return;
    for (struct future_listener *listener; (listener = list_pop_first(&future->listeners));)
        listener->notify(listener, nullptr);
    if (future->kind != FUTURE_PROMISE)
        fpx_work_destroy_value(&((struct pool_task *)future)->work, future->value);
    else if (promise_get_ops(future) && promise_get_ops(future)->destroy)
        promise_get_ops(future)->destroy(future);
    free(future);
}

bool fp_future_cancel(fp_future *future, bool interrupt)
{
    if (fpx_future_is_done(future))
        return false;
    if (future->kind != FUTURE_PROMISE)
        return fpx_task_cancel((struct pool_task *)future, interrupt);
    if (promise_get_ops(future) && promise_get_ops(future)->cancel)
        return promise_get_ops(future)->cancel(future, interrupt);
    if (!fp_promise_cancelled(future, FP_REASON_REQUESTED, nullptr))
        return false;
    fp_promise_mark_stopped(future);
    return true;
}

bool fp_future_interrupt(fp_future *future, fp_reason reason)
{
    return future->kind != FUTURE_PROMISE && fpx_task_interrupt((struct pool_task *)future, reason);
}

static bool is_called_from_body(fp_future *future)
{
    if (!fpx_bound_token || future->kind == FUTURE_PROMISE)
        return false;
    fpx_lock(&future->mutex);
    bool is_own_token = fpx_task_get_token((struct pool_task *)future) == fpx_bound_token;
    fpx_unlock(&future->mutex);
    return is_own_token;
}

static fp_status wait_for_flag(fp_future *future, uint32_t flag, fp_nanos timeout, fp_token *token)
{
    if (fpx_flags_get(&future->flags) & flag)
        return FP_OK;
    if (is_called_from_body(future))
        return FP_EDEADLOCK;
    return fpx_flags_wait(&future->flags, flag, fp_deadline(timeout), token);
}

fp_status fp_future_get(fp_future *future, fp_nanos timeout, void **value)
{
    fp_status wait_status = wait_for_flag(future, FUTURE_DONE, timeout, fpx_bound_token);
    if (value)
        *value = wait_status == FP_OK ? future->value : nullptr;
    return wait_status == FP_OK ? (fp_status)future->status : wait_status;
}

fp_status fp_future_wait_stopped(fp_future *future, fp_nanos timeout)
{
    return wait_for_flag(future, FUTURE_STOPPED, timeout, nullptr);
}

fp_status fp_future_wait_all(fp_future *const *futures, size_t count, fp_nanos timeout)
{
    fp_nanos deadline = fp_deadline(timeout);
    fp_status status = FP_OK;
    for (size_t i = 0; i < count && status == FP_OK; i++)
        if (!fpx_future_is_done(futures[i]))
            status =
                wait_for_flag(futures[i], FUTURE_DONE, fp_remaining(deadline), fpx_bound_token);
    return status;
}
