#include "client/dispatcher.h"

#include "client/router.h"
#include "protocol/methods.h"
#include "protocol/status_mapping.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

constexpr fp_nanos MAX_RETRY_DELAY = 10 * FP_SECOND;
constexpr size_t MAX_RETRY_BATCH_SIZE = (size_t)1 << 20;

/* State transitions */

static void finish_call(struct dispatcher *dispatcher, struct client_call *call,
                        const pb_reply *reply)
{
    assert(call->state == CALL_IDLE);
    call->reply = reply;
    DL_APPEND(dispatcher->finished_calls, call);
}

static void fail_call(struct dispatcher *dispatcher, struct client_call *call, fp_status status,
                      const char *message)
{
    call_set_error(call, status, message);
    finish_call(dispatcher, call, nullptr);
}

/* Other clients also load the servers, so the estimates are refreshed while tasks are sent. */
static void refresh_loads(const struct endpoint_set *set)
{
    fp_nanos now = fp_now();
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint_is_usable(endpoint) && load_is_stale(&endpoint->load, now))
            endpoint_send_ping(endpoint);
    }
}

static void send_call(struct dispatcher *dispatcher, struct client_call *call,
                      struct endpoint *endpoint)
{
    assert(call->state == CALL_IDLE && endpoint && endpoint->is_ready);
    fp_bytes packed = call_is_probing(call) ? call->search->probe : call->packed;
    connection_queue_packed(endpoint->connection, packed);
    endpoint->unflushed_bytes += packed.len;
    call->endpoint = endpoint;
    call->state = CALL_SENT;
    DL_APPEND(endpoint->sent_calls, call);
    id_map_add(&dispatcher->sent_by_id, &call->entry);
    load_record_call_sent(&endpoint->load, call);
    if (dispatcher->endpoints->server_count > 1 && call_starts_task(call))
        refresh_loads(dispatcher->endpoints);
}

/* Returns nullptr for a call that is never deferred. */
static struct retry_queue *get_retry_queue(struct endpoint *endpoint,
                                           const struct client_call *call)
{
    if (call_starts_task(call))
        return call->waits_for_capacity ? &endpoint->retry_queues[RETRY_TASKS] : nullptr;
    if (call->method == PB(CALL__METHOD_AWAIT))
        return &endpoint->retry_queues[RETRY_AWAITS];
    if (call->method == PB(CALL__METHOD_WRITE_INPUT))
        return &endpoint->retry_queues[RETRY_WRITES];
    return nullptr;
}

static struct client_call **get_unsent_list(struct dispatcher *dispatcher,
                                            const struct client_call *call)
{
    if (call->state == CALL_DEFERRED)
        return &get_retry_queue(call->endpoint, call)->calls;
    assert(call->state == CALL_HELD || call->state == CALL_WAITING);
    return call->state == CALL_HELD ? &dispatcher->held_calls : &dispatcher->waiting_calls;
}

static int compare_by_id(const struct client_call *left, const struct client_call *right)
{
    return (left->entry.id > right->entry.id) - (left->entry.id < right->entry.id);
}

static void enqueue_call(struct dispatcher *dispatcher, struct client_call *call,
                         enum call_state state)
{
    assert(call->state == CALL_IDLE);
    call->state = state;
    struct client_call **list = get_unsent_list(dispatcher, call);
    if (state == CALL_DEFERRED && *list && compare_by_id(call, (*list)->prev) < 0)
        DL_INSERT_INORDER(*list, call, compare_by_id);
    else
        DL_APPEND(*list, call);
    dispatcher->unsent_bytes += sizeof *call + call->packed.len;
}

/* Makes a started call idle. `reply` is its reply, or nullptr. */
static void unlink_call(struct dispatcher *dispatcher, struct client_call *call,
                        const pb_reply *reply)
{
    if (call->state == CALL_SENT) {
        DL_DELETE(call->endpoint->sent_calls, call);
        id_map_remove(&dispatcher->sent_by_id, &call->entry);
        load_record_call_finished(&call->endpoint->load, call, reply);
    } else {
        struct client_call **list = get_unsent_list(dispatcher, call);
        DL_DELETE(*list, call);
        assert(dispatcher->unsent_bytes >= sizeof *call + call->packed.len);
        dispatcher->unsent_bytes -= sizeof *call + call->packed.len;
    }
    call->state = CALL_IDLE;
}

