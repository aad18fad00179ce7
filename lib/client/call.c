#include "client/call.h"

#include "protocol/methods.h"
#include "protocol/status_mapping.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

void call_prepare(struct client_call *call, const pb_call *message,
                  const struct envelope_layout *layout, void *storage)
{
    assert(call->state == CALL_IDLE);
    call->entry.id = message->id;
    call->method = (uint8_t)message->method_case;
    call->packed = envelope_write(layout, storage);
    switch (message->method_case) {
    case PB(CALL__METHOD_INVOKE):
        call->waits_for_capacity = message->invoke->wait_for_room;
        break;
    case PB(CALL__METHOD_SUBMIT):
        call->waits_for_capacity = message->submit->wait_for_room;
        break;
    default:
        call->waits_for_capacity = true;
    }
}

void call_set_error(struct client_call *call, fp_status status, const char *message)
{
    bool may_be_accepted = call->is_in_doubt && call->method == PB(CALL__METHOD_SUBMIT);
    call->reply = nullptr;
    call->error_status = status;
    if (!message || asprintf(&call->error_message, "%s%s", message,
                             may_be_accepted ? ". The task may have been accepted" : "") < 0)
        call->error_message = nullptr;
}

/* Every member of Reply.body is a pointer, so `result` is non-null if any of them is. */
static bool has_response_type(const pb_reply *reply, const struct method *method)
{
    return method->reply_case == PB(REPLY__BODY__NOT_SET) ||
           (reply->body_case == method->reply_case && reply->result);
}

void call_complete(struct client_call *call)
{
    assert(call->state == CALL_IDLE);
    const pb_reply *reply = call->reply;
    const struct method *method = method_find(call->method);
    if (reply && reply->code == PB(CODE__OK) && has_response_type(reply, method)) {
        call->on_complete(call, reply, nullptr);
        return;
    }
    fp_error error;
    if (!reply) {
        fp_error_set(&error, call->error_status, "%s",
                     call->error_message ? call->error_message
                                         : fp_status_text(call->error_status));
        free(call->error_message);
    } else if (reply->code == PB(CODE__OK)) {
        fp_error_set(&error, FP_EPROTOCOL, "the server's reply to %s is not a %s", method->name,
                     method->response->short_name);
    } else {
        fp_status status = reply_get_status(reply);
        fp_error_set(&error, status, "%s",
                     *reply->message ? reply->message : fp_status_text(status));
    }
    call->on_complete(call, nullptr, &error);
}
