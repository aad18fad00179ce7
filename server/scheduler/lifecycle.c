#include "scheduler/lifecycle.h"

#include "runtime/clock.h"
#include "scheduler/retry_policy.h"
#include "scheduler/start_records.h"
#include "scheduler/store_quota.h"
#include "scheduler/task_runner.h"
#include "scheduler/throttle.h"
#include "scheduler/triggers.h"

#include <stdlib.h>

constexpr fp_nanos ENQUEUE_RETRY_DELAY = FP_SECOND;

/* The parameters of an event's effects. */
struct event_details {
    pb_reason reason;
    pb_state final_state;
    int64_t finished_us; /* 0 means now */
    bool skips_interrupt;
    const fp_error *error;
};

static struct lifecycle *get_lifecycle(const struct task *task)
{
    return task->pool->runner->arg;
}

/* Ownership */

bool lifecycle_register(struct lifecycle *lifecycle, struct task *task)
{
    struct task_extension *extension = task->extension;
    lifecycle->queued_bytes += task_get_memory_size(task);
    return !extension || !extension->has_live_stdin ||
           (extension->live_stdin = live_stdin_new(&lifecycle->live_stdin, task));
}

void lifecycle_assign_pool(struct task *task, struct pool *pool)
{
    assert(!task->pool);
    task->pool = pool;
    pool->task_count++;
    if (pool->is_dormant) {
        pool->is_dormant = false;
        (void)journal_update_pool(get_lifecycle(task)->journal, pool, false);
    }
}

static void clear_triggers(struct task *task)
{
    if (task->extension) {
        timer_cancel(&task->extension->timer);
        dependencies_clear(task);
    }
}

static void report_progress(struct lifecycle *lifecycle, struct pool *pool)
{
    if (pool->state != FP_POOL_RUNNING)
        lifecycle->on_progress(lifecycle->arg, pool);
}

void lifecycle_discard(struct lifecycle *lifecycle, struct task *task)
{
    assert(event_lock_is_held() && task->list == TASK_LIST_NONE);
    struct pool *pool = task->pool;
    lifecycle->queued_bytes -= task_get_memory_size(task);
    store_quota_release_insert(task);
    clear_triggers(task);
    if (task->extension) {
        live_stdin_free(task->extension->live_stdin);
        task->extension->live_stdin = nullptr;
    }
    task_free(task);
    if (pool) {
        pool->task_count--;
        report_progress(lifecycle, pool);
    }
}

void lifecycle_free_if_unreferenced(struct lifecycle *lifecycle, struct task *task)
{
    if (task_state_is_terminal(task->state.current) && !task->job && !task->is_committing &&
        !task->is_dirty)
        lifecycle_discard(lifecycle, task);
}

/* Effects */

static enum task_list get_list(const struct task *task)
{
    switch (task->state.current) {
    case TASK_SCHEDULED:
        return TASK_LIST_SCHEDULED;
    case TASK_THROTTLED:
        return TASK_LIST_THROTTLED;
    case TASK_QUEUED:
        return task_needs_start_record(task) ? TASK_LIST_UNRECORDED : TASK_LIST_QUEUED;
    case TASK_SUSPENDED:
        return TASK_LIST_QUEUED;
    default:
        return task_state_is_running(task->state.current) ? TASK_LIST_RUNNING : TASK_LIST_NONE;
    }
}

static void interrupt_attempt(struct task *task, pb_reason reason)
{
    fp_future_interrupt(task->job, reason == PB_REASON(TIMEOUT)     ? FP_REASON_TIMEOUT
                                   : reason == PB_REASON(REQUESTED) ? FP_REASON_REQUESTED
                                                                    : FP_REASON_SHUTDOWN);
}

static void finalize_task(struct task *task, const struct event_details *details)
{
    assert(pb_state_is_final(details->final_state) && !task->final_state);
    task->final_state = (uint8_t)details->final_state;
    task->changed_us = details->finished_us ? details->finished_us : clock_get_wall_us();
    task->pool->cancelled_count += details->final_state == PB_STATE(CANCELLED);
    if (task->is_durable)
        task_notify(task, TASK_NOTIFY_FINISHED, nullptr);
}

