#include "executor/token.h"

#include "base/array.h"

#include <stdlib.h>

FPX_THREAD_LOCAL fp_token *fpx_bound_token;

const char *fp_reason_text(fp_reason reason)
{
    static const char *const names[] = {
        [FP_REASON_NONE] = "none",           [FP_REASON_REQUESTED] = "requested",
        [FP_REASON_DISCARDED] = "discarded", [FP_REASON_EVICTED] = "evicted",
        [FP_REASON_DRAINED] = "drained",     [FP_REASON_SHUTDOWN] = "shutdown",
        [FP_REASON_TIMEOUT] = "timeout",     [FP_REASON_DEPENDENCY] = "dependency",
    };
    return (size_t)reason < ARRAY_LENGTH(names) ? names[reason] : "unknown";
}

fp_token *fp_token_new(void)
{
    return calloc(1, sizeof(fp_token));
}

void fp_token_free(fp_token *token)
{
    if (!token)
        return;
    /* The thread that fired the token may still be running its hooks. */
    fpx_lock(&token->mutex);
    free(token);
}

fp_token *fp_token_bind(fp_token *token)
{
    fp_token *previous = fpx_bound_token;
    fpx_bound_token = token;
    return previous;
}

fp_reason fp_token_reason(const fp_token *token)
{
    return token ? (fp_reason)fpx_flags_get(&token->reason) : FP_REASON_NONE;
}

bool fp_token_cancelled(const fp_token *token)
{
    return fp_token_reason(token) != FP_REASON_NONE;
}

bool fp_token_fire(fp_token *token, fp_reason reason)
{
    fpx_lock(&token->mutex);
    bool first = !fp_token_cancelled(token);
    if (first) {
        fpx_flags_set_and_wake(&token->reason,
                               reason == FP_REASON_NONE ? FP_REASON_REQUESTED : reason);
        for (fp_cancel_hook *hook = token->hooks; hook; hook = hook->next)
            hook->call(hook->context);
        token->hooks = nullptr;
    }
    fpx_unlock(&token->mutex);
    return first;
}

fp_status fp_token_sleep(fp_token *token, fp_nanos duration)
{
    fpx_flags never_set = 0;
    fp_status fired = fpx_flags_sleep(token ? &token->reason : &never_set, FLAGS_ALL,
                                      fp_deadline(duration), nullptr);
    return fired == FP_OK ? FP_EINTERRUPTED : FP_OK;
}

void fp_token_on_cancel(fp_token *token, fp_cancel_hook *hook, void (*call)(void *context),
                        void *context)
{
    if (!token)
        return;
    fpx_lock(&token->mutex);
    bool fired = fp_token_cancelled(token);
    if (!fired) {
        *hook = (fp_cancel_hook){.next = token->hooks, .call = call, .context = context};
        token->hooks = hook;
    }
    fpx_unlock(&token->mutex);
    if (fired)
        call(context);
}

void fp_token_remove_hook(fp_token *token, fp_cancel_hook *hook)
{
    if (!token)
        return;
    fpx_lock(&token->mutex);
    fp_cancel_hook **link = &token->hooks;
    while (*link && *link != hook)
        link = &(*link)->next;
    if (*link)
        *link = hook->next;
    fpx_unlock(&token->mutex);
}

/* Changes the futex word, so that a thread that is about to sleep rechecks its token. */
static void wake_flag_waiters(void *flags)
{
    atomic_fetch_add((fpx_flags *)flags, FLAGS_WAKE_COUNT_UNIT);
    fpx_flags_wake(flags);
}

fp_status fpx_flags_sleep(fpx_flags *flags, uint32_t bits, fp_nanos deadline, fp_token *token)
{
    fp_cancel_hook hook;
    fp_token_on_cancel(token, &hook, wake_flag_waiters, (void *)flags);
    bool before_deadline = fp_remaining(deadline) > 0;
    fp_status status;
    for (;;) {
        uint32_t observed = atomic_load(flags);
        status = observed & bits             ? FP_OK
                 : fp_token_cancelled(token) ? FP_EINTERRUPTED
                                             : FP_ETIMEDOUT;
        if (status != FP_ETIMEDOUT || !before_deadline)
            break;
        if (atomic_compare_exchange_strong(flags, &observed, observed | FLAGS_SLEEPERS))
            before_deadline = fpx_futex_wait(flags, observed | FLAGS_SLEEPERS, deadline);
    }
    fp_token_remove_hook(token, &hook);
    return status;
}

fp_status fpx_flags_wait(fpx_flags *flags, uint32_t bits, fp_nanos deadline, fp_token *token)
{
    if (fpx_flags_spin(flags, bits, deadline))
        return FP_OK;
    return fpx_flags_sleep(flags, bits, deadline, token);
}
