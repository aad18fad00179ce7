#include "api/await_handlers.h"

#include "api/task_call.h"
#include "api/task_info.h"
#include "base/container_of.h"
#include "protocol/envelope.h"

#include <stdlib.h>

constexpr size_t MAX_HANDLES = 100'000;

static void reply_with_one_task(struct call *call, const struct store_task *record,
                                bool includes_output)
{
    struct task_info info;
    task_info_init(&info, call->session->service, nullptr, record);
    if (includes_output)
        task_info_deliver_output(&info, call->session, record);
    pb_task_list list = PB(TASK_LIST__INIT);
    list.n_tasks = 1;
    list.tasks = (pb_task_info *[]){&info.message};
    CALL_REPLY_WITH(call, TASKS, tasks, &list);
}

/* One handle */

struct await_one {
    struct task_call base;
    bool includes_output;
};

static void handle_single_notification(struct task_observer *observer, struct task *task,
                                       enum task_notification notification, const fp_error *)
{
    if (notification != TASK_NOTIFY_RESOLVED)
        return;
    struct await_one *await = CONTAINER_OF(observer, struct await_one, base.observer);
    struct store_task record;
    scheduler_get_record(task, &record);
    reply_with_one_task(&await->base.call, &record, await->includes_output);
}

static void await_found_task(struct task_call *call, struct task *task,
                             const struct store_task *record)
{
    call->observer.notify = handle_single_notification;
    if (task)
        task_observer_add(&call->observer, task);
    else
        reply_with_one_task(&call->call, record, ((struct await_one *)call)->includes_output);
}

/* Several handles. Each result is copied as it arrives, since the task may be forgotten or expire
 * before the last one does. */

struct await_entry {
    struct task_observer observer;
    struct await_many *await;
    uint64_t delivered_id; /* if `packed` has the task's whole result */
    uint32_t packed_offset, packed_length;
};

struct await_many {
    struct call call;
    bool awaits_any, includes_output;
    size_t count, pending_count;
    struct store_task *first_finished; /* for `awaits_any` */
    struct buffer packed;              /* otherwise: TaskInfos, in order of arrival */
    size_t output_budget;
    struct await_entry entries[];
};

static void clean_up_await(struct call *call)
{
    struct await_many *await = (struct await_many *)call;
    for (size_t i = 0; i < await->count; i++)
        task_observer_remove(&await->entries[i].observer);
    free(await->first_finished);
    buffer_fini(&await->packed);
}

static void reply_with_all_tasks(struct await_many *await)
{
    struct buffer ordered = {};
    bool has_memory = true;
    for (size_t i = 0; i < await->count && has_memory; i++)
        has_memory = buffer_append(&ordered, await->packed.data + await->entries[i].packed_offset,
                                   await->entries[i].packed_length);
    for (size_t i = 0; i < await->count && has_memory; i++) {
        if (await->entries[i].delivered_id)
            session_record_result(await->call.session, await->entries[i].delivered_id);
    }
    if (has_memory)
        reply_with_packed_tasks(&await->call, &ordered, 0);
    else
        call_fail_out_of_memory(&await->call);
    buffer_fini(&ordered);
}

static void collect_every_result(struct await_many *await, struct await_entry *entry,
                                 const struct store_task *record)
{
    struct task_info info;
    task_info_init(&info, await->call.session->service, nullptr, record);
    if (await->includes_output &&
        task_info_add_output(&info, await->call.session, record, &await->output_budget))
        entry->delivered_id = record->id;
    entry->packed_offset = (uint32_t)await->packed.len;
    if (!envelope_append(&await->packed, &info.message.base)) {
        call_fail_out_of_memory(&await->call);
        return;
    }
    entry->packed_length = (uint32_t)(await->packed.len - entry->packed_offset);
    if (call_charge_memory(&await->call, entry->packed_length) && --await->pending_count == 0)
        reply_with_all_tasks(await);
}

/* The reply waits for the store reads, which may find an invalid handle or a task that finished
 * earlier. */
