#include "client/call_control.h"

#include "client/client_state.h"

#include <endian.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t FLUSH_THRESHOLD = (size_t)32 << 10;
constexpr fp_nanos MAX_GAP_IN_BATCH = 2 * FP_MICROSECOND;
constexpr fp_nanos MAX_BATCH_DELAY = 200 * FP_MICROSECOND;

fp_status client_check_may_block(fp_error *error)
{
    if (!client_get_callback_owner())
        return FP_OK;
    return fp_error_set(error, FP_EDEADLOCK,
                        "a remote future's callback must not wait for a server");
}

uint64_t client_new_call_id(fp_client *client)
{
    return atomic_fetch_add_explicit(&client->next_call_id, 1, memory_order_relaxed);
}

void client_new_request_id(fp_client *client, uint8_t id[REQUEST_ID_SIZE])
{
    uint64_t counter =
        htobe64(atomic_fetch_add_explicit(&client->submit_count, 1, memory_order_relaxed));
    static_assert(REQUEST_ID_SIZE == REQUEST_ID_PREFIX_SIZE + sizeof counter);
    memcpy(id, client->request_id_prefix, REQUEST_ID_PREFIX_SIZE);
    memcpy(id + REQUEST_ID_PREFIX_SIZE, &counter, sizeof counter);
}

/* Waking this thread tends to preempt the producer after its first call, so yield while the
 * producer keeps starting calls. */
static void wait_for_end_of_batch(fp_client *client)
{
    fp_nanos now = fp_now(), deadline = now + MAX_BATCH_DELAY, last_call_at = now;
    uint64_t previous_id = client->next_call_id;
    while (now < deadline && now - last_call_at < MAX_GAP_IN_BATCH) {
        sched_yield();
        now = fp_now();
        uint64_t id = client->next_call_id;
        last_call_at = id != previous_id ? now : last_call_at;
        previous_id = id;
    }
}

static fp_status run_scheduled_flush(void *arg, fp_token *, void **)
{
    fp_client *client = arg;
    wait_for_end_of_batch(client);
    client_enter_callback(client);
    client->is_flush_scheduled = false;
    client_leave_callback(client);
    return FP_OK;
}

/* A write costs far more than a call, so a call that joins others in flight is flushed by another
 * thread, together with those that this thread starts in the meantime. */
static void unlock_and_schedule_flush(fp_client *client, bool is_in_own_callback)
{
    if (is_in_own_callback)
        client_defer_flush(client);
    bool needs_job = !is_in_own_callback && !client->is_flush_scheduled;
    client->is_flush_scheduled |= needs_job;
    client_unlock_without_flush(client);
    if (needs_job && fp_pool_execute(client->timers, &(fp_job){.run = run_scheduled_flush,
                                                               .arg = client}) != FP_OK) {
        client_lock(client);
        client->is_flush_scheduled = false;
        client_unlock(client);
    }
}

static void unlock_and_wait_for_drain(fp_client *client, struct connection *connection)
{
    uint64_t epoch = client->endpoints.epoch;
    connection_retain(connection);
    client_unlock(client);
    client_lock(client);
    while (!client->dispatcher.is_closed && client->endpoints.epoch == epoch &&
           connection_is_congested(connection))
        client_wait_for_change(client, FP_FOREVER);
    client_unlock_without_flush(client);
    connection_release(connection);
}

static void unlock_and_wait_for_low_watermark(fp_client *client)
{
    client_unlock(client);
    client_lock(client);
    client->blocked_producer_count++;
    while (client->dispatcher.unsent_bytes > UNSENT_LOW_WATERMARK)
        client_wait_for_change(client, FP_FOREVER);
    client->blocked_producer_count--;
    client_unlock_without_flush(client);
}

fp_status client_start_call(fp_client *client, struct client_call *call, enum flush_policy policy,
                            fp_error *error)
{
    client_lock(client);
    if (client->dispatcher.is_closed) {
        client_unlock_without_flush(client);
        return fp_error_set(error, FP_ESHUTDOWN, "the client was closed");
    }
    dispatcher_start_call(&client->dispatcher, call);
    struct endpoint *endpoint = call->state == CALL_SENT ? call->endpoint : nullptr;
    const fp_client *callback_owner = client_get_callback_owner();
    bool may_block = policy == FLUSH_BATCHED && !callback_owner;
    if (may_block && endpoint && connection_is_congested(endpoint->connection))
        unlock_and_wait_for_drain(client, endpoint->connection);
    else if (may_block && !endpoint && client->dispatcher.unsent_bytes > 2 * UNSENT_LOW_WATERMARK)
        unlock_and_wait_for_low_watermark(client);
    else if (policy == FLUSH_BATCHED && endpoint && endpoint->unflushed_bytes < FLUSH_THRESHOLD &&
             (endpoint->sent_calls != call || callback_owner))
        unlock_and_schedule_flush(client, callback_owner == client);
    else
        client_unlock(client);
    return FP_OK;
}

struct detached_call {
    struct client_call call;
    fp_client *client;
    uint8_t packed[];
};

static void free_detached_call(struct client_call *call, const pb_reply *, const fp_error *)
{
    struct detached_call *detached = CONTAINER_OF(call, struct detached_call, call);
    fp_client *client = detached->client;
    free(detached);
    client_lock(client);
    if (--client->detached_call_count == 0)
        pthread_cond_broadcast(&client->state_changed);
    client_unlock_without_flush(client);
}

bool client_start_detached_call(fp_client *client, const char *store_id, pb_call *message)
{
    message->id = client_new_call_id(client);
    struct envelope_layout layout = envelope_measure(&message->base);
    struct detached_call *detached = calloc(1, sizeof *detached + layout.size);
    if (!detached)
        return false;
    struct client_call *call = &detached->call;
    detached->client = client;
    call_prepare(call, message, &layout, detached->packed);
    call->on_complete = free_detached_call;
    snprintf(call->store_id, sizeof call->store_id, "%s", store_id);
    client_lock(client);
    client->detached_call_count++;
    client_unlock_without_flush(client);
    if (client_start_call(client, call, FLUSH_IMMEDIATE, nullptr) == FP_OK)
        return true;
    free_detached_call(call, nullptr, nullptr);
    return false;
}

void client_abandon_call(fp_client *client, struct client_call *call)
{
    client_lock(client);
    dispatcher_abandon_call(&client->dispatcher, call);
    client_unlock(client);
}

void client_cancel_task(fp_client *client, struct client_call *call, bool interrupt)
{
    client_lock(client);
    dispatcher_cancel_task(&client->dispatcher, call, interrupt);
    client_unlock(client);
}
