#include "client/endpoint.h"

#include "protocol/status_mapping.h"

#include <assert.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

constexpr fp_nanos INITIAL_BACKOFF = 20 * FP_MILLISECOND;
constexpr fp_nanos MAX_BACKOFF = FP_SECOND;
constexpr fp_nanos REJECTED_BACKOFF = 5 * FP_SECOND; /* after an error that a retry would repeat */

/* Small results share a delayed Acknowledge, which keeps it off the path of sequential calls. */
constexpr fp_nanos ACKNOWLEDGE_DELAY = 10 * FP_MILLISECOND;
constexpr size_t LARGE_RESULT_BYTES = (size_t)16 << 10;

struct endpoint *endpoint_new(const char *url, struct host_name *name, int family)
{
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return nullptr;
    *endpoint = (struct endpoint){
        .name = name,
        .family = family,
        .is_first_attempt = true,
        .backoff = INITIAL_BACKOFF,
        .acknowledge_at = FP_FOREVER,
        .load.tie_breaker = randombytes_random(),
    };
    snprintf(endpoint->url, sizeof endpoint->url, "%s", url);
    fp_error_set(&endpoint->last_error, FP_EUNAVAILABLE, "%s",
                 endpoint_is_placeholder(endpoint) ? "the name lookup has not finished"
                                                   : "it has not responded yet");
    return endpoint;
}

bool endpoint_has_unused_family(const struct endpoint *endpoint)
{
    return endpoint->name && endpoint->name->family && endpoint->family != endpoint->name->family;
}

/* Control calls */

void endpoint_send_control_call(struct endpoint *endpoint, enum reserved_call_id id,
                                pb_call_case method, ProtobufCMessage *body)
{
    assert(endpoint->connection && id < FIRST_CALL_ID);
    pb_call call = PB(CALL__INIT);
    call.id = id;
    call.method_case = method;
    call.ping = (pb_empty *)body; /* every member of the oneof points to a message */
    connection_queue_message(endpoint->connection, &call.base);
    endpoint->unflushed_bytes++;
}

void endpoint_send_hello(struct endpoint *endpoint, fp_nanos heartbeat)
{
    pb_hello_request hello = PB(HELLO_REQUEST__INIT);
    hello.coalesce = hello.acknowledge_results = true;
    hello.heartbeat_ms = (uint32_t)(heartbeat / FP_MILLISECOND);
    endpoint_send_control_call(endpoint, HELLO_ID, PB(CALL__METHOD_HELLO), &hello.base);
    load_record_ping_sent(&endpoint->load);
}

void endpoint_send_ping(struct endpoint *endpoint)
{
    pb_empty empty = PB(EMPTY__INIT);
    endpoint_send_control_call(endpoint, PING_ID, PB(CALL__METHOD_PING), &empty.base);
    load_record_ping_sent(&endpoint->load);
}

/* Connection state */

const pb_server_info *endpoint_get_server_info(const pb_reply *reply)
{
    if (reply->body_case != PB(REPLY__BODY_SERVER) || !reply->server)
        return nullptr;
    const char *store_id = reply->server->store_id;
    size_t length = strspn(store_id, STORE_ID_ALPHABET);
    return length > 0 && length < STORE_ID_SIZE && !store_id[length] ? reply->server : nullptr;
}

void endpoint_mark_ready(struct endpoint *endpoint, const pb_server_info *info)
{
    assert(endpoint->connection && !endpoint->is_ready && !endpoint->sent_calls);
    endpoint->admission = info->accepting ? ADMISSION_OPEN : ADMISSION_CLOSED;
    if (!info->accepting && !endpoint->is_awaited) {
        pb_pool_selector all_pools = PB(POOL_SELECTOR__INIT);
        endpoint_send_control_call(endpoint, EXIT_CHECK_ID, PB(CALL__METHOD_STATS),
                                   &all_pools.base);
        endpoint->admission = ADMISSION_CHECKING;
    }
    snprintf(endpoint->store_id, sizeof endpoint->store_id, "%s", info->store_id);
    endpoint->is_ready = true;
    endpoint->is_alias = true; /* until endpoint_set_update finds no other for this store */
    endpoint->is_first_attempt = endpoint->is_awaited = endpoint->exited_cleanly = false;
    endpoint->max_payload = info->max_payload;
    endpoint->ignores_limits = !info->confinement;
    endpoint->uses_acknowledgements = info->acknowledge_results;
    load_record_ping_reply(&endpoint->load, info);
}

static void start_reconnect_timeout(struct endpoint *endpoint, fp_nanos reconnect)
{
    endpoint->is_awaited = reconnect > 0;
    endpoint->reconnect_deadline = fp_deadline(reconnect);
}

static bool is_permanent_error(fp_status status)
{
    return status == FP_EUNAUTHENTICATED || status == FP_EDENIED || status == FP_EPROTOCOL ||
           status == FP_EINVAL || status == FP_ELIMIT;
}

void endpoint_mark_disconnected(struct endpoint *endpoint, const fp_error *reason,
                                fp_nanos reconnect)
{
    bool is_rejected = is_permanent_error(reason->status);
    fp_error_set(&endpoint->last_error, is_rejected ? reason->status : FP_EUNAVAILABLE, "%s",
                 reason->message);
    if (endpoint->is_ready && endpoint->admission != ADMISSION_CHECKING)
        start_reconnect_timeout(endpoint, reconnect);
    if (is_rejected) {
        endpoint->is_awaited = false;
        endpoint->backoff = REJECTED_BACKOFF;
    }
    endpoint->connection = nullptr;
    endpoint->is_ready = endpoint->is_first_attempt = endpoint->uses_acknowledgements = false;
    endpoint->unflushed_bytes = endpoint->reply_count = endpoint->pending_acknowledgements = 0;
    endpoint->acknowledge_at = FP_FOREVER;

    /* Jitter prevents all clients of a restarted server from reconnecting simultaneously. */
    uint32_t half_us = (uint32_t)(endpoint->backoff / FP_MICROSECOND / 2);
    endpoint->dial_at = fp_deadline((half_us + randombytes_uniform(half_us)) * FP_MICROSECOND);
    endpoint->backoff = MIN(2 * endpoint->backoff, MAX_BACKOFF);
}

