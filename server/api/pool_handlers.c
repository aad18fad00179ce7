#include "api/pool_handlers.h"

#include "api/task_info.h"
#include "base/container_of.h"

#include <assert.h>
#include <stdlib.h>

struct pool_call {
    struct call call;
    struct waiter waiter;
    char name[2 * NAME_SIZE]; /* long enough for a truncated name to stay invalid */
    struct buffer drained_ids;
};

static void clean_up_pool_call(struct call *base)
{
    struct pool_call *call = (struct pool_call *)base;
    wait_queue_remove(&call->waiter);
    buffer_fini(&call->drained_ids);
}

static struct pool_call *retain_pool_call(struct call *call, const char *name)
{
    static const struct call_operations operations = {.clean_up = clean_up_pool_call};
    struct pool_call *retained = call_retain(call, sizeof *retained, &operations);
    if (retained)
        snprintf(retained->name, sizeof retained->name, "%s", name);
    return retained;
}

static struct scheduler *get_scheduler(const struct pool_call *call)
{
    return call->call.session->service->scheduler;
}

/* Stats */

struct running_task {
    struct task_info info;
    struct task_details details;
};

struct stats_report {
    struct pool_snapshot *snapshots;
    size_t pool_count;
    pb_pool_stats **pools;
    struct running_task *running_tasks;
    pb_task_info **running_messages;
    size_t running_count;
};

static bool describe_running_tasks(struct stats_report *report, const struct service *service)
{
    size_t total = 0;
    report->running_count = 0;
    for (size_t i = 0; i < report->pool_count; i++)
        total += report->snapshots[i].running_count;
    report->pools = calloc(report->pool_count + 1, sizeof *report->pools);
    report->running_tasks = malloc((total + 1) * sizeof *report->running_tasks);
    report->running_messages = calloc(total + 1, sizeof *report->running_messages);
    if (!report->pools || !report->running_tasks || !report->running_messages)
        return false;
    for (size_t i = 0; i < report->pool_count; i++) {
        struct pool_snapshot *snapshot = &report->snapshots[i];
        report->pools[i] = &snapshot->stats;
        snapshot->stats.running = &report->running_messages[report->running_count];
        snapshot->stats.n_running = snapshot->running_count;
        for (size_t j = 0; j < snapshot->running_count; j++) {
            struct running_task *running = &report->running_tasks[report->running_count];
            struct store_task record;
            scheduler_get_record(snapshot->running_tasks[j], &record);
            task_info_init(&running->info, service, snapshot->running_tasks[j], &record);
            task_info_add_details(&running->info, &record, &running->details);
            report->running_messages[report->running_count++] = &running->info.message;
        }
    }
    assert(report->running_count == total);
    return true;
}

static void reply_with_stats(struct call *call, const char *name, bool is_single_pool)
{
    const struct session *session = call->session;
    struct stats_report report = {};
    fp_error error;
    if (scheduler_snapshot_pools(session->service->scheduler, name, &session->principal,
                                 &report.snapshots, &report.pool_count, &error) != FP_OK) {
        call_fail(call, &error);
    } else if (!describe_running_tasks(&report, session->service)) {
        call_fail_out_of_memory(call);
    } else if (is_single_pool) {
        assert(report.pool_count == 1);
        CALL_REPLY_WITH(call, POOL, pool, report.pools[0]);
    } else {
        pb_stats_report message = PB(STATS_REPORT__INIT);
        message.pools = report.pools;
        message.n_pools = report.pool_count;
        CALL_REPLY_WITH(call, STATS, stats, &message);
    }
    for (size_t i = 0; i < report.running_count; i++)
        arena_fini(&report.running_tasks[i].details.arena);
    free(report.running_messages);
    free(report.running_tasks);
    free(report.pools);
    free(report.snapshots);
}

void handle_stats(struct call *call, const pb_call *request)
{
    reply_with_stats(call, request->stats->pool, false);
}

/* CreatePool and UpdatePool */

static void finish_pool_change(struct waiter *waiter, const fp_error *error)
{
    struct pool_call *call = CONTAINER_OF(waiter, struct pool_call, waiter);
    if (error)
        call_fail_uncommitted(&call->call, error);
    else
        reply_with_stats(&call->call, call->name, true);
}

static void log_pool_change(const struct pool_call *call, const char *event)
{
    struct pool_snapshot *snapshot;
    size_t count;
    if (scheduler_snapshot_pools(get_scheduler(call), call->name, nullptr, &snapshot, &count,
                                 nullptr) != FP_OK)
        return;
    const pb_pool_spec *spec = &snapshot->settings;
    log_info(event, LOG_TEXT("by", call->call.session->principal.name),
             LOG_TEXT("pool", call->name), LOG_NUMBER("core", spec->core),
             LOG_NUMBER("max", spec->max), LOG_NUMBER("queue", spec->queue),
             LOG_TEXT("reject", spec->reject));
    free(snapshot);
}