static void resolve_task(struct lifecycle *lifecycle, struct task *task, const fp_error *error)
{
    if (task->attempt && task->attempt->is_finished)
        attempt_release_reservation(task->attempt);
    if (task->is_durable)
        id_map_remove(&lifecycle->index->tasks, &task->entry);
    if (task->is_durable && !error && task->pool->state != FP_POOL_RUNNING)
        lifecycle->on_resolved(lifecycle->arg, task->entry.id);
    task_notify(task, error ? TASK_NOTIFY_REFUSED : TASK_NOTIFY_RESOLVED, error);
}

/* Never frees the task. */
static void apply_event(struct task *task, enum task_event event, struct event_details details)
{
    assert(event_lock_is_held());
    struct lifecycle *lifecycle = get_lifecycle(task);
    enum task_state previous_state = task->state.current;
    enum task_effects effects = task_state_apply(&task->state, event);
    if (task->state.current != previous_state) {
        lifecycle->scheduled_count += task->state.current == TASK_SCHEDULED;
        lifecycle->scheduled_count -= previous_state == TASK_SCHEDULED;
        struct owner *owner = task_get_owner(task);
        owner->task_counts[task->state.current]++;
        owner->task_counts[previous_state]--;
        if (owner->quotas)
            throttle_handle_transition(task, previous_state);
        if (get_list(task) != task->list)
            task_move_to_list(task, get_list(task));
    }
    if (effects & TASK_EFFECT_SET_REASON)
        task->reason = (uint8_t)details.reason;
    if ((effects & TASK_EFFECT_INTERRUPT) && !details.skips_interrupt)
        interrupt_attempt(task, details.reason);
    if ((effects & TASK_EFFECT_CLEAR_START_RECORD) && task->has_start_record) {
        task->has_start_record = false;
        effects |= TASK_EFFECT_PERSIST;
    }
    if (effects & TASK_EFFECT_CLEAR_TRIGGERS)
        clear_triggers(task);
    if ((effects & TASK_EFFECT_PERSIST) && task->is_durable)
        journal_update_task(lifecycle->journal, task);
    if (effects & TASK_EFFECT_FINALIZE)
        finalize_task(task, &details);
    if (effects & TASK_EFFECT_RESOLVE)
        resolve_task(lifecycle, task, details.error);
}

/* For an event that may finish the task, which may then be freed. */
static void apply_final_event(struct task *task, enum task_event event,
                              struct event_details details)
{
    apply_event(task, event, details);
    if (!task->is_durable && task->state.current == TASK_FINISHED)
        apply_event(task, TASK_EVENT_COMMIT, (struct event_details){});
    lifecycle_free_if_unreferenced(get_lifecycle(task), task);
}

static void drop_task(struct task *task, pb_state final_state, pb_reason reason)
{
    apply_final_event(task, TASK_EVENT_DROP,
                      (struct event_details){.final_state = final_state, .reason = reason});
}

/* Queueing */

static fp_status create_job(struct task *task, enum enqueue_mode mode)
{
    struct lifecycle *lifecycle = get_lifecycle(task);
    assert(!task->job);
    atomic_store_explicit(&task->start_state,
                          task_needs_start_record(task) ? START_FORBIDDEN : START_ALLOWED,
                          memory_order_relaxed);
    fp_job job = task_runner_create_job(task);
    job.flags = mode == ENQUEUE_ADMITTED ? FP_JOB_ADMITTED : 0;
    fp_status status = mode == ENQUEUE_CALLER_RUNS
                           ? fp_pool_submit(lifecycle->caller_runs_pool, &job, &task->job)
                           : pool_submit(task->pool, &job, mode == ENQUEUE_IF_CAPACITY, &task->job);
    if (status != FP_OK)
        return status;
    lifecycle->job_count++;
    task_get_owner(task)->job_count++;
    apply_event(task, TASK_EVENT_ENQUEUE, (struct event_details){});
    return FP_OK;
}

/* The release of the displaced task's job makes `task`, or a better one, eligible. */
static void displace_queued_task(const struct task *task)
{
    for (struct task *displaced; (displaced = throttle_get_displaced(task));) {
        if (!lifecycle_throttle_queued(displaced, false) ||
            displaced->state.current == TASK_THROTTLED)
            return;
    }
}

fp_status lifecycle_enqueue(struct task *task, enum enqueue_mode mode)
{
    const struct owner *owner = task_get_owner(task);
    bool is_throttled = throttle_is_active(owner);
    if ((is_throttled || throttle_is_enabled(owner)) && !throttle_prepare_new(task))
        return FP_ENOMEM;
    if (!is_throttled)
        return create_job(task, mode);
    apply_event(task, TASK_EVENT_THROTTLE, (struct event_details){});
    displace_queued_task(task);
    return FP_OK;
}

