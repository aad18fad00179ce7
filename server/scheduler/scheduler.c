/* Owns the scheduler's components, connects their callbacks, and forwards the public interface. */
#include "scheduler/scheduler.h"

#include "base/container_of.h"
#include "scheduler/quota_control.h"
#include "scheduler/recovery.h"
#include "scheduler/shutdown.h"
#include "scheduler/start_records.h"
#include "scheduler/store_quota.h"
#include "scheduler/task_record.h"
#include "scheduler/task_runner.h"

#include <sodium.h>
#include <stdlib.h>

constexpr unsigned MAX_CALLER_RUNS_THREADS = 1024;
constexpr fp_nanos STDIN_DISCONNECT_TIMEOUT = 300 * FP_SECOND;

struct scheduler {
    struct task_runner runner; /* read by pool threads, so apart from what the lock guards */
    struct owner_table owners;
    struct pool_registry pools;
    struct shutdown shutdown;
    struct completion_batch batch;
    struct admission admission;
    struct task_index index;
    struct lifecycle lifecycle;
};

/* The journal's callbacks */

static void write_start_records(void *arg)
{
    struct scheduler *scheduler = arg;
    FOR_EACH_POOL(&scheduler->pools, pool)
    start_records_write_ahead(scheduler->lifecycle.journal, pool);
}

static void handle_task_commit(void *arg, struct task *task)
{
    lifecycle_handle_commit(&((struct scheduler *)arg)->lifecycle, task);
}

static void handle_task_release(void *arg, struct task *task)
{
    lifecycle_free_if_unreferenced(&((struct scheduler *)arg)->lifecycle, task);
}

static void handle_commit_end(void *arg, bool has_succeeded)
{
    struct scheduler *scheduler = arg;
    store_quota_settle(&scheduler->owners, scheduler->admission.store);
    if (has_succeeded) {
        FOR_EACH_POOL(&scheduler->pools, pool)
        start_records_allow_starts(pool);
    }
    shutdown_handle_progress(&scheduler->shutdown, nullptr);
}

/* Lifetime */

fp_status scheduler_check_config(const struct config *config, fp_error *error)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        struct pool_settings settings;
        fp_error cause;
        if (pool_settings_resolve(nullptr, &config->pools[i].spec, &settings, &cause) != FP_OK)
            return fp_error_set(error, FP_EINVAL, "%s: %s", config->pools[i].origin, cause.message);
    }
    return FP_OK;
}

static void connect_components(struct scheduler *scheduler,
                               const struct scheduler_resources *resources, struct journal *journal)
{
    const struct config *config = resources->config;
    scheduler->batch.runtime = resources->runtime;
    scheduler->index = (struct task_index){.store_id = store_get_id(resources->store),
                                           .next_id = store_get_first_task_id(resources->store)};
    scheduler->runner = (struct task_runner){.runtime = resources->runtime,
                                             .batch = &scheduler->batch,
                                             .registry = resources->registry,
                                             .store = resources->store,
                                             .start_log = resources->start_log,
                                             .journal = journal,
                                             .on_started = lifecycle_handle_start,
                                             .on_released = lifecycle_handle_release,
                                             .arg = &scheduler->lifecycle};
    task_runner_set_output_limits(&scheduler->runner, resources->spool, config->max_output,
                                  config->max_payload);
    scheduler->lifecycle = (struct lifecycle){
        .runtime = resources->runtime,
        .journal = journal,
        .index = &scheduler->index,
        .live_stdin = {.runtime = resources->runtime,
                       .journal = journal,
                       .on_abandoned = lifecycle_handle_abandoned_stdin,
                       .disconnect_timeout = STDIN_DISCONNECT_TIMEOUT,
                       .max_buffered_bytes = config->max_queued_bytes},
        .on_progress = shutdown_handle_progress,
        .on_resolved = shutdown_handle_result,
        .arg = &scheduler->shutdown,
    };
    scheduler->pools = (struct pool_registry){
        .runner = &scheduler->runner, .batch = &scheduler->batch, .journal = journal};
    scheduler->shutdown =
        (struct shutdown){.lifecycle = &scheduler->lifecycle, .pools = &scheduler->pools};
    scheduler->admission = (struct admission){.config = config,
                                              .registry = resources->registry,
                                              .store = resources->store,
                                              .pools = &scheduler->pools,
                                              .owners = &scheduler->owners,
                                              .lifecycle = &scheduler->lifecycle};
    randombytes_buf(&scheduler->admission.keys.hash_seed, sizeof(uint64_t));
}

