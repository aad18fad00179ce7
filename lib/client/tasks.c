/* Polling, cancelling and deleting one submitted task. */
#include "client/request.h"
#include "client/result.h"
#include "client/task_details.h"

#include <stdlib.h>

static fp_status visit_task(const pb_task_info *task, fp_task_visitor *visit, void *arg,
                            fp_error *error)
{
    fp_task_details *details = task_details_new(task, "");
    if (!details)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    visit(&details->info, arg);
    free(details);
    return FP_OK;
}

fp_status fp_client_poll(fp_client *client, const char *handle, fp_task_visitor *visit, void *arg,
                         fp_error *error)
{
    pb_poll_request poll = PB(POLL_REQUEST__INIT);
    poll.handle = (char *)handle;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_POLL);
    call.poll = &poll;
    pb_reply *reply;
    fp_status status = request_send_by_handle(client, handle, &call, FP_FOREVER, &reply, error);
    if (status == FP_OK)
        status = visit_task(reply->task, visit, arg, error);
    reply_free(reply);
    return status;
}

fp_status fp_client_cancel(fp_client *client, const char *handle, bool interrupt,
                           fp_task_state *state, fp_error *error)
{
    pb_cancel_request cancel = PB(CANCEL_REQUEST__INIT);
    cancel.handle = (char *)handle;
    cancel.no_interrupt = !interrupt;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_CANCEL);
    call.cancel = &cancel;
    pb_reply *reply;
    fp_status status = request_send_by_handle(client, handle, &call, FP_FOREVER, &reply, error);
    if (status == FP_OK && state)
        *state = result_from_info(reply->task).state;
    reply_free(reply);
    return status;
}

fp_status fp_client_forget(fp_client *client, const char *handle, fp_error *error)
{
    pb_forget_request forget = PB(FORGET_REQUEST__INIT);
    forget.handle = (char *)handle;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_FORGET);
    call.forget = &forget;
    return request_send_by_handle(client, handle, &call, FP_FOREVER, nullptr, error);
}

fp_status fp_client_close_stdout(fp_client *client, const char *handle, fp_error *error)
{
    pb_write_input_request request = PB(WRITE_INPUT_REQUEST__INIT);
    request.handle = (char *)handle;
    request.close_stdout = true;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_WRITE_INPUT);
    call.write_input = &request;
    return request_send_by_handle(client, handle, &call, FP_FOREVER, nullptr, error);
}
