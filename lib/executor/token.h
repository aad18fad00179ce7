/* Cancellation tokens, and the waits that they interrupt. A token's lock is the innermost lock.
 * Hooks run under it, so fp_token_remove_hook waits for a hook that is running. */
#ifndef FARPOOL_EXECUTOR_TOKEN_H
#define FARPOOL_EXECUTOR_TOKEN_H

#include "executor/sync.h"

struct fp_token {
    fpx_flags reason; /* an fp_reason; any other than FP_REASON_NONE means fired */
    fpx_mutex mutex;
    fp_cancel_hook *hooks;
};

/* The token that fp_token_bind set on this thread. */
extern FPX_THREAD_LOCAL fp_token *fpx_bound_token;

/* No other thread may have access to `token`. */
static inline void fpx_token_reset(fp_token *token)
{
    atomic_store_explicit(&token->reason, FP_REASON_NONE, memory_order_relaxed);
    token->hooks = nullptr;
}

/* Sleeps until one of `bits` is set (FP_OK), `token` fires (FP_EINTERRUPTED) or the deadline passes
 * (FP_ETIMEDOUT), in that order of precedence. `token` may be nullptr. */
fp_status fpx_flags_sleep(fpx_flags *flags, uint32_t bits, fp_nanos deadline, fp_token *token);

/* Spins, then sleeps. */
fp_status fpx_flags_wait(fpx_flags *flags, uint32_t bits, fp_nanos deadline, fp_token *token);

#endif
