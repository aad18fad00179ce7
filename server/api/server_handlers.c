#include "api/server_handlers.h"

#include "execution/function_registry.h"

#include <inttypes.h>
#include <stdlib.h>

constexpr uint32_t MIN_HEARTBEAT_MS = 10;

void handle_ping(struct call *call, const pb_call *)
{
    const struct session *session = call->session;
    const struct service *service = session->service;
    struct scheduler_status status = scheduler_get_status(service->scheduler);
    pb_server_info info = PB(SERVER_INFO__INIT);
    info.version = FARPOOL_VERSION;
    info.store_id = (char *)store_get_id(service->store);
    info.public_key =
        pb_from_bytes((fp_bytes){keyring_get_server_keys(service->keyring)->public, KEY_SIZE});
    info.token_name = (char *)session->principal.name;
    info.role = session->principal.role;
    info.accepting = scheduler_check_open(service->scheduler, nullptr) == FP_OK;
    info.confinement = true;
    info.load = status.job_count;
    info.threads = status.default_width;
    info.max_payload = service->config->max_payload;
    info.enforces_quotas = true;
    info.acknowledge_results = session->acknowledges_results;
    CALL_REPLY_WITH(call, SERVER, server, &info);
}

void handle_hello(struct call *call, const pb_call *request)
{
    const pb_hello_request *hello = request->hello;
    struct session *session = call->session;
    if (hello->heartbeat_ms && hello->heartbeat_ms < MIN_HEARTBEAT_MS) {
        call_fail_format(call, FP_EINVAL,
                         "a heartbeat is at least %" PRIu32 " ms, and heartbeat_ms is %" PRIu32,
                         MIN_HEARTBEAT_MS, hello->heartbeat_ms);
        return;
    }
    bool are_replies_ordered = session->endpoint->operations->configure(session->endpoint, hello);
    session->acknowledges_results = hello->acknowledge_results && are_replies_ordered;
    handle_ping(call, request);
}

void handle_acknowledge(struct call *call, const pb_call *request)
{
    session_acknowledge_results(call->session, request->acknowledge->reply_count);
    call_succeed(call);
}

void handle_list_functions(struct call *call, const pb_call *)
{
    size_t count;
    const struct function *functions = registry_list(call->session->service->registry, &count);
    pb_function_info *infos = calloc(count, sizeof *infos + sizeof(pb_function_info *));
    if (!infos) {
        call_fail_out_of_memory(call);
        return;
    }
    pb_function_list list = PB(FUNCTION_LIST__INIT);
    list.functions = (pb_function_info **)(infos + count);
    for (size_t i = 0; i < count; i++) {
        if (functions[i].admin_only && call->session->principal.role != PB_ROLE(ADMIN))
            continue;
        if (!scheduler_may_run_function(call->session->service->scheduler,
                                        call->session->principal.name, functions[i].name))
            continue;
        pb(function_info__init)(&infos[i]);
        infos[i].name = (char *)functions[i].name;
        infos[i].kind = (char *)functions[i].kind;
        infos[i].idempotent = functions[i].idempotent;
        infos[i].description = (char *)functions[i].description;
        list.functions[list.n_functions++] = &infos[i];
    }
    CALL_REPLY_WITH(call, FUNCTIONS, functions, &list);
    free(infos);
}
