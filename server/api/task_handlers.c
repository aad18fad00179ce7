#include "api/task_handlers.h"

#include "api/submit_handlers.h"
#include "api/task_call.h"
#include "api/task_info.h"
#include "base/container_of.h"
#include "protocol/enum_names.h"
#include "protocol/envelope.h"

constexpr size_t MAX_PAGE_LENGTH = 1000;

/* Poll */

struct poll_call {
    struct task_call base;
    bool includes_output;
};

static void reply_with_details(struct task_call *call, struct task *task,
                               const struct store_task *record)
{
    struct session *session = call->call.session;
    struct task_info info;
    struct task_details details;
    task_info_init(&info, session->service, task, record);
    task_info_add_details(&info, record, &details);
    if (((struct poll_call *)call)->includes_output)
        task_info_deliver_output(&info, session, record);
    CALL_REPLY_WITH(&call->call, TASK, task, &info.message);
    arena_fini(&details.arena);
}

void handle_poll(struct call *call, const pb_call *request)
{
    struct poll_call *poll = task_call_retain(call, sizeof *poll, request->poll->handle);
    if (!poll)
        return;
    poll->includes_output = request->poll->with_output;
    task_call_find(&poll->base, reply_with_details);
}

/* Cancel */

struct cancel_call {
    struct task_call base;
    bool interrupts;
};

static void reply_with_state(struct task_call *call, struct task *task,
                             const struct store_task *record)
{
    reply_with_task(&call->call, task, record, false);
}

/* The reply is made here if the cancel's commit resolves the task, which saves a store read. */
static void handle_cancelled_task(struct task_observer *observer, struct task *task,
                                  enum task_notification notification, const fp_error *)
{
    if (notification != TASK_NOTIFY_RESOLVED)
        return;
    struct store_task record;
    scheduler_get_record(task, &record);
    reply_with_state(CONTAINER_OF(observer, struct task_call, observer), task, &record);
}

static void finish_cancel(struct waiter *waiter, const fp_error *error)
{
    struct task_call *call = CONTAINER_OF(waiter, struct task_call, waiter);
    if (error)
        call_fail_uncommitted(&call->call, error);
    else
        task_call_find(call, reply_with_state);
}

static void cancel_found_task(struct task_call *call, struct task *task,
                              const struct store_task *record)
{
    if (!task) {
        reply_with_state(call, task, record);
        return;
    }
    call->observer.notify = handle_cancelled_task;
    task_observer_add(&call->observer, task);
    call->waiter.wake = finish_cancel;
    scheduler_wait_for_commit(call->call.session->service->scheduler, &call->waiter);
    scheduler_cancel_task(task, ((struct cancel_call *)call)->interrupts);
}

void handle_cancel(struct call *call, const pb_call *request)
{
    const pb_cancel_request *cancel = request->cancel;
    struct cancel_call *retained;
    if (cancel->call_id && !*cancel->handle) {
        cancel_invoke(call->session, cancel->call_id, !cancel->no_interrupt);
        call_succeed(call);
    } else if ((retained = task_call_retain(call, sizeof *retained, cancel->handle))) {
        retained->interrupts = !cancel->no_interrupt;
        task_call_find(&retained->base, cancel_found_task);
    }
}

/* Forget */

static void finish_forget(struct waiter *waiter, const fp_error *error)
{
    struct call *call = &CONTAINER_OF(waiter, struct task_call, waiter)->call;
    if (error)
        call_fail_format(call, FP_EIO, "the task is not forgotten: %s", error->message);
    else
        call_succeed(call);
}

static void forget_found_task(struct task_call *call, struct task *task,
                              const struct store_task *record)
{
    struct scheduler *scheduler = call->call.session->service->scheduler;
    call->waiter.wake = finish_forget;
    if (task)
        call_fail_format(&call->call, FP_ESTATE,
                         "the task is still %s: only a finished task can be forgotten",
                         state_get_name(record->status.state));
    else if (scheduler_forget_task(scheduler, record->id))
        scheduler_wait_for_commit(scheduler, &call->waiter);
    else
        call_fail_out_of_memory(&call->call);
}

void handle_forget(struct call *call, const pb_call *request)
{
    struct task_call *retained = task_call_retain(call, sizeof *retained, request->forget->handle);
    if (retained)
        task_call_find(retained, forget_found_task);
}

/* ListTasks */

struct list_call {
    struct call call;
    pb_state state;
    bool is_first_page;
    char pool[2 * NAME_SIZE]; /* long enough for a truncated name to stay invalid */
    struct buffer packed;
};

static void clean_up_list(struct call *call)
{
    buffer_fini(&((struct list_call *)call)->packed);
}

/* The store's status of an unfinished task is stale, so the one in memory replaces it. */
static bool add_to_page(struct list_call *list, const struct store_task *record)
{
    const struct session *session = list->call.session;
    const struct task *task =
        scheduler_find_task(session->service->scheduler, &session->principal, record->id);
    struct store_task current;
    if (task) {
        scheduler_get_record(task, &current);
        record = &current;
    }
    if ((list->state && record->status.state != list->state) ||
        scheduler_is_inserting_task(session->service->scheduler, record->id))
        return true;
    struct task_info info;
    struct task_details details;
    task_info_init(&info, session->service, task, record);
    task_info_add_details(&info, record, &details);
    bool is_added = envelope_append(&list->packed, &info.message.base);
    arena_fini(&details.arena);
    return is_added;
}

static void reply_with_page(void *arg, const struct store_page *page, const fp_error *error)
{
    struct list_call *list = arg;
    if (error) {
        call_fail(&list->call, error);
        return;
    }
    for (size_t i = 0; i < page->count; i++) {
        if (!add_to_page(list, page->tasks[i])) {
            call_fail_out_of_memory(&list->call);
            return;
        }
    }
    /* Tasks outlive their pool, so an unknown pool is an error only if no task matches. */
    fp_error unknown_pool;
    if (list->is_first_page && page->next_cursor == 0 && list->packed.len == 0 &&
        scheduler_check_pool(list->call.session->service->scheduler, list->pool, &unknown_pool) !=
            FP_OK)
        call_fail(&list->call, &unknown_pool);
    else
        reply_with_packed_tasks(&list->call, &list->packed, page->next_cursor);
}

void handle_list_tasks(struct call *call, const pb_call *request)
{
    static const struct call_operations operations = {.clean_up = clean_up_list};
    const pb_list_tasks_request *parameters = request->list_tasks;
    const struct session *session = call->session;
    if ((unsigned)parameters->state > PB_STATE(LOST)) {
        call_fail_format(call, FP_EINVAL, "%d is not a state", (int)parameters->state);
        return;
    }
    struct list_call *list = call_retain(call, sizeof *list, &operations);
    if (!list)
        return;
    list->state = parameters->state;
    list->is_first_page = parameters->cursor == 0;
    snprintf(list->pool, sizeof list->pool, "%s", parameters->pool);
    struct store_filter filter = {
        .state = parameters->state,
        .pool = *list->pool ? list->pool : nullptr,
        .owner = session->principal.role == PB_ROLE(ADMIN) ? nullptr : session->principal.name,
        .limit = MAX_PAGE_LENGTH,
    };
    if (!store_read_page(session_get_reader(session), &filter, parameters->cursor, reply_with_page,
                         list, &list->call.io_job))
        call_fail_out_of_memory(&list->call);
}