static fp_status create_pools(struct scheduler *scheduler, const struct config *config,
                              fp_error *error)
{
    fp_pool_config caller_runs = fp_preset_cached();
    caller_runs.name = "caller";
    caller_runs.max = MAX_CALLER_RUNS_THREADS;
    caller_runs.hooks =
        (fp_pool_hooks){.idle = completion_batch_flush, .context = &scheduler->batch};
    fp_status status = fp_pool_create(&caller_runs, &scheduler->lifecycle.caller_runs_pool, error);
    for (size_t i = 0; i < config->pool_count && status == FP_OK; i++) {
        struct pool *pool;
        status = pool_registry_add(&scheduler->pools, &config->pools[i].spec, &pool, error);
        if (status == FP_OK)
            pool->is_configured = true;
    }
    return status;
}

fp_status scheduler_new(const struct scheduler_resources *resources, struct scheduler **result,
                        fp_error *error)
{
    struct scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    struct journal_callbacks callbacks = {.before_collect = write_start_records,
                                          .complete_status = live_stdin_complete_status,
                                          .on_committed = handle_task_commit,
                                          .on_insert_failed = lifecycle_handle_failed_insert,
                                          .on_task_released = handle_task_release,
                                          .after_commit = handle_commit_end,
                                          .arg = scheduler};
    struct journal *journal = nullptr;
    fp_status status = journal_new(resources->runtime, resources->store, resources->start_log,
                                   callbacks, &journal, error);
    connect_components(scheduler, resources, journal);
    if (status == FP_OK)
        status = create_pools(scheduler, resources->config, error);
    if (status == FP_OK)
        *result = scheduler;
    else
        scheduler_free(scheduler);
    return status;
}

fp_status scheduler_recover(struct scheduler *scheduler, fp_error *error)
{
    return recovery_run(&scheduler->admission, scheduler->runner.start_log, error);
}

static void clear_dependencies(struct id_entry *entry, void *)
{
    dependencies_clear(CONTAINER_OF(entry, struct task, entry));
}

static void discard_task(struct id_entry *entry, void *lifecycle)
{
    struct task *task = CONTAINER_OF(entry, struct task, entry);
    task_move_to_list(task, TASK_LIST_NONE);
    lifecycle_discard(lifecycle, task);
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    struct runtime *runtime = scheduler->runner.runtime;
    journal_free(scheduler->lifecycle.journal);
    event_lock_acquire(&runtime->lock);
    scheduler->shutdown.has_terminated = true;
    id_map_for_each(&scheduler->index.tasks, clear_dependencies, nullptr);
    id_map_for_each(&scheduler->index.tasks, discard_task, &scheduler->lifecycle);
    id_map_fini(&scheduler->index.tasks);
    id_map_fini(&scheduler->admission.keys.holders);
    shutdown_fini(&scheduler->shutdown);
    completion_batch_fini(&scheduler->batch);
    FOR_EACH_POOL(&scheduler->pools, pool)
    timer_cancel(&pool->start_rate.revocation_timer);
    event_lock_release(&runtime->lock);

    fp_pool_close(runtime->io_pool, FP_FOREVER); /* its jobs refer to pools and attempts */
    fp_pool_destroy(scheduler->lifecycle.caller_runs_pool);
    pool_registry_fini(&scheduler->pools);
    attempt_metrics_fini(&scheduler->lifecycle.attempt_metrics);
    owner_table_fini(&scheduler->owners);
    free(scheduler);
}

struct submitter *scheduler_add_client(struct scheduler *scheduler, struct principal *principal,
                                       struct io_queue *queue)
{
    principal->name = owner_table_intern(&scheduler->owners, principal->name);
    if (!principal->name)
        return nullptr;
    return submitter_new(&scheduler->admission, *principal,
                         (struct store_reader){scheduler->admission.store, queue});
}

/* Quotas */

