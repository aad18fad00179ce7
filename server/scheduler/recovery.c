#include "scheduler/recovery.h"

#include "protocol/arena.h"
#include "scheduler/retry_policy.h"
#include "scheduler/store_quota.h"
#include "scheduler/triggers.h"
#include "text/handle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

constexpr unsigned MAX_CRASHES = 3;

struct recovery {
    struct admission *admission;
    struct lifecycle *lifecycle;
    struct event_lock *lock;
    struct start_log *start_log;
    struct task *resumed_tasks; /* linked by `prev` and `next`, as they are on no pool's list */
    uint64_t resumed_count;
    bool needs_sorting;
    int64_t latest_submitted_us;
    uint64_t finished_count;
};

static fp_status report_out_of_memory(fp_error *error)
{
    return fp_error_set(error, FP_ENOMEM, "out of memory");
}

/* The configuration takes precedence over a stored pool with the same name. */
static fp_status recover_pool(const struct store_pool *stored, void *arg, fp_error *error)
{
    struct recovery *recovery = arg;
    struct pool_registry *pools = recovery->admission->pools;
    struct pool *pool;
    if (pool_registry_find(pools, stored->spec.name, &pool, nullptr) == FP_OK)
        return FP_OK;
    fp_status status = pool_registry_add(pools, &stored->spec, &pool, error);
    if (status == FP_OK)
        pool->is_dormant = stored->was_terminated;
    return status;
}

static fp_status rebuild_task(struct recovery *recovery, const struct store_task *record,
                              pb_task *spec, struct pool *pool, struct task **result,
                              fp_error *error)
{
    const struct store_status *status = &record->status;
    const char *owner = owner_table_intern(recovery->admission->owners, record->owner);
    const struct function *function =
        spec->command ? nullptr : registry_find(recovery->admission->registry, spec->function);
    spec->input = pb_from_bytes(record->input);
    struct task *task = *result = owner ? task_new(spec, function, owner, true) : nullptr;
    if (!task)
        return report_out_of_memory(error);
    task->entry.id = record->id;
    task->submitted_us = record->submitted_us;
    task->is_persisted = true;
    if (task->extension) {
        task->extension->attempt_count = status->attempts;
        task->extension->run_count = status->runs;
        task->extension->failure_count = status->failures;
    }
    lifecycle_assign_pool(task, pool);
    id_map_add(&recovery->lifecycle->index->tasks, &task->entry);
    return lifecycle_register(recovery->lifecycle, task) ? FP_OK : report_out_of_memory(error);
}

static bool may_have_started(const struct recovery *recovery, const struct store_task *record)
{
    if (store_has_lost_commits(recovery->admission->store))
        return true;
    return record->status.may_have_started &&
           !start_log_proves_not_started(recovery->start_log, record->id);
}

static pb_state fail_after_crashes(const struct recovery *recovery, struct task *task)
{
    char handle[HANDLE_TEXT_SIZE];
    log_error("a task failed, since the server crashed repeatedly while it ran",
              LOG_TEXT("handle",
                       handle_format(recovery->lifecycle->index->store_id, task->entry.id, handle)),
              LOG_TEXT("function", task->function->name), LOG_NUMBER("crashes", MAX_CRASHES));
    task_set_final_message(task, "the server crashed %u times while function '%s' ran this task",
                           MAX_CRASHES, task->function->name);
    return PB_STATE(FAILED);
}

/* Returns the task's final state, or STATE_UNSPECIFIED if it resumes. */
static pb_state decide_final_state(struct recovery *recovery, struct task *task,
                                   const pb_task *spec, struct store_task *record, bool was_running)
{
    if (record->status.state == PB_STATE(CANCELLING)) {
        if (task->extension)
            task->extension->attempt_count++;
        return PB_STATE(CANCELLED);
    }
    bool has_pool = strcmp(task->pool->name, record->pool) == 0;
    if (!has_pool || (!spec->command && !task->function)) {
        task_set_final_message(task, "the server restarted without its %s '%s'",
                               has_pool ? "function" : "pool",
                               has_pool ? spec->function : record->pool);
        return was_running ? PB_STATE(LOST) : PB_STATE(FAILED);
    }
    if (!task_needs_start_record(task)) {
        unsigned crash_count = start_log_get_crash_count(recovery->start_log, record->id);
        return crash_count < MAX_CRASHES ? PB_STATE(UNSPECIFIED)
                                         : fail_after_crashes(recovery, task);
    }
    return was_running ? retry_policy_handle_crash(task, &record->status) : PB_STATE(UNSPECIFIED);
}

/* Releases the lock while it reads the store. */
static fp_status read_dependency(struct recovery *recovery, struct task *task,
                                 struct store_lookup lookup, fp_error *error)
{
    struct store_task *stored;
    event_lock_release(recovery->lock);
    fp_status status = store_get_task(recovery->admission->store, lookup.task_id, &stored, error);
    event_lock_acquire(recovery->lock);
    if (status == FP_ENOMEM)
        return status;
    if (status == FP_OK && pb_state_is_final(stored->status.state)) {
        dependencies_set_result(task, lookup.index, stored->status.state,
                                stored->status.finished_us);
    } else {
        /* An expired dependency succeeded, or this task would have been cancelled in the same
         * commit. The result of a damaged one is unknown. */
        dependencies_set_result(task, lookup.index,
                                status == FP_EEXPIRED ? PB_STATE(SUCCEEDED) : PB_STATE(LOST), 0);
    }
    if (status == FP_OK)
        free(stored);
    return FP_OK;
}

