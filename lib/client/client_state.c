#include "client/client_state.h"

#include <assert.h>
#include <time.h>
#include <utlist.h>

constexpr size_t FLUSH_BATCH_SIZE = 16;

static thread_local fp_client *callback_owner;
static thread_local bool has_deferred_flush; /* of `callback_owner` */

/* Releases the lock. Returns true if more connections may need a flush. */
static bool unlock_and_flush_batch(fp_client *client)
{
    struct connection *connections[FLUSH_BATCH_SIZE];
    size_t count = 0;
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->unflushed_bytes && count < FLUSH_BATCH_SIZE) {
            endpoint->unflushed_bytes = 0;
            connection_retain(connections[count++] = endpoint->connection);
        }
    }
    pthread_mutex_unlock(&client->lock);
    for (size_t i = 0; i < count; i++) {
        connection_flush(connections[i]);
        connection_release(connections[i]);
    }
    return count == FLUSH_BATCH_SIZE;
}

void client_unlock(fp_client *client)
{
    struct client_call *finished_calls = client->dispatcher.finished_calls, *call, *next;
    client->dispatcher.finished_calls = nullptr;
    if (client->blocked_producer_count && client->dispatcher.unsent_bytes <= UNSENT_LOW_WATERMARK)
        pthread_cond_broadcast(&client->state_changed);
    while (unlock_and_flush_batch(client))
        client_lock(client);
    DL_FOREACH_SAFE (finished_calls, call, next)
        call_complete(call);
}

void client_unlock_without_flush(fp_client *client)
{
    assert(!client->dispatcher.finished_calls);
    pthread_mutex_unlock(&client->lock);
}

void client_defer_flush(fp_client *client)
{
    assert(callback_owner == client);
    has_deferred_flush = true;
}

void client_enter_callback(fp_client *client)
{
    callback_owner = client;
    client_lock(client);
}

void client_leave_callback(fp_client *client)
{
    client_unlock(client);
    while (has_deferred_flush) {
        has_deferred_flush = false;
        client_lock(client);
        client_unlock(client);
    }
    callback_owner = nullptr;
}

fp_client *client_get_callback_owner(void)
{
    return callback_owner;
}

bool client_wait_for_change(fp_client *client, fp_nanos deadline)
{
    assert(!client->dispatcher.finished_calls);
    if (deadline == FP_FOREVER)
        return pthread_cond_wait(&client->state_changed, &client->lock) == 0;
    struct timespec time = {deadline / FP_SECOND, deadline % FP_SECOND};
    return pthread_cond_timedwait(&client->state_changed, &client->lock, &time) == 0;
}
