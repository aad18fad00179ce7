#include "api/dispatcher.h"

#include "api/await_handlers.h"
#include "api/pool_handlers.h"
#include "api/server_handlers.h"
#include "api/stream_handlers.h"
#include "api/submit_handlers.h"
#include "api/task_handlers.h"
#include "api/token_handlers.h"
#include "protocol/enum_names.h"
#include "protocol/method_list.h"
#include "protocol/methods.h"
#include "protocol/status_mapping.h"
#include "runtime/clock.h"

#include <sys/param.h>

constexpr size_t MAX_CALLS_PER_SLICE = 1024;
constexpr fp_nanos MAX_HOLD_TIME = FP_MILLISECOND;

/* A method in the table without a handle_ function does not compile. */
#define HANDLER_ENTRY(NAME, name, ...) [PB(CALL__METHOD_##NAME)] = handle_##name,
static call_handler *const handlers[] = {FOR_EACH_METHOD(HANDLER_ENTRY)};

/* The client may not use the method at all, so the call cannot be a repeat. */
static void deny_call(struct call *call, const struct method *method)
{
    const struct principal *principal = &call->session->principal;
    fp_error error;
    fp_error_set(&error, FP_EDENIED,
                 "`farpool %s` needs the role %s, and token '%s' has the role %s", method->command,
                 role_get_name(method->min_role), principal->name, role_get_name(principal->role));
    pb_reply reply = PB(REPLY__INIT);
    reply_set_status(&reply, error.status);
    reply.message = error.message;
    reply.never_started = method->call_case == PB(CALL__METHOD_SUBMIT) ||
                          method->call_case == PB(CALL__METHOD_INVOKE);
    call_reply(call, &reply);
}

static void dispatch_call(struct call *call, const pb_call *request)
{
    const struct method *method = method_find(request->method_case);
    if (!method)
        call_fail_format(call, FP_EPROTOCOL, "the call has no method that farpool %s knows",
                         FARPOOL_VERSION);
    else if (call->session->is_closing)
        call_fail_format(call, FP_EUNAVAILABLE, "the connection is closing");
    else if (call->session->principal.role < method->min_role)
        deny_call(call, method);
    else
        handlers[method->call_case](call, request);
}

/* Most submissions take constant time under the lock, which saves reading the clock for them. */
static bool has_constant_cost(const pb_call *request)
{
    const pb_task *task = request->method_case == PB(CALL__METHOD_INVOKE)   ? request->invoke->task
                          : request->method_case == PB(CALL__METHOD_SUBMIT) ? request->submit->task
                                                                            : nullptr;
    return task && !(task->options && task->options->n_after);
}

static void dispatch_slice(struct session *session, pb_call *const *requests, size_t count,
                           struct reply_sink *sink)
{
    struct event_lock *lock = &session->service->runtime->lock;
    struct submission *submissions[MAX_CALLS_PER_SLICE];
    for (size_t i = 0; i < count; i++)
        submissions[i] = prepare_submission(session, requests[i]);

    event_lock_acquire(lock);
    session->request_us = clock_get_wall_us();
    if (session->request_us >= session->expires_us && !session->is_closing)
        session_request_close(session, &TOKEN_EXPIRED_ERROR);
    fp_nanos yield_time = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && !has_constant_cost(requests[i])) {
            fp_nanos now = fp_now();
            if (yield_time && now >= yield_time)
                event_lock_yield(lock);
            if (now >= yield_time)
                yield_time = fp_deadline(MAX_HOLD_TIME);
        }
        struct call call = {.id = requests[i]->id,
                            .deadline_ms = requests[i]->deadline_ms,
                            .session = session,
                            .sink = sink,
                            .submission = submissions[i]};
        dispatch_call(&call, requests[i]);
    }
    event_lock_release(lock);
}

void dispatcher_run(struct session *session, pb_call *const *requests, size_t count,
                    struct reply_sink *sink)
{
    for (size_t start = 0; start < count; start += MAX_CALLS_PER_SLICE)
        dispatch_slice(session, requests + start, MIN(count - start, MAX_CALLS_PER_SLICE), sink);
}