static fp_status restore_dependencies(struct recovery *recovery, struct task *task,
                                      const pb_options *options, fp_error *error)
{
    struct lifecycle *lifecycle = recovery->lifecycle;
    struct buffer buffer = {};
    fp_status status = dependencies_parse(task, options, lifecycle->index, error);
    if (status == FP_OK &&
        !dependencies_observe(task, lifecycle->index, nullptr, &lifecycle->unblocked, &buffer))
        status = report_out_of_memory(error);
    const struct store_lookup *lookups = (const void *)buffer.data;
    for (size_t i = 0; status == FP_OK && i < buffer.len / sizeof *lookups; i++)
        status = read_dependency(recovery, task, lookups[i], error);
    buffer_fini(&buffer);
    return status;
}

/* Here `changed_us` is when the task entered its queue, or will. */
static int compare_queue_order(const struct task *left, const struct task *right)
{
    if (left->priority != right->priority)
        return left->priority > right->priority ? -1 : 1;
    return (left->changed_us > right->changed_us) - (left->changed_us < right->changed_us);
}

static fp_status prepare_to_resume(struct recovery *recovery, struct task *task,
                                   const pb_task *spec, const struct store_status *status,
                                   fp_error *error)
{
    fp_status result = FP_OK;
    if (task->extension) {
        triggers_restore(task, status->due_us);
        result = restore_dependencies(recovery, task, spec->options, error);
    }
    if (result == FP_OK && task_get_live_stdin(task) && status->stdin_ended)
        result = live_stdin_write(task_get_live_stdin(task), 0, (fp_bytes){}, true, error);
    /* The running maximum keeps the order of ids even if the wall clock was set back. */
    recovery->latest_submitted_us = MAX(recovery->latest_submitted_us, task->submitted_us);
    task->changed_us = MAX(MAX(recovery->latest_submitted_us, status->due_us),
                           dependencies_get_finish_time_us(task));
    recovery->needs_sorting |=
        recovery->resumed_tasks && compare_queue_order(recovery->resumed_tasks->prev, task) > 0;
    DL_APPEND(recovery->resumed_tasks, task);
    recovery->resumed_count++;
    return result;
}

static fp_status recover_unpacked_task(struct recovery *recovery, struct store_task record,
                                       pb_task *spec, fp_error *error)
{
    struct pool_registry *pools = recovery->admission->pools;
    struct pool *pool;
    if (pool_registry_find(pools, record.pool, &pool, nullptr) != FP_OK)
        pool = pools->default_pool; /* only to record its failure */
    struct task *task;
    fp_status status = rebuild_task(recovery, &record, spec, pool, &task, error);
    if (status != FP_OK)
        return status;
    bool was_running = task_needs_start_record(task) && may_have_started(recovery, &record);
    if ((record.status.result_state || was_running) &&
        !(task->attempt = attempt_restore(&record.status)))
        return report_out_of_memory(error);
    if (task->attempt)
        store_quota_restore_output(task);
    if (was_running)
        task->attempt->start_slot = start_log_retain_start(recovery->start_log, record.id);

    pb_state final_state = decide_final_state(recovery, task, spec, &record, was_running);
    if (final_state) {
        recovery->finished_count++;
        lifecycle_drop(task, final_state,
                       final_state == PB_STATE(CANCELLED) ? record.status.reason
                       : final_state == PB_STATE(LOST)    ? PB_REASON(SERVER_STOPPED)
                                                          : PB_REASON(ERROR));
        return FP_OK;
    }
    if (was_running || record.status.may_have_started)
        journal_update_task(recovery->lifecycle->journal, task);
    return prepare_to_resume(recovery, task, spec, &record.status, error);
}

static fp_status recover_task(const struct store_task *record, void *arg, fp_error *error)
{
    struct recovery *recovery = arg;
    struct arena arena;
    pb_task *spec = (pb_task *)arena_unpack(&arena, &pb(task__descriptor), record->spec);
    event_lock_acquire(recovery->lock);
    fp_status status =
        spec ? recover_unpacked_task(recovery, *record, spec, error)
             : fp_error_set(error, FP_EIO, "cannot decode task %" PRIu64 " in the store",
                            record->id);
    event_lock_release(recovery->lock);
    arena_fini(&arena);
    return status;
}

/* The first tasks go straight to idle threads, so they must be offered in queue order. */
static void resume_tasks(struct recovery *recovery)
{
    if (recovery->needs_sorting)
        DL_SORT(recovery->resumed_tasks, compare_queue_order); /* stable, so ties go by id */
    start_log_activate(recovery->start_log);
    event_lock_acquire(recovery->lock);
    for (struct task *task = recovery->resumed_tasks, *next; task; task = next) {
        next = task->next;
        lifecycle_schedule(task);
    }
    journal_start(recovery->lifecycle->journal);
    event_lock_release(recovery->lock);
    if (recovery->resumed_count || recovery->finished_count)
        log_info("recovered tasks", LOG_NUMBER("resumed", recovery->resumed_count),
                 LOG_NUMBER("ended", recovery->finished_count));
}

fp_status recovery_run(struct admission *admission, struct start_log *start_log, fp_error *error)
{
    struct recovery recovery = {.admission = admission,
                                .lifecycle = admission->lifecycle,
                                .lock = &admission->lifecycle->runtime->lock,
                                .start_log = start_log};
    fp_status status = store_recover_pools(admission->store, recover_pool, &recovery, error);
    if (status == FP_OK)
        status = store_recover_tasks(admission->store, recover_task, &recovery, error);
    if (status == FP_OK)
        resume_tasks(&recovery);

    return status;
}
