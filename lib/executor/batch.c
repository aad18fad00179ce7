#include "executor/admission.h"
#include "executor/future.h"

#include <stdlib.h>

static bool are_all_runnable(const fp_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!jobs || !jobs[i].run)
            return false;
    return true;
}

static void release_unsubmitted(const fp_job *jobs, size_t first_index, size_t count)
{
    fp_outcome outcome = fpx_make_cancelled_outcome(FP_REASON_DISCARDED);
    for (size_t i = first_index; i < count; i++)
        if (jobs[i].release)
            jobs[i].release(jobs[i].arg, &outcome);
}

/* Cancels in reverse order, so that a worker freed by one cancellation cannot start the next job.
 */
static void cancel_all(fp_future **futures, size_t count)
{
    while (count--)
        fp_future_cancel(futures[count], true);
}

static void release_all(fp_future **futures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fp_future_release(futures[i]);
        futures[i] = nullptr;
    }
}

static fp_status fill_with_cancelled(fp_future **futures, size_t first_index, size_t count)
{
    for (size_t i = first_index; i < count; i++) {
        futures[i] = fp_promise_new(nullptr, 0);
        if (!futures[i])
            return FP_ENOMEM;
        fp_promise_cancelled(futures[i], FP_REASON_DISCARDED, nullptr);
        fp_promise_mark_stopped(futures[i]);
    }
    return FP_OK;
}

fp_status fp_pool_invoke_all(fp_pool *pool, const fp_job *jobs, size_t count, fp_nanos timeout,
                             fp_future **futures)
{
    if (!pool || (count && !futures) || !are_all_runnable(jobs, count))
        return FP_EINVAL;
    for (size_t i = 0; i < count; i++)
        futures[i] = nullptr;

    fp_nanos deadline = fp_deadline(timeout);
    fp_status status = FP_OK;
    size_t submitted = 0;
    while (submitted < count && status == FP_OK) {
        if (fp_remaining(deadline) == 0)
            status = FP_ETIMEDOUT;
        else
            status = fpx_submit_until(pool, &jobs[submitted], deadline, &futures[submitted]);
        submitted += status == FP_OK;
    }
    if (status == FP_OK)
        status = fp_future_wait_all(futures, count, fp_remaining(deadline));

    cancel_all(futures, submitted);
    release_unsubmitted(jobs, submitted, count);
    if (status == FP_ETIMEDOUT && fp_remaining(deadline) == 0)
        status = fill_with_cancelled(futures, submitted, count);
    if (status != FP_OK)
        release_all(futures, count);
    return status;
}

struct any_invocation {
    fp_completions *completions;
    fp_future **futures;
    size_t submitted;
    fp_future *last_settled;
};

static fp_status wait_for_first_success(struct any_invocation *invocation, fp_pool *pool,
                                        const fp_job *jobs, size_t count, fp_nanos deadline)
{
    for (size_t settled = 0; settled < count;) {
        bool has_unsubmitted = invocation->submitted < count;
        fp_future *next;
        fp_status status = fp_completions_take(invocation->completions,
                                               has_unsubmitted ? 0 : fp_remaining(deadline), &next);
        if (status == FP_OK) {
            fp_future_release(invocation->last_settled);
            invocation->last_settled = next;
            if (fp_future_get_state(next) == FP_FUTURE_SUCCEEDED)
                return FP_OK;
            settled++;
        } else if (status == FP_ETIMEDOUT && has_unsubmitted) {
            size_t i = invocation->submitted;
            status = fpx_submit_until(pool, &jobs[i], deadline, &invocation->futures[i]);
            if (status == FP_OK)
                status = fp_completions_add(invocation->completions,
                                            invocation->futures[invocation->submitted++]);
        }
        if (status != FP_OK)
            return status;
    }
    return FP_EFAILED;
}

fp_status fp_pool_invoke_any(fp_pool *pool, const fp_job *jobs, size_t count, fp_nanos timeout,
                             fp_future **future)
{
    if (!future)
        return FP_EINVAL;
    *future = nullptr;
    if (!pool || count == 0 || !are_all_runnable(jobs, count))
        return FP_EINVAL;

    struct any_invocation invocation = {.completions = fp_completions_new(),
                                        .futures = calloc(count, sizeof *invocation.futures)};
    fp_status status = FP_ENOMEM;
    if (invocation.completions && invocation.futures)
        status = wait_for_first_success(&invocation, pool, jobs, count, fp_deadline(timeout));

    cancel_all(invocation.futures, invocation.submitted);
    release_all(invocation.futures, invocation.submitted);
    release_unsubmitted(jobs, invocation.submitted, count);
    fp_completions_free(invocation.completions);
    free(invocation.futures);
    if (status == FP_OK || status == FP_EFAILED)
        *future = invocation.last_settled;
    else
        fp_future_release(invocation.last_settled);
    return status;
}
