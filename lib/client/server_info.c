/* The servers' identities, limits and availability. */
#include "client/broadcast.h"

static pb_call make_ping_call(pb_empty *request)
{
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_PING);
    call.ping = request;
    return call;
}

fp_status fp_client_wait_for_server(fp_client *client, fp_error *error)
{
    pb_empty request = PB(EMPTY__INIT);
    pb_call call = make_ping_call(&request);
    return request_send(client, nullptr, &call, FP_FOREVER, nullptr, error);
}

fp_status fp_client_list_servers(fp_client *client,
                                 void (*visit)(const fp_server_details *details, void *arg),
                                 void *arg, fp_error *error)
{
    pb_empty request = PB(EMPTY__INIT);
    pb_call call = make_ping_call(&request);
    struct broadcast responses;
    fp_status status = broadcast_send(client, &call, FP_FOREVER, &responses, error);
    for (size_t i = 0; visit && i < responses.count; i++) {
        if (!responses.items[i].reply)
            continue;
        const pb_server_info *server = responses.items[i].reply->server;
        fp_server_info info = {
            .server = responses.items[i].server,
            .version = server->version,
            .store_id = server->store_id,
            .token_name = server->token_name,
            .role = (fp_role)server->role,
            .accepting = server->accepting,
            .threads = server->threads,
            .load = server->load,
            .max_payload = server->max_payload,
        };
        visit(&(fp_server_details){info, pb_to_bytes(server->public_key)}, arg);
    }
    return broadcast_finish(&responses, status, error);
}

struct ping_adapter {
    void (*visit)(const fp_server_info *info, void *arg);
    void *arg;
};

static void visit_server_info(const fp_server_details *details, void *context)
{
    const struct ping_adapter *adapter = context;
    adapter->visit(&details->info, adapter->arg);
}

fp_status fp_client_ping(fp_client *client, void (*visit)(const fp_server_info *info, void *arg),
                         void *arg, fp_error *error)
{
    return fp_client_list_servers(client, visit ? visit_server_info : nullptr,
                                  &(struct ping_adapter){visit, arg}, error);
}
