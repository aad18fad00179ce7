/* A request is a promise that stores a call and, later, a copy of its reply. */
#include "client/request.h"

#include "client/call_control.h"
#include "client/task_message.h"
#include "protocol/methods.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long after a call's deadline to wait for the server to report it. */
constexpr fp_nanos DEADLINE_GRACE = 2 * FP_SECOND;

struct request {
    struct client_call call;
    fp_client *client;
    fp_future *future;
    void *packed;
    pb_reply *reply;
    fp_error error;
};

void reply_free(pb_reply *reply)
{
    pb(reply__free_unpacked)(reply, nullptr);
}

static pb_reply *repack_reply(const pb_reply *reply)
{
    uint8_t *packed = malloc(pb(reply__get_packed_size)(reply) + 1);
    pb_reply *copy =
        packed ? pb(reply__unpack)(nullptr, pb(reply__pack)(reply, packed), packed) : nullptr;
    free(packed);
    return copy;
}

static bool copy_bytes(ProtobufCBinaryData *copy, ProtobufCBinaryData bytes)
{
    if (bytes.len == 0)
        return true;
    copy->data = malloc(bytes.len);
    if (!copy->data)
        return false;
    memcpy(copy->data, bytes.data, copy->len = bytes.len);
    return true;
}

/* protobuf-c can copy a message only by packing and unpacking it. Bulk output is copied directly
 * instead, which saves one copy. */
pb_reply *reply_copy(const pb_reply *reply)
{
    if (reply->body_case != PB(REPLY__BODY_CHUNK) || !reply->chunk)
        return repack_reply(reply);
    pb_output_chunk empty_chunk = *reply->chunk;
    empty_chunk.output = empty_chunk.log = (ProtobufCBinaryData){};
    pb_reply without_bytes = *reply;
    without_bytes.chunk = &empty_chunk;
    pb_reply *copy = repack_reply(&without_bytes);
    if (copy && copy_bytes(&copy->chunk->output, reply->chunk->output) &&
        copy_bytes(&copy->chunk->log, reply->chunk->log))
        return copy;
    reply_free(copy);
    return nullptr;
}

static void on_request_complete(struct client_call *call, const pb_reply *reply,
                                const fp_error *error)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    fp_future *future = request->future;
    free(request->packed);
    request->packed = nullptr;
    if (!reply)
        request->error = *error;
    else if (!(request->reply = reply_copy(reply)))
        fp_error_set(&request->error, FP_ENOMEM, "out of memory");
    fp_promise_succeed(future, nullptr);
    fp_future_release(future);
}

static const fp_promise_ops request_ops;

static void destroy_request(fp_future *future)
{
    struct request *request = fp_promise_storage(future, &request_ops);
    free(request->packed);
    reply_free(request->reply);
}

static const fp_promise_ops request_ops = {.destroy = destroy_request};

static fp_status start_request(fp_client *client, const char *store_id, const pb_call *call,
                               bool fail_fast, struct request **result, fp_error *error)
{
    *result = nullptr;
    assert(method_find(call->method_case) && call->method_case != PB(CALL__METHOD_INVOKE) &&
           call->method_case != PB(CALL__METHOD_SUBMIT));
    pb_call message = *call;
    message.id = client_new_call_id(client);
    struct envelope_layout layout = envelope_measure(&message.base);
    fp_future *future = fp_promise_new(&request_ops, sizeof(struct request));
    struct request *request = future ? fp_promise_storage(future, &request_ops) : nullptr;
    if (!request || !(request->packed = malloc(layout.size))) {
        fp_future_release(future);
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    }
    request->client = client;
    request->future = fp_future_retain(future);
    call_prepare(&request->call, &message, &layout, request->packed);
    request->call.on_complete = on_request_complete;
    request->call.fail_fast = fail_fast;
    snprintf(request->call.store_id, STORE_ID_SIZE, "%s", store_id ? store_id : "");
    fp_error cause;
    if (client_start_call(client, &request->call, FLUSH_IMMEDIATE, &cause) != FP_OK)
        on_request_complete(&request->call, nullptr, &cause);
    *result = request;
    return FP_OK;
}

fp_status request_start(fp_client *client, const char *store_id, const pb_call *call,
                        struct request **request, fp_error *error)
{
    return start_request(client, store_id, call, false, request, error);
}

fp_status request_start_fail_fast(fp_client *client, const char *store_id, const pb_call *call,
                                  struct request **request, fp_error *error)
{
    return start_request(client, store_id, call, true, request, error);
}

fp_future *request_get_future(struct request *request)
{
    return request->future;
}

fp_status request_wait(struct request *request, fp_nanos timeout, const pb_reply **reply,
                       fp_error *error)
{
    fp_status status = timeout > 0 ? client_check_may_block(error) : FP_OK;
    if (status != FP_OK)
        return status;
    status = fp_future_get(request->future, timeout, nullptr);
    if (status != FP_OK)
        return fp_error_set(error, status, "%s", fp_status_text(status));
    if (!request->reply)
        return fp_error_set(error, request->error.status, "%s", request->error.message);
    if (reply)
        *reply = request->reply;
    return FP_OK;
}

void request_free(struct request *request)
{
    if (!request)
        return;
    if (!fp_future_done(request->future))
        client_abandon_call(request->client, &request->call);
    fp_future_release(request->future);
}

fp_nanos request_set_deadline(pb_call *call, fp_nanos timeout)
{
    bool is_wait = call->method_case == PB(CALL__METHOD_AWAIT) ||
                   call->method_case == PB(CALL__METHOD_AWAIT_TERMINATION);
    if (!is_wait || timeout > FP_FOREVER - DEADLINE_GRACE)
        return fp_deadline(timeout);
    call->deadline_ms = timeout > 0 ? nanos_to_ms(timeout) : 1;
    return fp_deadline((timeout > 0 ? timeout : 0) + DEADLINE_GRACE);
}

fp_status request_finish(struct request *request, fp_nanos deadline, pb_reply **reply,
                         fp_error *error)
{
    fp_status status = request_wait(request, fp_remaining(deadline), nullptr, error);
    if (status == FP_OK && reply) {
        *reply = request->reply;
        request->reply = nullptr;
    }
    request_free(request);
    return status;
}

fp_status request_send(fp_client *client, const char *store_id, const pb_call *call,
                       fp_nanos timeout, pb_reply **reply, fp_error *error)
{
    if (reply)
        *reply = nullptr;
    pb_call message = *call;
    fp_nanos deadline = request_set_deadline(&message, timeout);
    struct request *request = nullptr;
    fp_status status = client_check_may_block(error);
    if (status == FP_OK)
        status = request_start(client, store_id, &message, &request, error);
    return request ? request_finish(request, deadline, reply, error) : status;
}

fp_status request_send_by_handle(fp_client *client, const char *handle_text, const pb_call *call,
                                 fp_nanos timeout, pb_reply **reply, fp_error *error)
{
    if (reply)
        *reply = nullptr;
    struct handle handle;
    fp_status status = handle_parse(handle_text, &handle, error);
    return status == FP_OK ? request_send(client, handle.store_id, call, timeout, reply, error)
                           : status;
}
