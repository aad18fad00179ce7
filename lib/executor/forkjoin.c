/* fp_fork, fp_join and fp_managed_block.
 *
 * A subtask is stored in the stack frame that forked it, and is claimed once, through the deque.
 * Setting SUBTASK_DONE is a thief's last access to it.
 *
 * A worker steals only when its own deque is empty, so until the stolen subtask finishes, that
 * deque holds only its descendants. A joining worker steals only from the thief's deque, so
 * unrelated work never delays the join. */
#include "executor/stealing.h"
#include "executor/worker.h"

#include <sys/param.h>

constexpr unsigned MAX_HELP_DEPTH = 64;

/* fp_fork wakes only idle workers, so a joining worker polls the thief's deque with exponential
 * backoff. */
constexpr fp_nanos MIN_POLL_INTERVAL = 2 * FP_MICROSECOND;
constexpr fp_nanos MAX_SPIN_INTERVAL = 32 * FP_MICROSECOND;
constexpr fp_nanos MAX_POLL_INTERVAL = 16 * FP_MILLISECOND;

/* ---- Fork and join ---- */

[[gnu::noinline]] static void request_worker(fp_pool *pool)
{
    fpx_flags *sleeper = nullptr;
    fpx_lock(&pool->mutex);
    fpx_forkjoin_add_worker(pool, &sleeper);
    fpx_unlock(&pool->mutex);
    fpx_wake_sleeper(sleeper);
}

void fp_fork(fp_subtask *subtask, fp_run_fn *run, void *arg, fp_token *token)
{
    subtask->run = run;
    subtask->arg = arg;
    subtask->token = token;
    subtask->thief = nullptr;
    subtask->progress = 0;
    struct deque *own = fpx_current_deque;
    if (!own || !deque_push(own, subtask))
        fpx_subtask_run(subtask);
    else if (atomic_load(&own->pool->needs_workers))
        request_worker(own->pool);
}

static bool help_thief(struct deque *own, fp_subtask *awaited)
{
    struct deque *thief = atomic_load_explicit(subtask_get_thief(awaited), memory_order_acquire);
    if (!thief || own->help_depth == MAX_HELP_DEPTH)
        return false;
    fp_subtask *descendant = deque_steal(thief, subtask_get_progress(awaited));
    if (!descendant)
        return false;
    own->help_depth++;
    fpx_subtask_run_stolen(own, descendant);
    own->help_depth--;
    return true;
}

static void wait_for_stolen(struct deque *own, fp_subtask *subtask)
{
    fpx_flags *progress = subtask_get_progress(subtask);
    fp_nanos interval = MIN_POLL_INTERVAL;
    while (!fpx_flags_get(progress)) {
        if (help_thief(own, subtask)) {
            interval = MIN_POLL_INTERVAL;
            continue;
        }
        if (interval <= MAX_SPIN_INTERVAL)
            fpx_flags_spin(progress, SUBTASK_DONE, fp_deadline(interval));
        else
            fpx_flags_sleep(progress, SUBTASK_DONE, fp_deadline(interval), nullptr);
        interval = MIN(interval * 2, MAX_POLL_INTERVAL);
    }
}

/* `popped` is the subtask that the caller has already popped, or nullptr. Entries above `subtask`
 * in the deque were forked later by the same body. */
[[gnu::noinline]] static fp_status join_slow_path(fp_subtask *subtask, fp_subtask *popped,
                                                  void **value)
{
    while (popped) {
        fpx_subtask_run(popped);
        popped = popped == subtask ? nullptr : deque_pop(fpx_current_deque);
    }
    wait_for_stolen(fpx_current_deque, subtask);
    if (value)
        *value = subtask->value;
    return subtask->status;
}

[[gnu::nonnull(1)]] fp_status fp_join(fp_subtask *subtask, void **value)
{
    fp_subtask *popped =
        fpx_flags_get(subtask_get_progress(subtask)) ? nullptr : deque_pop(fpx_current_deque);
    if (value && popped == subtask)
        return subtask_call(subtask, value);
    return join_slow_path(subtask, popped, value);
}

/* ---- Managed blocking ---- */

static fp_status begin_blocking(fp_pool *pool)
{
    fpx_flags *sleeper = nullptr;
    fpx_lock(&pool->mutex);
    pool->blocked++;
    fp_status status = fpx_forkjoin_add_worker(pool, &sleeper);
    if (pool->config.block_without_spare)
        status = FP_OK;
    pool->blocked -= status != FP_OK;
    fpx_unlock(&pool->mutex);
    fpx_wake_sleeper(sleeper);
    return status;
}

static void end_blocking(fp_pool *pool)
{
    fpx_lock(&pool->mutex);
    assert(pool->blocked > 0);
    pool->blocked--;
    fpx_unlock(&pool->mutex);
}

fp_status fp_managed_block(bool (*block)(void *context), bool (*releasable)(void *context),
                           void *context)
{
    if (!block)
        return FP_EINVAL;
    if (releasable && releasable(context))
        return FP_OK;
    struct deque *own =
        fpx_current_deque && !fpx_current_deque->in_managed_block ? fpx_current_deque : nullptr;
    if (own) {
        fp_status status = begin_blocking(own->pool);
        if (status != FP_OK)
            return status;
        own->in_managed_block = true;
    }
    while (!block(context) && !(releasable && releasable(context)))
        continue;
    if (own) {
        own->in_managed_block = false;
        end_blocking(own->pool);
    }
    return FP_OK;
}
