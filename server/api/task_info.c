#include "api/task_info.h"

constexpr size_t MAX_CONGESTED_OUTPUT = 4096;
constexpr size_t MAX_ARGV_BYTES = 1024;

void result_from_status(const struct store_status *status, pb_result *result)
{
    *result = (pb_result)PB(RESULT__INIT);
    result->state = pb_state_is_final(status->state) ? status->state : status->result_state;
    result->reason = status->reason;
    result->exit_code = status->exit_code;
    result->signal = status->signal;
    result->cpu_us = status->cpu_us;
    result->peak_memory_bytes = status->peak_memory_bytes;
    if (status->message)
        result->message = (char *)status->message;
    result->output = pb_from_bytes(status->output.bytes);
    result->log = pb_from_bytes(status->log.bytes);
}

void task_info_init(struct task_info *info, const struct service *service, const struct task *task,
                    const struct store_task *record)
{
    const struct store_status *status = &record->status;
    pb_task_info *message = &info->message;
    *message = (pb_task_info)PB(TASK_INFO__INIT);
    if (record->id)
        message->handle = handle_format(store_get_id(service->store), record->id, info->handle);
    message->state = status->state;
    message->attempts = status->attempts;
    message->submitted_us = record->submitted_us;
    message->started_us = status->started_us;
    message->finished_us = status->finished_us;
    message->due_us = status->due_us;
    message->runs = status->runs;
    message->failures = status->failures;
    if (task)
        message->progress = scheduler_get_progress(task);

    pb_result *result = &info->result;
    result_from_status(status, result);
    result->omitted_bytes = result->output.len + result->log.len + status->output.spooled_length +
                            status->log.spooled_length + status->evicted_length;
    result->output.len = result->log.len = 0;
    if (result->state)
        message->result = result;
}

bool task_info_add_output(struct task_info *info, const struct session *session,
                          const struct store_task *record, size_t *budget)
{
    const struct store_status *status = &record->status;
    size_t size = info->result.omitted_bytes;
    if (record->is_deleted || status->output.spooled_length || status->log.spooled_length ||
        size > *budget || (size > MAX_CONGESTED_OUTPUT && session_is_congested(session)))
        return false;
    *budget -= size;
    result_from_status(status, &info->result);
    return pb_state_is_final(status->state);
}

void task_info_deliver_output(struct task_info *info, struct session *session,
                              const struct store_task *record)
{
    size_t budget = REPLY_OUTPUT_BUDGET;
    if (task_info_add_output(info, session, record, &budget))
        session_record_result(session, record->id);
}

void task_info_add_details(struct task_info *info, const struct store_task *record,
                           struct task_details *details)
{
    pb_task_details *message = info->message.details = &details->message;
    *message = (pb_task_details)PB(TASK_DETAILS__INIT);
    message->pool = (char *)record->pool;
    message->owner = (char *)record->owner;
    pb_task *spec = (pb_task *)arena_unpack(&details->arena, &pb(task__descriptor), record->spec);
    if (!spec)
        return;
    message->function = spec->function;
    if (spec->options)
        message->label = spec->options->label;
    if (!spec->command)
        return;
    message->argv = spec->command->argv;
    for (size_t remaining = MAX_ARGV_BYTES;
         remaining > 0 && message->n_argv < spec->command->n_argv;) {
        ProtobufCBinaryData *argument = &message->argv[message->n_argv++];
        if (argument->len >= remaining)
            argument->len = remaining - 1;
        remaining -= argument->len + 1;
    }
}

void reply_with_task(struct call *call, const struct task *task, const struct store_task *record,
                     bool includes_output)
{
    struct task_info info;
    task_info_init(&info, call->session->service, task, record);
    if (includes_output)
        task_info_deliver_output(&info, call->session, record);
    CALL_REPLY_WITH(call, TASK, task, &info.message);
}

/* protobuf-c writes an unknown field as its tag followed by its bytes verbatim. The first task is
 * therefore passed without its tag, and the others follow it. */
void reply_with_packed_tasks(struct call *call, const struct buffer *tasks, uint64_t next_cursor)
{
    pb_task_list list = PB(TASK_LIST__INIT);
    list.next = next_cursor;
    ProtobufCMessageUnknownField field = {.tag = 1,
                                          .wire_type = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED};
    if (tasks->len) {
        field.data = tasks->data + 1;
        field.len = tasks->len - 1;
        list.base.n_unknown_fields = 1;
        list.base.unknown_fields = &field;
    }
    CALL_REPLY_WITH(call, TASKS, tasks, &list);
}
