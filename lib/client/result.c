#include "client/result.h"

#include "protocol/enum_names.h"

static_assert((int)FP_TASK_LOST == (int)PB_STATE(LOST) &&
                  (int)FP_TASK_REASON_OUT_OF_MEMORY == (int)PB_REASON(OUT_OF_MEMORY) &&
                  (int)FP_SANDBOX_STRICT == (int)PB_SANDBOX(STRICT) &&
                  (int)FP_ROLE_ADMIN == (int)PB_ROLE(ADMIN),
              "the public enums have the protocol's numbers");

const char *fp_task_state_name(fp_task_state state)
{
    return state_get_name((pb_state)state);
}

const char *fp_task_reason_name(fp_task_reason reason)
{
    return reason_get_name((pb_reason)reason);
}

static fp_task_state convert_state(pb_state state)
{
    return (unsigned)state <= FP_TASK_LOST ? (fp_task_state)state : FP_TASK_UNKNOWN;
}

fp_result result_from_message(const pb_result *message)
{
    return (fp_result){
        .state = convert_state(message->state),
        .reason = (fp_task_reason)message->reason,
        .message = message->message,
        .handle = "",
        .output = pb_to_bytes(message->output),
        .log = pb_to_bytes(message->log),
        .omitted_bytes = message->omitted_bytes,
        .exit_code = message->exit_code,
        .signal = message->signal,
    };
}

fp_result result_from_info(const pb_task_info *info)
{
    fp_result result =
        info->result ? result_from_message(info->result) : (fp_result){.message = ""};
    result.state = convert_state(info->state);
    result.handle = info->handle;
    result.attempts = info->attempts;
    result.submitted_us = info->submitted_us;
    result.started_us = info->started_us;
    result.finished_us = info->finished_us;
    return result;
}

void error_append_handle(fp_error *error, const char *handle)
{
    if (!error || (error->status != FP_EUNAVAILABLE && error->status != FP_ESHUTDOWN))
        return;
    fp_error cause = *error;
    fp_error_set(error, cause.status, "%.400s. The task's handle is %s: await it later",
                 cause.message, handle);
}