/* Admission state */

static bool set_admission(struct endpoint *endpoint, enum admission_state state, fp_nanos reconnect)
{
    /* A server that was shut down later reports that it is stopping, but will not restart. */
    if (endpoint->admission == state || endpoint->admission == ADMISSION_SHUT_DOWN)
        return false;
    endpoint->admission = state;
    if (state == ADMISSION_DRAINING)
        start_reconnect_timeout(endpoint, reconnect);
    return true;
}

bool endpoint_handle_notice(struct endpoint *endpoint, const pb_reply *notice, fp_nanos reconnect)
{
    fp_status status = reply_get_status(notice);
    endpoint->exited_cleanly |= notice->never_started;
    if (status == FP_ESHUTDOWN)
        return set_admission(endpoint, ADMISSION_SHUT_DOWN, reconnect);
    if (status != FP_EUNAVAILABLE || !notice->transient)
        return false;
    /* The notice without `never_started` is sent when a server starts to stop. If admission was
     * closed before that, the cause was Shutdown. */
    bool was_closed =
        endpoint->admission == ADMISSION_CHECKING || endpoint->admission == ADMISSION_CLOSED;
    bool is_exiting = endpoint->admission == ADMISSION_CHECKING && notice->never_started;
    bool is_shut_down = is_exiting || (was_closed && !notice->never_started);
    return set_admission(endpoint, is_shut_down ? ADMISSION_SHUT_DOWN : ADMISSION_DRAINING,
                         reconnect);
}

/* A server whose pools have all terminated is about to exit, and no longer reports why. A client
 * that connected a moment later would find no server, so this one does not wait for it either. */
bool endpoint_handle_exit_check(struct endpoint *endpoint, const pb_reply *reply)
{
    if (endpoint->admission != ADMISSION_CHECKING)
        return false;
    bool is_exiting = reply->body_case == PB(REPLY__BODY_STATS) && reply->stats;
    for (size_t i = 0; is_exiting && i < reply->stats->n_pools; i++)
        is_exiting = strcmp(reply->stats->pools[i]->state, "terminated") == 0;
    return set_admission(endpoint, is_exiting ? ADMISSION_SHUT_DOWN : ADMISSION_CLOSED, 0);
}

bool endpoint_handle_refusal(struct endpoint *endpoint, fp_status status, fp_nanos reconnect)
{
    if (endpoint->admission != ADMISSION_CLOSED)
        return false;
    if (status == FP_ESHUTDOWN)
        return set_admission(endpoint, ADMISSION_SHUT_DOWN, reconnect);
    return status == FP_EUNAVAILABLE && set_admission(endpoint, ADMISSION_DRAINING, reconnect);
}

/* Acknowledgements */

static fp_nanos get_task_acknowledge_delay(const pb_task_info *task)
{
    if (!task || !task->result || !pb_state_is_final(task->state))
        return FP_FOREVER;
    size_t size = task->result->output.len + task->result->log.len;
    return size >= LARGE_RESULT_BYTES ? 0 : ACKNOWLEDGE_DELAY;
}

/* Returns FP_FOREVER if `reply` has no final result of a stored task. */
static fp_nanos get_acknowledge_delay(const pb_reply *reply)
{
    fp_nanos delay = FP_FOREVER;
    if (reply->body_case == PB(REPLY__BODY_TASK))
        delay = get_task_acknowledge_delay(reply->task);
    else if (reply->body_case == PB(REPLY__BODY_CHUNK) && reply->chunk && reply->chunk->ended)
        delay = 0;
    else if (reply->body_case == PB(REPLY__BODY_TASKS) && reply->tasks)
        for (size_t i = 0; i < reply->tasks->n_tasks; i++)
            delay = MIN(delay, get_task_acknowledge_delay(reply->tasks->tasks[i]));
    return delay;
}

void endpoint_record_reply(struct endpoint *endpoint, const pb_reply *reply)
{
    endpoint->reply_count++;
    if (reply->id >= FIRST_CALL_ID)
        endpoint->backoff = INITIAL_BACKOFF;
    else if (reply->id == ACKNOWLEDGE_ID && endpoint->pending_acknowledgements > 0)
        endpoint->pending_acknowledgements--;
    fp_nanos delay = endpoint->uses_acknowledgements ? get_acknowledge_delay(reply) : FP_FOREVER;
    if (delay == 0)
        endpoint->acknowledge_at = 0;
    else if (delay != FP_FOREVER && endpoint->acknowledge_at == FP_FOREVER)
        endpoint->acknowledge_at = fp_deadline(delay);
}

void endpoint_acknowledge_if_due(struct endpoint *endpoint, fp_nanos time)
{
    if (endpoint->acknowledge_at >= time)
        return;
    pb_acknowledge_request request = PB(ACKNOWLEDGE_REQUEST__INIT);
    request.reply_count = endpoint->reply_count;
    endpoint_send_control_call(endpoint, ACKNOWLEDGE_ID, PB(CALL__METHOD_ACKNOWLEDGE),
                               &request.base);
    endpoint->pending_acknowledgements++;
    endpoint->acknowledge_at = FP_FOREVER;
}