static void collect_earliest_result(struct await_many *await, const struct store_task *record)
{
    const struct store_task *first = await->first_finished;
    bool is_first = !first || record->status.finished_us < first->status.finished_us;
    if (!await->call.io_job) {
        reply_with_one_task(&await->call, is_first ? record : first, await->includes_output);
    } else if (is_first) {
        struct store_task without_spec = *record;
        without_spec.spec = (fp_bytes){};
        free(await->first_finished);
        if (!(await->first_finished = store_copy_task(&without_spec)))
            call_fail_out_of_memory(&await->call);
    }
}

static void collect_result(struct await_entry *entry, const struct store_task *record)
{
    if (entry->await->awaits_any)
        collect_earliest_result(entry->await, record);
    else
        collect_every_result(entry->await, entry, record);
}

static void handle_entry_notification(struct task_observer *observer, struct task *task,
                                      enum task_notification notification, const fp_error *)
{
    if (notification != TASK_NOTIFY_RESOLVED)
        return;
    struct store_task record;
    scheduler_get_record(task, &record);
    collect_result(CONTAINER_OF(observer, struct await_entry, observer), &record);
}

static void handle_stored_task(void *arg, size_t index, const struct store_task *record,
                               const fp_error *error)
{
    struct await_many *await = arg;
    const struct session *session = await->call.session;
    fp_error denial;
    if (error)
        call_fail(&await->call, error);
    else if (scheduler_check_record(session->service->scheduler, &session->principal, record,
                                    &denial) != FP_OK)
        call_fail(&await->call, &denial);
    else
        collect_result(&await->entries[index], record);
}

/* Observes the tasks that are in memory, and lists the others in `lookups`. */
static fp_status observe_tasks(struct await_many *await, char *const *handles,
                               struct buffer *lookups, fp_error *error)
{
    const struct session *session = await->call.session;
    struct scheduler *scheduler = session->service->scheduler;
    for (size_t i = 0; i < await->count; i++) {
        struct store_lookup lookup = {.index = i};
        fp_status status = scheduler_parse_handle(scheduler, handles[i], &lookup.task_id, error);
        if (status != FP_OK)
            return status;
        struct await_entry *entry = &await->entries[i];
        entry->await = await;
        entry->observer.notify = handle_entry_notification;
        struct task *task = scheduler_find_task(scheduler, &session->principal, lookup.task_id);
        if (task)
            task_observer_add(&entry->observer, task);
        else if (!buffer_append(lookups, &lookup, sizeof lookup))
            return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    }
    return FP_OK;
}

static void await_many_tasks(struct call *call, const pb_await_request *request)
{
    static const struct call_operations operations = {.clean_up = clean_up_await};
    size_t count = request->n_handles, entries_size = count * sizeof(struct await_entry);
    struct await_many *await = call_retain(call, sizeof *await + entries_size, &operations);
    if (!await ||
        !call_charge_memory(&await->call, entries_size + count * 2 * sizeof(struct store_lookup)))
        return;
    await->count = await->pending_count = count;
    await->awaits_any = request->any;
    await->includes_output = !request->without_output;
    await->output_budget = REPLY_OUTPUT_BUDGET;

    struct buffer lookups = {};
    fp_error error;
    if (observe_tasks(await, request->handles, &lookups, &error) != FP_OK)
        call_fail(&await->call, &error);
    else if (lookups.len &&
             !store_read_tasks(session_get_reader(await->call.session), (const void *)lookups.data,
                               lookups.len / sizeof(struct store_lookup), handle_stored_task, await,
                               &await->call.io_job))
        call_fail_out_of_memory(&await->call);
    buffer_fini(&lookups);
}

void handle_await(struct call *call, const pb_call *request)
{
    size_t count = request->await->n_handles;
    struct await_one *await;
    if (count == 0 || count > MAX_HANDLES) {
        call_fail_format(call, count ? FP_ELIMIT : FP_EINVAL,
                         "an await takes from 1 to %zu handles, and this has %zu", MAX_HANDLES,
                         count);
    } else if (count > 1) {
        await_many_tasks(call, request->await);
    } else if ((await = task_call_retain(call, sizeof *await, request->await->handles[0]))) {
        await->includes_output = !request->await->without_output;
        task_call_find(&await->base, await_found_task);
    }
}
