/* Short aliases for the generated protobuf types. */
#ifndef FARPOOL_PROTOCOL_MESSAGES_H
#define FARPOOL_PROTOCOL_MESSAGES_H

#include <farpool/status.h>
#include <farpool/v1/farpool.pb-c.h>

/* PB(STATE__STATE_QUEUED) is a constant, PB(CALL__INIT) an initializer, pb(call__pack) a function.
 */
#define PB(name) FARPOOL__V1__##name
#define pb(name) farpool__v1__##name
#define PB_STATE(name) FARPOOL__V1__STATE__STATE_##name
#define PB_REASON(name) FARPOOL__V1__REASON__REASON_##name
#define PB_SANDBOX(name) FARPOOL__V1__SANDBOX__SANDBOX_##name
#define PB_ROLE(name) FARPOOL__V1__ROLE__ROLE_##name

typedef Farpool__V1__Request pb_request;
typedef Farpool__V1__Response pb_response;
typedef Farpool__V1__Call pb_call;
typedef Farpool__V1__Reply pb_reply;
typedef Farpool__V1__Code pb_code;
typedef Farpool__V1__Empty pb_empty;
typedef Farpool__V1__Task pb_task;
typedef Farpool__V1__Command pb_command;
typedef Farpool__V1__Options pb_options;
typedef Farpool__V1__Sandbox pb_sandbox;
typedef Farpool__V1__State pb_state;
typedef Farpool__V1__Reason pb_reason;
typedef Farpool__V1__Result pb_result;
typedef Farpool__V1__InvokeRequest pb_invoke_request;
typedef Farpool__V1__SubmitRequest pb_submit_request;
typedef Farpool__V1__TaskInfo pb_task_info;
typedef Farpool__V1__TaskDetails pb_task_details;
typedef Farpool__V1__TaskList pb_task_list;
typedef Farpool__V1__PollRequest pb_poll_request;
typedef Farpool__V1__AwaitRequest pb_await_request;
typedef Farpool__V1__CancelRequest pb_cancel_request;
typedef Farpool__V1__ReadOutputRequest pb_read_output_request;
typedef Farpool__V1__OutputChunk pb_output_chunk;
typedef Farpool__V1__WriteInputRequest pb_write_input_request;
typedef Farpool__V1__ListTasksRequest pb_list_tasks_request;
typedef Farpool__V1__ForgetRequest pb_forget_request;
typedef Farpool__V1__FunctionInfo pb_function_info;
typedef Farpool__V1__FunctionList pb_function_list;
typedef Farpool__V1__PoolSpec pb_pool_spec;
typedef Farpool__V1__PoolSelector pb_pool_selector;
typedef Farpool__V1__PoolStats pb_pool_stats;
typedef Farpool__V1__Histogram pb_histogram;
typedef Farpool__V1__StatsReport pb_stats_report;
typedef Farpool__V1__DrainedTasks pb_drained_tasks;
typedef Farpool__V1__HelloRequest pb_hello_request;
typedef Farpool__V1__ServerInfo pb_server_info;
typedef Farpool__V1__Role pb_role;
typedef Farpool__V1__TokenInfo pb_token_info;
typedef Farpool__V1__Quotas pb_quotas;
typedef Farpool__V1__TokenUsage pb_token_usage;
typedef Farpool__V1__UpdateTokenRequest pb_update_token_request;
typedef Farpool__V1__TokenList pb_token_list;
typedef Farpool__V1__RevokeTokenRequest pb_revoke_token_request;
typedef Farpool__V1__AcknowledgeRequest pb_acknowledge_request;
typedef Farpool__V1__Call__MethodCase pb_call_case;
typedef Farpool__V1__Reply__BodyCase pb_reply_case;

static inline bool pb_state_is_final(pb_state state)
{
    switch (state) {
    case PB_STATE(SUCCEEDED):
    case PB_STATE(FAILED):
    case PB_STATE(CANCELLED):
    case PB_STATE(TIMED_OUT):
    case PB_STATE(LOST):
        return true;
    default:
        return false;
    }
}

/* Casts away const, which ProtobufCBinaryData cannot express; packing does not modify `bytes`. */
static inline ProtobufCBinaryData pb_from_bytes(fp_bytes bytes)
{
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.data};
}

static inline fp_bytes pb_to_bytes(ProtobufCBinaryData bytes)
{
    return (fp_bytes){bytes.data, bytes.len};
}

#endif