bool scheduler_set_quotas(struct scheduler *scheduler, const char *owner,
                          const struct quotas *quotas)
{
    return quota_control_set_quotas(&scheduler->admission, owner, quotas);
}

bool scheduler_cancel_owner(struct scheduler *scheduler, const char *owner,
                            uint64_t *cancelled_count)
{
    return quota_control_cancel_owner(&scheduler->admission, owner, cancelled_count);
}

bool scheduler_may_run_function(const struct scheduler *scheduler, const char *name,
                                const char *function)
{
    const struct owner *owner = owner_table_find(&scheduler->owners, name);
    return !owner || !owner->quotas || quotas_allow_name(owner->quotas->functions, function);
}

struct owner_usage scheduler_get_usage(const struct scheduler *scheduler, const char *owner)
{
    return quota_control_get_usage(&scheduler->admission, owner);
}

bool scheduler_snapshot_usage(const struct scheduler *scheduler, struct usage_snapshot *snapshot)
{
    return quota_control_snapshot_usage(&scheduler->admission, snapshot);
}

/* Tasks */

fp_status scheduler_parse_handle(const struct scheduler *scheduler, const char *handle,
                                 uint64_t *task_id, fp_error *error)
{
    return task_index_parse_handle(&scheduler->index, handle, task_id, error);
}

struct task *scheduler_find_task(struct scheduler *scheduler, const struct principal *principal,
                                 uint64_t task_id)
{
    return task_index_find(&scheduler->index, principal, task_id);
}

bool scheduler_is_inserting_task(struct scheduler *scheduler, uint64_t task_id)
{
    return id_map_find(&scheduler->index.tasks, task_id) &&
           !task_index_find(&scheduler->index, nullptr, task_id);
}

fp_status scheduler_check_record(const struct scheduler *scheduler,
                                 const struct principal *principal, const struct store_task *record,
                                 fp_error *error)
{
    return task_index_check_record(&scheduler->index, principal, record, error);
}

void scheduler_get_record(const struct task *task, struct store_task *record)
{
    task_record_get_visible(task, record);
    if (!task->is_persisted)
        record->id = 0;
}

double scheduler_get_progress(const struct task *task)
{
    const struct attempt *attempt = task_get_running_attempt(task);
    return attempt ? attempt->run.progress : 0;
}

void scheduler_cancel_task(struct task *task, bool interrupts)
{
    lifecycle_cancel(task, PB_REASON(REQUESTED), interrupts);
}

bool scheduler_forget_task(struct scheduler *scheduler, uint64_t task_id)
{
    shutdown_record_fetch(&scheduler->shutdown, task_id);
    return journal_forget_task(scheduler->lifecycle.journal, task_id);
}

void scheduler_record_fetch(struct scheduler *scheduler, uint64_t task_id)
{
    journal_record_fetch(scheduler->lifecycle.journal, task_id);
    shutdown_record_fetch(&scheduler->shutdown, task_id);
}

void scheduler_wait_for_commit(struct scheduler *scheduler, struct waiter *waiter)
{
    journal_wait_for_commit(scheduler->lifecycle.journal, waiter);
}

bool scheduler_attach_stdin(struct task *task, struct submitter *submitter)
{
    if (task->final_state || !task_get_live_stdin(task))
        return false;
    live_stdin_attach_client(task_get_live_stdin(task),
                             submitter_get_disconnect_waiters(submitter));
    return true;
}

fp_status scheduler_write_stdin(struct task *task, uint64_t offset, fp_bytes data, bool is_last,
                                fp_error *error)
{
    return live_stdin_write(task_get_live_stdin(task), offset, data, is_last, error);
}

fp_status scheduler_check_stdin(const struct task *task, uint64_t offset)
{
    return live_stdin_check_progress(task_get_live_stdin(task), offset);
}

bool scheduler_close_stdout(struct task *task)
{
    struct attempt *attempt = task_get_running_attempt(task);
    if (attempt)
        output_request_close(&attempt->output);
    return attempt != nullptr;
}

/* Pools */

fp_status scheduler_create_pool(struct scheduler *scheduler, const pb_pool_spec *spec,
                                fp_error *error)
{
    struct pool *pool;
    fp_status status = scheduler_check_open(scheduler, error);
    return status == FP_OK ? pool_registry_create(&scheduler->pools, spec, &pool, error) : status;
}