/* Retries at the server's memory limit. Each retry period resends one call after a refusal, and
 * twice as many as before otherwise, so that a long queue is not uploaded again and again. */

static void defer_call(struct dispatcher *dispatcher, struct client_call *call,
                       struct endpoint *endpoint)
{
    call->endpoint = endpoint;
    enqueue_call(dispatcher, call, CALL_DEFERRED);
}

static void defer_refused_call(struct dispatcher *dispatcher, struct client_call *call,
                               struct endpoint *endpoint, const pb_reply *refusal)
{
    struct retry_queue *queue = get_retry_queue(endpoint, call);
    queue->delay = MIN(refusal->retry_after_ms * FP_MILLISECOND, MAX_RETRY_DELAY);
    if (!queue->calls)
        queue->retry_at = fp_deadline(queue->delay);
    /* Writers have small windows, and one blocked stream must not delay the others. */
    queue->batch_size = call->method == PB(CALL__METHOD_WRITE_INPUT) ? MAX_RETRY_BATCH_SIZE : 1;
    defer_call(dispatcher, call, endpoint);
}

static void resend_deferred_calls(struct dispatcher *dispatcher, struct endpoint *endpoint,
                                  struct retry_queue *queue, size_t max_count)
{
    for (size_t i = 0; i < max_count && queue->calls; i++) {
        struct client_call *call = queue->calls;
        unlink_call(dispatcher, call, nullptr);
        call->refused_by = 0;
        send_call(dispatcher, call, endpoint);
    }
}

void dispatcher_resend_due_calls(struct dispatcher *dispatcher, fp_nanos now)
{
    for (auto endpoint = dispatcher->endpoints->endpoints; endpoint; endpoint = endpoint->next) {
        for (size_t i = 0; i < RETRY_QUEUE_COUNT; i++) {
            struct retry_queue *queue = &endpoint->retry_queues[i];
            if (!queue->calls || now < queue->retry_at)
                continue;
            resend_deferred_calls(dispatcher, endpoint, queue, queue->batch_size);
            queue->batch_size = MIN(2 * queue->batch_size, MAX_RETRY_BATCH_SIZE);
            queue->retry_at = now + queue->delay;
        }
    }
    dispatcher_send_held_calls(dispatcher);
}

fp_nanos dispatcher_get_retry_time(const struct endpoint *endpoint)
{
    fp_nanos time = FP_FOREVER;
    for (size_t i = 0; i < RETRY_QUEUE_COUNT; i++) {
        if (endpoint->retry_queues[i].calls)
            time = MIN(time, endpoint->retry_queues[i].retry_at);
    }
    return time;
}

/* Routing */

static bool can_cancel_locally(const struct client_call *call)
{
    return call->is_cancel_requested && call_starts_task(call) && !call->is_in_doubt;
}

/* `refusal` is the reply with which `call->endpoint` refused the call, or nullptr. */
static void route_call(struct dispatcher *dispatcher, struct client_call *call,
                       const pb_reply *refusal)
{
    if (can_cancel_locally(call)) {
        fail_call(dispatcher, call, FP_ECANCELLED, nullptr);
        return;
    }
    if (dispatcher->is_closed) {
        fail_call(dispatcher, call, FP_ESHUTDOWN, "the client was closed");
        return;
    }
    fp_error error;
    struct route route = router_choose(dispatcher->endpoints, call, dispatcher->reconnect, &error);
    if (route.action == ROUTE_SEND) {
        const struct retry_queue *queue = get_retry_queue(route.endpoint, call);
        if (queue && queue->calls && !call_is_probing(call))
            defer_call(dispatcher, call, route.endpoint);
        else
            send_call(dispatcher, call, route.endpoint);
    } else if (route.action != ROUTE_FAIL) {
        enqueue_call(dispatcher, call, route.action == ROUTE_HOLD ? CALL_HELD : CALL_WAITING);
    } else if (refusal) {
        finish_call(dispatcher, call, refusal);
    } else {
        fail_call(dispatcher, call, error.status, error.message);
    }
}