static void enqueue_throttled_tasks(const struct owner *owner)
{
    for (struct task *task; (task = throttle_get_eligible(owner));) {
        if (create_job(task, ENQUEUE_ADMITTED) != FP_OK)
            drop_task(task, PB_STATE(FAILED), PB_REASON(ERROR));
    }
}

/* A task that may not start stays in the store for the next server. */
static bool may_start(const struct task *task)
{
    enum server_phase phase = get_lifecycle(task)->phase;
    return phase == PHASE_SERVING || (phase == PHASE_SHUTTING_DOWN && !task_is_periodic(task));
}

static void handle_due_time(void *task)
{
    lifecycle_schedule(task);
}

static void schedule_task(struct task *task)
{
    apply_event(task, TASK_EVENT_SCHEDULE, (struct event_details){});
    enum dependency_state dependencies = dependencies_get_state(task);
    if (dependencies == DEPENDENCIES_FAILED) {
        drop_task(task, PB_STATE(CANCELLED), PB_REASON(DEPENDENCY_FAILED));
        return;
    }
    if (dependencies == DEPENDENCIES_PENDING || !may_start(task))
        return;
    fp_nanos delay = ENQUEUE_RETRY_DELAY;
    if (triggers_is_due(task)) {
        task->changed_us = clock_get_wall_us();
        if (lifecycle_enqueue(task, ENQUEUE_ADMITTED) == FP_OK)
            return;
    } else {
        delay = fp_remaining(task->extension->due_time);
    }
    if (!task_ensure_extension(task) ||
        !timer_start(get_lifecycle(task)->runtime, &task->extension->timer, delay, handle_due_time,
                     task))
        drop_task(task, PB_STATE(FAILED), PB_REASON(ERROR));
}

/* Every entry point that can finish a task ends with this. */
static void schedule_unblocked_tasks(struct lifecycle *lifecycle)
{
    for (struct task *task;
         lifecycle->unblocked.head && (task = unblocked_list_take(&lifecycle->unblocked));) {
        triggers_skip_blocked_runs(task);
        schedule_task(task);
    }
}

void lifecycle_schedule(struct task *task)
{
    struct lifecycle *lifecycle = get_lifecycle(task);
    schedule_task(task);
    schedule_unblocked_tasks(lifecycle);
}

void lifecycle_enqueue_throttled(struct lifecycle *lifecycle, struct owner *owner)
{
    enqueue_throttled_tasks(owner);
    schedule_unblocked_tasks(lifecycle);
}

void lifecycle_drop(struct task *task, pb_state final_state, pb_reason reason)
{
    struct lifecycle *lifecycle = get_lifecycle(task);
    drop_task(task, final_state, reason);
    schedule_unblocked_tasks(lifecycle);
}

/* Stopping */

/* Resolves the race with the pool threads: afterwards a queued task either cannot start, or is in
 * TASK_RUNNING although its start event may not have run yet. Returns whether it is running. */
static bool dequeue_unless_running(struct task *task)
{
    if (task->state.current == TASK_QUEUED) {
        if (start_records_withdraw(task))
            fp_future_cancel(task->job, false);
        else
            apply_event(task, TASK_EVENT_START, (struct event_details){});
    }
    return task_state_is_running(task->state.current);
}

bool lifecycle_throttle_queued(struct task *task, bool becomes_oldest)
{
    /* A pool thread reads `extension` only after it has claimed the task. */
    struct task_extension *extension = nullptr;
    if (!task->extension && !(extension = calloc(1, sizeof *extension)))
        return false;
    if (dequeue_unless_running(task)) {
        free(extension);
        return true;
    }
    if (extension)
        task->extension = extension;
    throttle_prepare_withdrawn(task, becomes_oldest);
    apply_event(task, TASK_EVENT_THROTTLE, (struct event_details){});
    return true;
}

