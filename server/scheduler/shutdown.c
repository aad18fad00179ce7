#include "scheduler/shutdown.h"

#include "base/container_of.h"
#include "scheduler/throttle.h"

#include <stdlib.h>

typedef void task_visitor(struct task *task, void *arg);

/* Visits each task that is on the list now at least once, even if `visit`, or a dependent that it
 * cancels, modifies the list. */
static void visit_list(struct pool *pool, enum task_list list, task_visitor *visit, void *arg)
{
    for (uint64_t remaining = pool->list_lengths[list]; remaining > 0 && pool->lists[list];
         remaining--) {
        struct task *task = pool->lists[list];
        task_move_to_list(task, list);
        visit(task, arg);
    }
}

static void visit_queued_tasks(struct pool *pool, task_visitor *visit, void *arg)
{
    visit_list(pool, TASK_LIST_QUEUED, visit, arg);
    visit_list(pool, TASK_LIST_STARTABLE, visit, arg);
    visit_list(pool, TASK_LIST_RECORDED, visit, arg);
    visit_list(pool, TASK_LIST_UNRECORDED, visit, arg);
    throttle_sort_list(pool);
    visit_list(pool, TASK_LIST_THROTTLED, visit, arg);
}

/* Termination */

bool shutdown_is_idle(const struct shutdown *shutdown)
{
    return shutdown->lifecycle->job_count == 0 && journal_is_idle(shutdown->lifecycle->journal);
}

static void terminate_pool(struct pool *pool)
{
    pool->state = FP_POOL_TERMINATED;
    fp_pool_shutdown(pool->executor);
    wait_queue_wake_all(&pool->termination_waiters, nullptr);
}

static void terminate_empty_pools(struct shutdown *shutdown)
{
    FOR_EACH_POOL(shutdown->pools, pool)
    {
        if (pool->state != FP_POOL_RUNNING && pool->state != FP_POOL_TERMINATED &&
            pool->task_count == 0) {
            terminate_pool(pool);
            (void)journal_update_pool(shutdown->lifecycle->journal, pool, false);
        }
    }
}

/* All pools terminate together, since a task in one can unblock a task in another. */
static void terminate_server(struct shutdown *shutdown)
{
    FOR_EACH_POOL(shutdown->pools, pool)
    {
        if (pool->state != FP_POOL_TERMINATED)
            terminate_pool(pool);
    }
    if (shutdown->lifecycle->phase < PHASE_STOPPING)
        shutdown->lifecycle->phase = PHASE_STOPPING;
    shutdown->has_terminated = true;
    wait_queue_wake_all(&shutdown->termination_waiters, nullptr);
}

static void check_termination(struct event *event)
{
    struct shutdown *shutdown = CONTAINER_OF(event, struct shutdown, check_event);
    shutdown->is_check_posted = false;
    if (shutdown->lifecycle->phase == PHASE_SERVING)
        terminate_empty_pools(shutdown);
    else if (shutdown_is_idle(shutdown))
        terminate_server(shutdown);
}

void shutdown_handle_progress(void *arg, struct pool *pool)
{
    struct shutdown *shutdown = arg;
    bool may_terminate = shutdown->lifecycle->phase == PHASE_SERVING
                             ? pool && pool->task_count == 0 && pool->state != FP_POOL_TERMINATED
                             : shutdown->lifecycle->job_count == 0;
    if (!may_terminate || shutdown->is_check_posted || shutdown->has_terminated)
        return;
    shutdown->is_check_posted = true;
    event_lock_post(&shutdown->lifecycle->runtime->lock, &shutdown->check_event, check_termination);
}

/* Stopping */

/* All pools close before any task finishes, so that no dependent is queued in an open one. */
static void close_pools(struct shutdown *shutdown, struct pool *selected, fp_pool_state state,
                        enum server_phase phase)
{
    if (!selected && shutdown->lifecycle->phase < phase)
        shutdown->lifecycle->phase = phase;
    FOR_EACH_POOL(shutdown->pools, pool)
    {
        if ((!selected || pool == selected) && pool->state < state)
            pool->state = state;
    }
    FOR_EACH_POOL(shutdown->pools, pool)
    wait_queue_wake_in_order(&pool->blocked_submissions);
    shutdown_handle_progress(shutdown, selected);
}