static void change_pool(struct call *call, const pb_pool_spec *spec,
                        typeof(scheduler_create_pool) *apply_change, const char *event)
{
    struct pool_call *retained = retain_pool_call(call, *spec->name ? spec->name : "default");
    fp_error error;
    if (!retained)
        return;
    if (apply_change(get_scheduler(retained), spec, &error) != FP_OK) {
        call_fail(&retained->call, &error);
        return;
    }
    log_pool_change(retained, event);
    retained->waiter.wake = finish_pool_change;
    scheduler_wait_for_commit(get_scheduler(retained), &retained->waiter);
}

void handle_create_pool(struct call *call, const pb_call *request)
{
    change_pool(call, request->create_pool, scheduler_create_pool, "pool created");
}

void handle_update_pool(struct call *call, const pb_call *request)
{
    change_pool(call, request->update_pool, scheduler_update_pool, "pool changed");
}

/* Shutdown and ShutdownNow */

static void announce_shutdown(const struct pool_call *call, const char *event)
{
    const struct session *session = call->call.session;
    log_info(event, LOG_TEXT("by", session->principal.name),
             LOG_TEXT("pool", *call->name ? call->name : "(all)"));
    if (!*call->name)
        service_send_shutdown_notice(session->service, false);
}

static void shut_down(struct pool_call *call)
{
    fp_error error;
    if (scheduler_shut_down(get_scheduler(call), call->name, &error) != FP_OK) {
        call_fail(&call->call, &error);
        return;
    }
    announce_shutdown(call, "shutdown");
    call_succeed(&call->call);
}

static void reply_with_drained(struct waiter *waiter, const fp_error *error)
{
    struct pool_call *call = CONTAINER_OF(waiter, struct pool_call, waiter);
    if (error) {
        call_fail_uncommitted(&call->call, error);
        return;
    }
    pb_drained_tasks drained = PB(DRAINED_TASKS__INIT);
    drained.store_id = (char *)store_get_id(call->call.session->service->store);
    drained.numbers = (void *)call->drained_ids.data;
    drained.n_numbers = call->drained_ids.len / sizeof *drained.numbers;
    CALL_REPLY_WITH(&call->call, DRAINED, drained, &drained);
}

static void shut_down_now(struct pool_call *call)
{
    fp_error error;
    if (scheduler_shut_down_now(get_scheduler(call), call->name, &call->drained_ids, &error) !=
        FP_OK) {
        call_fail(&call->call, &error);
        return;
    }
    announce_shutdown(call, "shutdown now");
    call->waiter.wake = reply_with_drained;
    scheduler_wait_for_commit(get_scheduler(call), &call->waiter);
}

struct barrier_job {
    struct io_job job;
    struct pool_call *call;
    void (*proceed)(struct pool_call *call);
};

static void run_barrier(struct io_job *, fp_nanos)
{
}

static void complete_barrier(struct io_job *base)
{
    struct barrier_job *job = (struct barrier_job *)base;
    job->proceed(job->call);
}

/* A shutdown must not overtake the client's earlier submissions whose keys are being read. */
static void proceed_after_submissions(struct call *call, const char *name,
                                      void (*proceed)(struct pool_call *call))
{
    static const struct io_job_operations operations = {.run = run_barrier,
                                                        .complete = complete_barrier};
    struct session *session = call->session;
    struct pool_call *retained = retain_pool_call(call, name);
    struct barrier_job *job;
    if (!retained)
        return;
    if (!submitter_is_reading(session->submitter) || !(job = malloc(sizeof *job))) {
        proceed(retained);
        return;
    }
    *job = (struct barrier_job){.call = retained, .proceed = proceed};
    io_queue_submit(session->io_queue, &job->job, &operations, &retained->call.io_job);
}

void handle_shutdown(struct call *call, const pb_call *request)
{
    proceed_after_submissions(call, request->shutdown->pool, shut_down);
}

void handle_shutdown_now(struct call *call, const pb_call *request)
{
    proceed_after_submissions(call, request->shutdown_now->pool, shut_down_now);
}

/* AwaitTermination */

static void reply_when_terminated(struct waiter *waiter, const fp_error *)
{
    call_succeed(&CONTAINER_OF(waiter, struct pool_call, waiter)->call);
}

void handle_await_termination(struct call *call, const pb_call *request)
{
    struct pool_call *retained = retain_pool_call(call, request->await_termination->pool);
    fp_error error;
    if (!retained)
        return;
    retained->waiter.wake = reply_when_terminated;
    if (scheduler_wait_for_termination(get_scheduler(retained), retained->name, &retained->waiter,
                                       &error) != FP_OK)
        call_fail(&retained->call, &error);
}
