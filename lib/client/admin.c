/* Listing the functions of every server, and shutting servers or pools down. */
#include "client/broadcast.h"
#include "client/task_message.h"

/* Broadcasts a method whose request is a PoolSelector. */
static fp_status broadcast_to_pool(fp_client *client, pb_call_case method, const char *pool,
                                   fp_nanos timeout, struct broadcast *responses, fp_error *error)
{
    *responses = (struct broadcast){};
    fp_status status = pool_name_validate_optional(pool, error);
    if (status != FP_OK)
        return status;
    pb_pool_selector selector = PB(POOL_SELECTOR__INIT);
    selector.pool = (char *)(pool ? pool : "");
    pb_call call = PB(CALL__INIT);
    call.method_case = method;
    call.shutdown = &selector; /* the members of the oneof share one pointer */
    return broadcast_send(client, &call, timeout, responses, error);
}

fp_status fp_client_functions(fp_client *client,
                              void (*visit)(const fp_function_info *info, void *arg), void *arg,
                              fp_error *error)
{
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_LIST_FUNCTIONS);
    call.list_functions = &(pb_empty)PB(EMPTY__INIT);
    struct broadcast responses;
    fp_status status = broadcast_send(client, &call, FP_FOREVER, &responses, error);
    for (size_t i = 0; i < responses.count; i++) {
        const pb_reply *reply = responses.items[i].reply;
        for (size_t j = 0; reply && j < reply->functions->n_functions; j++) {
            const pb_function_info *function = reply->functions->functions[j];
            fp_function_info info = {
                .server = responses.items[i].server,
                .name = function->name,
                .kind = function->kind,
                .description = function->description,
                .idempotent = function->idempotent,
            };
            visit(&info, arg);
        }
    }
    return broadcast_finish(&responses, status, error);
}

fp_status fp_client_shutdown(fp_client *client, const char *pool, fp_error *error)
{
    struct broadcast responses;
    fp_status status =
        broadcast_to_pool(client, PB(CALL__METHOD_SHUTDOWN), pool, FP_FOREVER, &responses, error);
    return broadcast_finish(&responses, status, error);
}

fp_status fp_client_shutdown_now(fp_client *client, const char *pool,
                                 void (*drained)(const char *handle, void *arg), void *arg,
                                 fp_error *error)
{
    struct broadcast responses;
    fp_status status = broadcast_to_pool(client, PB(CALL__METHOD_SHUTDOWN_NOW), pool, FP_FOREVER,
                                         &responses, error);
    for (size_t i = 0; drained && i < responses.count; i++) {
        const struct server_response *response = &responses.items[i];
        for (size_t j = 0; response->reply && j < response->reply->drained->n_numbers; j++) {
            char handle[HANDLE_TEXT_SIZE];
            drained(handle_format(response->store_id, response->reply->drained->numbers[j], handle),
                    arg);
        }
    }
    return broadcast_finish(&responses, status, error);
}

fp_status fp_client_await_termination(fp_client *client, const char *pool, fp_nanos timeout,
                                      fp_error *error)
{
    struct broadcast responses;
    fp_status status = broadcast_to_pool(client, PB(CALL__METHOD_AWAIT_TERMINATION), pool, timeout,
                                         &responses, error);
    return broadcast_finish(&responses, status, error);
}