bool lifecycle_cancel(struct task *task, pb_reason reason, bool interrupts)
{
    struct lifecycle *lifecycle = get_lifecycle(task);
    bool finishes = !dequeue_unless_running(task) && !task->final_state;
    if (finishes && reason == PB_REASON(INTERRUPTED))
        reason = PB_REASON(DRAINED);
    apply_final_event(task, TASK_EVENT_CANCEL,
                      (struct event_details){.final_state = PB_STATE(CANCELLED),
                                             .reason = reason,
                                             .skips_interrupt = !interrupts});
    schedule_unblocked_tasks(lifecycle);
    return finishes;
}

void lifecycle_handle_abandoned_stdin(struct task *task)
{
    lifecycle_cancel(task, PB_REASON(REQUESTED), true);
}

static void refuse_invoke(struct task *task, const char *message)
{
    fp_error error;
    fp_error_set(&error, FP_EUNAVAILABLE, "%s", message);
    apply_final_event(task, TASK_EVENT_REFUSE, (struct event_details){.error = &error});
}

void lifecycle_suspend(struct task *task)
{
    if (dequeue_unless_running(task) || task->is_durable)
        apply_event(task, TASK_EVENT_SUSPEND, (struct event_details){});
    else
        refuse_invoke(task, "the server is stopping");
}

void lifecycle_halt(struct task *task)
{
    if (task->is_durable)
        apply_event(task, TASK_EVENT_HALT,
                    (struct event_details){.reason = PB_REASON(SERVER_STOPPED)});
    else
        refuse_invoke(task, "the server stopped while the task ran");
}

/* The journal's events */

void lifecycle_handle_commit(struct lifecycle *lifecycle, struct task *task)
{
    if (!task->is_persisted) {
        lifecycle->queued_bytes -= task_get_memory_size(task);
        task->is_persisted = true;
        store_quota_release_insert(task);
        lifecycle->queued_bytes += task_get_memory_size(task);
        task_drop_stored_input(task);
        if (!task->final_state || task->is_dirty)
            task_notify(task, TASK_NOTIFY_PERSISTED, nullptr);
    }
    if (task->is_dirty)
        return;
    if (task->state.current == TASK_FINISHED) {
        apply_event(task, TASK_EVENT_COMMIT, (struct event_details){});
        return;
    }
    start_records_handle_commit(task);
    if (task_get_live_stdin(task))
        live_stdin_handle_commit(task_get_live_stdin(task));
}

/* An idempotent task can start before it is stored, so its error must not read as a refusal. */
void lifecycle_handle_failed_insert(struct task *task, const fp_error *error)
{
    fp_error started_error;
    if (dequeue_unless_running(task) || task->start_state == START_CLAIMED || task->attempt) {
        fp_error_set(&started_error, FP_EIO, "the task started, but has no handle: %s",
                     error->message);
        error = &started_error;
    }
    apply_event(task, TASK_EVENT_REFUSE, (struct event_details){.error = error});
}

/* The pool threads' events */

static void handle_timeout(void *task)
{
    apply_event(task, TASK_EVENT_TIMEOUT, (struct event_details){.reason = PB_REASON(TIMEOUT)});
}

void lifecycle_handle_start(void *arg, struct task *task, struct attempt *attempt)
{
    struct lifecycle *lifecycle = arg;
    struct task_extension *extension = task->extension;
    if (extension)
        extension->previous_attempt = task->attempt;
    else if (task->attempt)
        attempt_release(task->attempt);
    task->attempt = attempt;
    if (task->state.current == TASK_QUEUED)
        apply_event(task, TASK_EVENT_START, (struct event_details){});
    if (task->state.current == TASK_REFUSED)
        return;
    histogram_add(&task->pool->wait_times, attempt->status.started_us - task->changed_us);
    if (extension && extension->timeout &&
        !timer_start(lifecycle->runtime, &extension->timer, extension->timeout, handle_timeout,
                     task))
        /* No timer enforces the timeout, so stop the attempt. */
        apply_event(task, TASK_EVENT_TIMEOUT, (struct event_details){.reason = PB_REASON(ERROR)});
    if (task->is_durable)
        task_notify(task, TASK_NOTIFY_OUTPUT, nullptr);
    wait_queue_wake_in_order(&task->pool->blocked_submissions);
}

/* The store keeps the start record, and the start log its slot. */
static void abandon_attempt(struct task *task)
{
    attempt_release(task->attempt);
    task->attempt = nullptr;
    if (task->extension) {
        task->attempt = task->extension->previous_attempt;
        task->extension->previous_attempt = nullptr;
    }
    apply_event(task, TASK_EVENT_ATTEMPT_ABANDON, (struct event_details){});
}