static void cancel_if_periodic(struct task *task, void *)
{
    if (task_is_periodic(task))
        lifecycle_cancel(task, PB_REASON(INTERRUPTED), false);
}

void shutdown_gracefully(struct shutdown *shutdown, struct pool *pool)
{
    close_pools(shutdown, pool, FP_POOL_SHUTDOWN, PHASE_SHUTTING_DOWN);
    if (pool)
        visit_list(pool, TASK_LIST_SCHEDULED, cancel_if_periodic, nullptr);
}

static void drain_task(struct task *task, void *drained_ids)
{
    uint64_t task_id = task->entry.id;
    if (lifecycle_cancel(task, PB_REASON(INTERRUPTED), true) && task_id) {
        [[maybe_unused]] bool was_reserved = buffer_append(drained_ids, &task_id, sizeof task_id);
        assert(was_reserved);
    }
}

static bool drain_job(void *drained_ids, const fp_job *job)
{
    struct task *task = job->arg;
    if (task->state.current == TASK_QUEUED)
        drain_task(task, drained_ids);
    return false;
}

bool shutdown_now(struct shutdown *shutdown, struct pool *selected, struct buffer *drained_ids)
{
    if (!buffer_reserve(drained_ids,
                        (shutdown->lifecycle->index->tasks.count + 1) * sizeof(uint64_t)))
        return false;
    close_pools(shutdown, selected, FP_POOL_STOP, PHASE_STOPPING);
    FOR_EACH_POOL(shutdown->pools, pool)
    {
        if (selected && pool != selected)
            continue;
        fp_pool_shutdown_now(pool->executor, drain_job, drained_ids);
        visit_queued_tasks(pool, drain_task,
                           drained_ids); /* taken by a thread, perhaps unstarted */
        if (selected)
            visit_list(pool, TASK_LIST_SCHEDULED, drain_task, drained_ids);
        visit_list(pool, TASK_LIST_RUNNING, drain_task, drained_ids);
    }
    return true;
}

static void suspend_task(struct task *task, void *)
{
    lifecycle_suspend(task);
}

void shutdown_suspend(struct shutdown *shutdown)
{
    close_pools(shutdown, nullptr, FP_POOL_SHUTDOWN, PHASE_HALTING);
    FOR_EACH_POOL(shutdown->pools, pool)
    {
        visit_queued_tasks(pool, suspend_task, nullptr);
        visit_list(pool, TASK_LIST_SCHEDULED, suspend_task, nullptr);
    }
}

static void halt_task(struct task *task, void *)
{
    lifecycle_halt(task);
}

void shutdown_halt(struct shutdown *shutdown)
{
    assert(shutdown->lifecycle->phase == PHASE_HALTING);
    FOR_EACH_POOL(shutdown->pools, pool)
    visit_list(pool, TASK_LIST_RUNNING, halt_task, nullptr);
}

/* Unfetched results */

void shutdown_handle_result(void *arg, uint64_t task_id)
{
    struct shutdown *shutdown = arg;
    enum server_phase phase = shutdown->lifecycle->phase;
    if (phase != PHASE_SHUTTING_DOWN && phase != PHASE_STOPPING)
        return;
    struct id_entry *entry = malloc(sizeof *entry);
    if (entry) { /* otherwise the server only exits sooner */
        entry->id = task_id;
        id_map_add(&shutdown->unfetched_results, entry);
    }
}

static void remove_unfetched_result(struct id_entry *entry, void *map)
{
    id_map_remove(map, entry);
    free(entry);
}

void shutdown_record_fetch(struct shutdown *shutdown, uint64_t task_id)
{
    struct id_entry *entry = id_map_find(&shutdown->unfetched_results, task_id);
    if (entry)
        remove_unfetched_result(entry, &shutdown->unfetched_results);
}

void shutdown_fini(struct shutdown *shutdown)
{
    id_map_for_each(&shutdown->unfetched_results, remove_unfetched_result,
                    &shutdown->unfetched_results);
    id_map_fini(&shutdown->unfetched_results);
}
