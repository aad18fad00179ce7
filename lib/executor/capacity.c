#include "executor/capacity.h"

static bool can_retry_admission(const fp_pool *pool, bool delayed)
{
    return pool->state != FP_POOL_RUNNING || fpx_pool_has_capacity(pool, delayed) ||
           (!delayed && pool->threads < fpx_pool_get_thread_limit(pool));
}

void fpx_pool_wake_submitter(fp_pool *pool)
{
    if (!pool->submitters.first || !can_retry_admission(pool, false))
        return;
    for (struct pool_link *link = pool->submitters.first; link; link = link->next) {
        struct blocked_submitter *submitter = (struct blocked_submitter *)link;
        if (can_retry_admission(pool, submitter->delayed)) {
            list_remove(&pool->submitters, link);
            submitter->waiter.listed = false;
            fpx_flags_set_and_wake(&submitter->waiter.signal, SIGNALLED);
            return;
        }
    }
}