fp_status scheduler_update_pool(struct scheduler *scheduler, const pb_pool_spec *spec,
                                fp_error *error)
{
    struct pool *pool;
    fp_status status = pool_registry_find(&scheduler->pools, spec->name, &pool, error);
    if (status == FP_OK)
        status = pool_update(pool, spec, error);
    if (status != FP_OK)
        return status;
    pool->is_dormant = false;
    wait_queue_wake_in_order(&pool->blocked_submissions);
    if (journal_update_pool(scheduler->lifecycle.journal, pool, false))
        return FP_OK;
    return fp_error_set(error, FP_ENOMEM,
                        "the server is out of memory, so the change is not stored");
}

/* An empty `name` selects the whole server, as nullptr. */
static fp_status select_pool(struct scheduler *scheduler, const char *name, struct pool **pool,
                             fp_error *error)
{
    *pool = nullptr;
    return *name ? pool_registry_find(&scheduler->pools, name, pool, error) : FP_OK;
}

fp_status scheduler_check_pool(struct scheduler *scheduler, const char *name, fp_error *error)
{
    struct pool *pool;
    return select_pool(scheduler, name, &pool, error);
}

fp_status scheduler_snapshot_pools(struct scheduler *scheduler, const char *name,
                                   const struct principal *principal,
                                   struct pool_snapshot **snapshots, size_t *count, fp_error *error)
{
    struct pool *selected;
    fp_status status = select_pool(scheduler, name, &selected, error);
    if (status != FP_OK)
        return status;
    *count = selected ? 1 : HASH_COUNT(scheduler->pools.pools);
    assert(*count > 0);
    if (!(*snapshots = malloc(*count * sizeof **snapshots)))
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    struct pool *pool = selected ? selected : scheduler->pools.pools;
    for (size_t i = 0; i < *count; i++, pool = pool->hh.next)
        pool_snapshot_take(pool, principal, &(*snapshots)[i]);
    return FP_OK;
}

/* Shutdown */

fp_status scheduler_shut_down(struct scheduler *scheduler, const char *name, fp_error *error)
{
    struct pool *pool;
    fp_status status = select_pool(scheduler, name, &pool, error);
    if (status == FP_OK)
        shutdown_gracefully(&scheduler->shutdown, pool);
    return status;
}

fp_status scheduler_shut_down_now(struct scheduler *scheduler, const char *name,
                                  struct buffer *drained_ids, fp_error *error)
{
    struct pool *pool;
    fp_status status = select_pool(scheduler, name, &pool, error);
    if (status == FP_OK && !shutdown_now(&scheduler->shutdown, pool, drained_ids))
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    return status;
}

fp_status scheduler_wait_for_termination(struct scheduler *scheduler, const char *name,
                                         struct waiter *waiter, fp_error *error)
{
    struct pool *pool;
    fp_status status = select_pool(scheduler, name, &pool, error);
    if (status != FP_OK)
        return status;
    if (pool ? pool->state == FP_POOL_TERMINATED : scheduler->shutdown.has_terminated)
        waiter->wake(waiter, nullptr);
    else
        wait_queue_append(
            pool ? &pool->termination_waiters : &scheduler->shutdown.termination_waiters, waiter);
    return FP_OK;
}

void scheduler_suspend(struct scheduler *scheduler)
{
    shutdown_suspend(&scheduler->shutdown);
}

void scheduler_halt(struct scheduler *scheduler)
{
    shutdown_halt(&scheduler->shutdown);
}

fp_status scheduler_check_open(const struct scheduler *scheduler, fp_error *error)
{
    return admission_check_open(&scheduler->admission, nullptr, error);
}

struct scheduler_status scheduler_get_status(const struct scheduler *scheduler)
{
    return (struct scheduler_status){
        .job_count = scheduler->lifecycle.job_count,
        .default_width = pool_get_width(scheduler->pools.default_pool),
        .is_idle = shutdown_is_idle(&scheduler->shutdown),
        .has_terminated = scheduler->shutdown.has_terminated,
        .has_unfetched_results = scheduler->shutdown.unfetched_results.count > 0,
    };
}
