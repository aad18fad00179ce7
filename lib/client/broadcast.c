#include "client/broadcast.h"

#include "client/call_control.h"
#include "client/servers.h"

#include <stdlib.h>
#include <string.h>

/* An idle server can exit before it receives AwaitTermination. */
static void accept_exit_as_termination(fp_client *client, struct server_response *response)
{
    if (response->reply || !servers_has_exited(client, response->store_id))
        return;
    response->reply = reply_copy(&(pb_reply)PB(REPLY__INIT));
    if (response->reply)
        response->error = (fp_error){};
}

/* Presets the error of each disconnected server, unless it is the only one and may reconnect. */
static fp_status create_responses(fp_client *client, struct broadcast *responses, fp_error *error)
{
    size_t count;
    struct server_summary *servers = servers_summarize(client, &count);
    responses->items = servers ? calloc(count + 1, sizeof *responses->items) : nullptr;
    for (size_t i = 0; responses->items && i < count; i++) {
        struct server_response *response = &responses->items[responses->count++];
        memcpy(response->server, servers[i].url, sizeof response->server);
        memcpy(response->store_id, servers[i].store_id, sizeof response->store_id);
        if (count > 1 || !response->store_id[0])
            response->error = servers[i].error;
    }
    free(servers);
    return responses->items ? FP_OK : fp_error_set(error, FP_ENOMEM, "out of memory");
}

fp_status broadcast_send(fp_client *client, const pb_call *call, fp_nanos timeout,
                         struct broadcast *responses, fp_error *error)
{
    *responses = (struct broadcast){};
    pb_call message = *call;
    fp_nanos deadline = request_set_deadline(&message, timeout);
    fp_status status = client_check_may_block(error);
    if (status == FP_OK)
        status = servers_wait_for_first_attempts(client, error);
    if (status == FP_OK)
        status = create_responses(client, responses, error);
    if (status != FP_OK)
        return status;
    struct request **requests = calloc(responses->count + 1, sizeof *requests);
    if (!requests) {
        broadcast_fini(responses);
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    }
    for (size_t i = 0; i < responses->count; i++) {
        struct server_response *response = &responses->items[i];
        if (response->error.status == FP_OK)
            response->error.status =
                (responses->count > 1 ? request_start_fail_fast : request_start)(
                    client, response->store_id, &message, &requests[i], &response->error);
    }
    for (size_t i = 0; i < responses->count; i++) {
        struct server_response *response = &responses->items[i];
        if (requests[i])
            request_finish(requests[i], deadline, &response->reply, &response->error);
        if (call->method_case == PB(CALL__METHOD_AWAIT_TERMINATION))
            accept_exit_as_termination(client, response);
    }
    free(requests);
    return FP_OK;
}

fp_status broadcast_check(const struct broadcast *responses, fp_error *error)
{
    fp_error combined = {};
    for (size_t i = 0; i < responses->count; i++) {
        const struct server_response *response = &responses->items[i];
        if (response->error.status == FP_OK)
            continue;
        fp_error previous = combined;
        bool is_named = responses->count == 1 || strstr(response->error.message, response->server);
        fp_error_set(&combined, previous.status ? previous.status : response->error.status,
                     "%s%s%s%s%s", previous.message, previous.status ? "; " : "",
                     is_named ? "" : response->server, is_named ? "" : ": ",
                     response->error.message);
    }
    return combined.status == FP_OK ? FP_OK
                                    : fp_error_set(error, combined.status, "%s", combined.message);
}

void broadcast_fini(struct broadcast *responses)
{
    for (size_t i = 0; i < responses->count; i++)
        reply_free(responses->items[i].reply);
    free(responses->items);
    *responses = (struct broadcast){};
}

fp_status broadcast_finish(struct broadcast *responses, fp_status status, fp_error *error)
{
    if (status == FP_OK)
        status = broadcast_check(responses, error);
    broadcast_fini(responses);
    return status;
}