void dispatcher_start_call(struct dispatcher *dispatcher, struct client_call *call)
{
    assert(!dispatcher->is_closed);
    call->refused_by = 0;
    /* Fast path for the common case, in which there is no choice of server. */
    struct endpoint *endpoint = dispatcher->endpoints->endpoints;
    if (!endpoint->next && endpoint->is_ready && endpoint->admission == ADMISSION_OPEN &&
        dispatcher->unsent_bytes == 0 && !call->store_id[0] && !call->search &&
        !call->is_cancel_requested)
        send_call(dispatcher, call, endpoint);
    else
        route_call(dispatcher, call, nullptr);
}

static void move_calls(struct dispatcher *dispatcher, struct client_call *const *source,
                       struct client_call **destination)
{
    while (*source) {
        struct client_call *call = *source;
        unlink_call(dispatcher, call, nullptr);
        DL_APPEND(*destination, call);
    }
}

void dispatcher_reroute_calls(struct dispatcher *dispatcher)
{
    struct client_call *calls = nullptr, *call, *next;
    move_calls(dispatcher, &dispatcher->waiting_calls, &calls);
    move_calls(dispatcher, &dispatcher->held_calls, &calls);
    for (auto endpoint = dispatcher->endpoints->endpoints; endpoint; endpoint = endpoint->next) {
        bool is_disconnected = !endpoint->is_ready || dispatcher->is_closed;
        for (size_t i = 0; i < RETRY_QUEUE_COUNT; i++) {
            if (is_disconnected || (i == RETRY_TASKS && endpoint->admission != ADMISSION_OPEN))
                move_calls(dispatcher, &endpoint->retry_queues[i].calls, &calls);
        }
    }
    DL_SORT(calls, compare_by_id);
    DL_FOREACH_SAFE (calls, call, next)
        route_call(dispatcher, call, nullptr);
}

void dispatcher_send_held_calls(struct dispatcher *dispatcher)
{
    while (dispatcher->held_calls) {
        struct client_call *call = dispatcher->held_calls;
        struct route route =
            router_choose(dispatcher->endpoints, call, dispatcher->reconnect, nullptr);
        if (route.action != ROUTE_SEND)
            return;
        unlink_call(dispatcher, call, nullptr);
        send_call(dispatcher, call, route.endpoint);
    }
}

/* Replies */

static void handle_memory_refusal(struct dispatcher *dispatcher, struct client_call *call,
                                  struct endpoint *endpoint, const pb_reply *refusal)
{
    if (can_cancel_locally(call)) {
        fail_call(dispatcher, call, FP_ECANCELLED, nullptr);
        return;
    }
    /* A task that is not bound to this server first tries another one that accepts tasks now. */
    if (call_starts_task(call) && !call->store_id[0] && !call->search) {
        call->refused_by |= endpoint->bit;
        struct route route =
            router_choose(dispatcher->endpoints, call, dispatcher->reconnect, nullptr);
        if (route.action == ROUTE_SEND && route.endpoint->admission == ADMISSION_OPEN &&
            !route.endpoint->retry_queues[RETRY_TASKS].calls) {
            send_call(dispatcher, call, route.endpoint);
            return;
        }
        call->refused_by = 0;
    }
    defer_refused_call(dispatcher, call, endpoint, refusal);
}

static void handle_task_error(struct dispatcher *dispatcher, struct client_call *call,
                              struct endpoint *endpoint, const pb_reply *reply)
{
    fp_status status = reply_get_status(reply);
    if (call_is_probing(call) && status == FP_ENOTFOUND) {
        if (call->search->epoch == dispatcher->endpoints->epoch)
            memcpy(call->search->last_probed_store_id, endpoint->store_id, STORE_ID_SIZE);
        route_call(dispatcher, call, nullptr);
        return;
    }
    /* After FP_ENOTFOUND, another server may have the pool or the function. */
    bool can_resend = reply->never_started && (reply->transient || status == FP_ENOTFOUND) &&
                      !call_is_probing(call);
    if (can_resend && endpoint_handle_refusal(endpoint, status, dispatcher->reconnect))
        dispatcher_reroute_calls(dispatcher);
    if (can_resend && status == FP_EUNAVAILABLE && endpoint->admission == ADMISSION_DRAINING) {
        route_call(dispatcher, call, reply);
    } else if (can_resend && !call->store_id[0]) {
        call->refused_by |= endpoint->bit;
        route_call(dispatcher, call, reply);
    } else {
        finish_call(dispatcher, call, reply);
    }
}