static void account_for_attempt(struct task *task)
{
    struct pool *pool = task->pool;
    const struct store_status *result = &task->attempt->status;
    int64_t duration_us = result->finished_us - result->started_us;
    pool->completed_count++;
    bool has_failed =
        result->result_state == PB_STATE(FAILED) || result->result_state == PB_STATE(TIMED_OUT);
    pool->failed_count += has_failed;
    attempt_metrics_add(&get_lifecycle(task)->attempt_metrics, task, has_failed, duration_us);
    histogram_add(&pool->run_times, duration_us);
    if (pool_get_queued_count(pool) > 0)
        completion_batch_record_run(pool->batch, result->started_us - task->changed_us,
                                    duration_us);
    if (task->has_start_record)
        start_records_count_run(pool, duration_us);
    struct task_extension *extension = task->extension;
    if (extension) {
        timer_cancel(&extension->timer);
        attempt_release(extension->previous_attempt);
        extension->previous_attempt = nullptr;
        extension->attempt_count++;
        task_drop_stored_input(task);
    }
}

static void finish_attempt(struct lifecycle *lifecycle, struct task *task)
{
    struct attempt *attempt = task->attempt;
    bool keeps_outcome =
        attempt->run.outcome.finished_before_stop && task->state.current != TASK_CANCELLING;
    attempt_finish(attempt, keeps_outcome ? PB_REASON(NONE) : task->reason,
                   task->extension ? task->extension->timeout : 0);
    const struct store_status *result = &attempt->status;
    if (task->state.current == TASK_REFUSED)
        return;
    if (task->state.current == TASK_HALTING && !keeps_outcome) {
        abandon_attempt(task);
        return;
    }
    account_for_attempt(task);
    struct event_details details = {.final_state = result->result_state,
                                    .reason = result->reason,
                                    .finished_us = result->finished_us};
    bool is_serving = lifecycle->phase == PHASE_SERVING;
    if (task->state.current == TASK_CANCELLING) {
        details.final_state = PB_STATE(CANCELLED);
        details.reason = task->reason;
    } else if (retry_policy_handle_result(task, task->is_durable || is_serving,
                                          lifecycle->index->store_id)) {
        /* A pool's shutdown ends a periodic task between runs; the server's leaves it stored. */
        if (task->extension->attempt_count > 0 || task->pool->state == FP_POOL_RUNNING ||
            !is_serving) {
            apply_event(task, TASK_EVENT_ATTEMPT_REPEAT, (struct event_details){});
            return;
        }
        details = (struct event_details){.final_state = PB_STATE(CANCELLED),
                                         .reason = PB_REASON(DRAINED)};
    }
    apply_final_event(task, TASK_EVENT_ATTEMPT_FINISH, details);
}

static void drop_rejected_task(struct task *task)
{
    if (task->drop_reason != FP_REASON_DISCARDED && task->drop_reason != FP_REASON_EVICTED) {
        drop_task(task, PB_STATE(FAILED), PB_REASON(ERROR));
        return;
    }
    task->pool->rejected_count++;
    drop_task(task, PB_STATE(CANCELLED),
              task->drop_reason == FP_REASON_EVICTED ? PB_REASON(EVICTED) : PB_REASON(DISCARDED));
}

void lifecycle_handle_release(void *arg, struct task *task)
{
    struct lifecycle *lifecycle = arg;
    struct pool *pool = task->pool;
    struct owner *owner = task_get_owner(task);
    if (task_get_running_attempt(task))
        finish_attempt(lifecycle, task);
    else if (task->state.current == TASK_QUEUED)
        drop_rejected_task(task);
    fp_future_release(task->job);
    task->job = nullptr;
    lifecycle->job_count--;
    owner->job_count--;
    if (task->is_withdrawn)
        throttle_handle_release(task);
    if (task->state.current == TASK_SCHEDULED) {
        task_notify(task, TASK_NOTIFY_OUTPUT, nullptr);
        schedule_task(task);
    } else {
        lifecycle_free_if_unreferenced(lifecycle, task);
    }
    if (owner->quotas)
        enqueue_throttled_tasks(owner);
    schedule_unblocked_tasks(lifecycle);
    wait_queue_wake_in_order(&pool->blocked_submissions);
    report_progress(lifecycle, pool);
}
