#include "api/task_call.h"

static void clean_up_task_call(struct call *base)
{
    struct task_call *call = (struct task_call *)base;
    task_observer_remove(&call->observer);
    wait_queue_remove(&call->waiter);
}

void *task_call_retain(struct call *call, size_t size, const char *handle)
{
    static const struct call_operations operations = {.clean_up = clean_up_task_call};
    uint64_t task_id;
    fp_error error;
    if (scheduler_parse_handle(call->session->service->scheduler, handle, &task_id, &error) !=
        FP_OK) {
        call_fail(call, &error);
        return nullptr;
    }
    struct task_call *retained = call_retain(call, size, &operations);
    if (retained)
        retained->task_id = task_id;
    return retained;
}

static void handle_stored_task(void *arg, size_t, const struct store_task *record,
                               const fp_error *error)
{
    struct task_call *call = arg;
    const struct session *session = call->call.session;
    fp_error denial;
    if (error)
        call_fail(&call->call, error);
    else if (scheduler_check_record(session->service->scheduler, &session->principal, record,
                                    &denial) != FP_OK)
        call_fail(&call->call, &denial);
    else
        call->on_found(call, nullptr, record);
}

void task_call_find(struct task_call *call, task_call_handler *on_found)
{
    const struct session *session = call->call.session;
    struct task *task =
        scheduler_find_task(session->service->scheduler, &session->principal, call->task_id);
    if (task) {
        struct store_task record;
        scheduler_get_record(task, &record);
        on_found(call, task, &record);
        return;
    }
    call->on_found = on_found;
    if (!store_read_tasks(session_get_reader(session), &(struct store_lookup){call->task_id, 0}, 1,
                          handle_stored_task, call, &call->call.io_job))
        call_fail_out_of_memory(&call->call);
}