void dispatcher_handle_reply(struct dispatcher *dispatcher, struct endpoint *endpoint,
                             const pb_reply *reply)
{
    assert(endpoint);
    struct id_entry *entry = id_map_find(&dispatcher->sent_by_id, reply->id);
    struct client_call *call = entry ? CONTAINER_OF(entry, struct client_call, entry) : nullptr;
    if (!call || call->endpoint != endpoint)
        return;
    unlink_call(dispatcher, call, reply);
    if (reply->code == PB(CODE__OK)) {
        finish_call(dispatcher, call, reply);
        if (dispatcher->unsent_bytes == 0)
            return;
        /* The server has released memory, or has just had enough for a task. */
        bool is_await = call->method == PB(CALL__METHOD_AWAIT);
        if (is_await)
            resend_deferred_calls(dispatcher, endpoint, &endpoint->retry_queues[RETRY_AWAITS], 1);
        if (is_await || call_starts_task(call))
            resend_deferred_calls(dispatcher, endpoint, &endpoint->retry_queues[RETRY_TASKS], 1);
    } else if (reply->retry_after_ms && get_retry_queue(endpoint, call)) {
        handle_memory_refusal(dispatcher, call, endpoint, reply);
    } else if (call_starts_task(call)) {
        handle_task_error(dispatcher, call, endpoint, reply);
    } else {
        finish_call(dispatcher, call, reply);
    }
}

void dispatcher_handle_disconnection(struct dispatcher *dispatcher, struct endpoint *endpoint)
{
    while (endpoint->sent_calls) {
        struct client_call *call = endpoint->sent_calls;
        unlink_call(dispatcher, call, nullptr);
        bool is_invoke = call->method == PB(CALL__METHOD_INVOKE);
        bool had_no_effect = call_is_probing(call) || (endpoint->exited_cleanly && is_invoke);
        if (!had_no_effect) {
            call->is_in_doubt = true;
            memcpy(call->store_id, endpoint->store_id, STORE_ID_SIZE);
        }
        if (had_no_effect || method_find(call->method)->is_idempotent || dispatcher->is_closed) {
            enqueue_call(dispatcher, call, CALL_WAITING);
            continue;
        }
        fp_error error;
        fp_error_set(&error, endpoint->last_error.status, "lost the connection to %s: %s. %s",
                     endpoint->url, endpoint->last_error.message,
                     is_invoke ? "The task may have run; only submitted tasks survive a "
                                 "disconnection"
                               : "The server may have executed the request");
        fail_call(dispatcher, call, error.status, error.message);
    }
}

/* Cancellation */

void dispatcher_abandon_call(struct dispatcher *dispatcher, struct client_call *call)
{
    if (call->state != CALL_IDLE) {
        unlink_call(dispatcher, call, nullptr);
        fail_call(dispatcher, call, FP_ECANCELLED, nullptr);
    }
}

void dispatcher_cancel_task(struct dispatcher *dispatcher, struct client_call *call, bool interrupt)
{
    call->is_cancel_requested = true;
    if (call->state == CALL_SENT && call->method == PB(CALL__METHOD_INVOKE)) {
        pb_cancel_request cancel = PB(CANCEL_REQUEST__INIT);
        cancel.call_id = call->entry.id;
        cancel.no_interrupt = !interrupt;
        endpoint_send_control_call(call->endpoint, IGNORED_REPLY_ID, PB(CALL__METHOD_CANCEL),
                                   &cancel.base);
    } else if (call->state != CALL_SENT && call->state != CALL_IDLE && can_cancel_locally(call)) {
        dispatcher_abandon_call(dispatcher, call);
        dispatcher_send_held_calls(dispatcher);
    }
}

void dispatcher_close(struct dispatcher *dispatcher)
{
    dispatcher->is_closed = true;
    for (auto endpoint = dispatcher->endpoints->endpoints; endpoint; endpoint = endpoint->next)
        dispatcher_handle_disconnection(dispatcher, endpoint);
    dispatcher_reroute_calls(dispatcher);
    assert(dispatcher->unsent_bytes == 0 && dispatcher->sent_by_id.count == 0);
}
