#include "executor/promise.h"

#include <stdlib.h>
#include <string.h>

fp_future *fp_promise_new(const fp_promise_ops *ops, size_t extra)
{
    if (extra > PTRDIFF_MAX - sizeof(struct promise))
        return nullptr;
    struct promise *promise = malloc(sizeof *promise + extra); /* calloc skips the thread's cache */
    if (!promise)
        return nullptr;
    *promise = (struct promise){{.kind = FUTURE_PROMISE, .references = 1}, ops};
    memset(promise->storage, 0, extra);
    return &promise->future;
}

void *fp_promise_storage(fp_future *future, const fp_promise_ops *ops)
{
    if (future->kind != FUTURE_PROMISE || promise_get_ops(future) != ops)
        return nullptr;
    return ((struct promise *)future)->storage;
}

static bool settle_promise(fp_future *promise, fp_outcome outcome)
{
    if (promise->kind != FUTURE_PROMISE)
        return false;
    fpx_lock(&promise->mutex);
    bool first = !fpx_future_is_done(promise);
    fpx_future_unlock_and_notify(promise, fpx_future_store_outcome(promise, &outcome));
    return first;
}

bool fp_promise_succeed(fp_future *promise, void *value)
{
    return settle_promise(promise, (fp_outcome){.status = FP_OK, .value = value});
}

bool fp_promise_fail(fp_future *promise, fp_status failure, void *value)
{
    if (failure == FP_OK)
        failure = FP_EFAILED;
    bool ambiguous = failure == FP_ECANCELLED || failure == FP_ETIMEDOUT ||
                     failure == FP_EINTERRUPTED || failure == FP_EDEADLOCK;
    fp_status status = ambiguous ? FP_EFAILED : failure;
    return settle_promise(promise,
                          (fp_outcome){.status = status, .failure = failure, .value = value});
}

bool fp_promise_cancelled(fp_future *promise, fp_reason reason, void *value)
{
    fp_outcome outcome = fpx_make_cancelled_outcome(reason);
    outcome.value = value;
    return settle_promise(promise, outcome);
}

void fp_promise_mark_stopped(fp_future *promise)
{
    if (promise->kind == FUTURE_PROMISE)
        fpx_flags_set_and_wake(&promise->flags, FUTURE_STOPPED);
}
