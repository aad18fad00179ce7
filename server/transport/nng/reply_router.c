#include "transport/nng/reply_router.h"

#include "base/container_of.h"
#include "protocol/envelope.h"
#include "runtime/clock.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* One request frame and the replies to its calls so far. */
struct exchange {
    struct id_entry entry;
    struct reply_sink sink;
    struct reply_router *router;
    struct frame_route route;
    struct buffer replies;
    size_t pending_count;
};

static void flush_and_release(void *connection)
{
    connection_flush(connection);
    connection_release(connection);
}

/* Encryption and the socket write happen after the lock is released, once for each hold. */
static void flush_after_unlock(struct reply_router *router)
{
    uint64_t hold_id = event_lock_get_hold_id(router->lock);
    if (router->flush_hold_id == hold_id)
        return;
    router->flush_hold_id = hold_id;
    connection_retain(router->connection);
    event_lock_add_unlock_action(router->lock,
                                 (struct unlock_action){flush_and_release, router->connection});
}

static void queue_reply(struct reply_router *router, const pb_reply *reply)
{
    connection_queue_message(router->connection, &reply->base);
    flush_after_unlock(router);
}

static void send_coalesced(struct reply_sink *sink, const pb_reply *reply)
{
    if (reply)
        queue_reply(CONTAINER_OF(sink, struct reply_router, coalescing_sink), reply);
}

void reply_router_send_notice(struct reply_router *router, const pb_reply *notice)
{
    if (router->coalesces)
        queue_reply(router, notice);
}

static void buffer_reply(struct exchange *exchange, const pb_reply *reply)
{
    struct reply_router *router = exchange->router;
    size_t previous_length = exchange->replies.len;
    if (router->buffered_bytes > router->max_buffered_bytes)
        connection_close_gracefully(router->connection, FP_ELIMIT,
                                    "the replies to unfinished requests are over --max-unsent");
    else if (!envelope_append(&exchange->replies, &reply->base))
        connection_close(router->connection, FP_ENOMEM, "out of memory");
    router->buffered_bytes += exchange->replies.len - previous_length;
}

static void finish_exchange(struct exchange *exchange)
{
    struct reply_router *router = exchange->router;
    connection_queue_frame(router->connection, &exchange->route,
                           (fp_bytes){exchange->replies.data, exchange->replies.len});
    flush_after_unlock(router);
    id_map_remove(&router->exchanges, &exchange->entry);
    router->buffered_bytes -= exchange->replies.len;
    buffer_fini(&exchange->replies);
    free(exchange);
}

static void finish_exchange_call(struct reply_sink *sink, const pb_reply *reply)
{
    struct exchange *exchange = CONTAINER_OF(sink, struct exchange, sink);
    if (reply)
        buffer_reply(exchange, reply);
    if (--exchange->pending_count == 0)
        finish_exchange(exchange);
}

/* `route_hash` is keyed, so equal hashes mean equal routes and a client cannot force collisions. */
static struct reply_sink *open_exchange(struct reply_router *router,
                                        const struct frame_route *route, uint64_t route_hash,
                                        size_t call_count)
{
    if (id_map_find(&router->exchanges, route_hash))
        return nullptr;
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        connection_close(router->connection, FP_ENOMEM, "out of memory");
        return nullptr;
    }
    *exchange = (struct exchange){.entry.id = route_hash,
                                  .sink = {finish_exchange_call},
                                  .router = router,
                                  .route = *route,
                                  .pending_count = call_count};
    id_map_add(&router->exchanges, &exchange->entry);
    if (call_count > 0)
        return &exchange->sink;
    finish_exchange(exchange);
    return nullptr;
}

/* Only the receiving thread writes `coalesces`, under the lock, so it reads it without. */
struct reply_sink *reply_router_open_sink(struct reply_router *router,
                                          const struct frame_route *route,
                                          const pb_request *request)
{
    bool starts_with_hello =
        request->n_calls > 0 && request->calls[0]->method_case == PB(CALL__METHOD_HELLO);
    if (starts_with_hello ? request->calls[0]->hello->coalesce : router->coalesces)
        return &router->coalescing_sink;
    static_assert(sizeof router->hash_key == crypto_shorthash_KEYBYTES);
    uint64_t route_hash;
    crypto_shorthash((uint8_t *)&route_hash, route->ids, route->len, router->hash_key);
    event_lock_acquire(router->lock);
    struct reply_sink *sink = open_exchange(router, route, route_hash, request->n_calls);
    event_lock_release(router->lock);
    return sink;
}

bool reply_router_configure(struct reply_router *router, const pb_hello_request *hello)
{
    router->coalesces = hello->coalesce;
    connection_set_heartbeat(router->connection, clock_convert_ms(hello->heartbeat_ms));
    return router->coalesces && router->exchanges.count == 0;
}

void reply_router_init(struct reply_router *router, struct event_lock *lock,
                       uint64_t max_buffered_bytes)
{
    *router = (struct reply_router){.lock = lock,
                                    .coalescing_sink = {send_coalesced},
                                    .max_buffered_bytes = max_buffered_bytes};
    randombytes_buf(router->hash_key, sizeof router->hash_key);
}

void reply_router_fini(struct reply_router *router)
{
    assert(router->exchanges.count == 0);
    id_map_fini(&router->exchanges);
    connection_release(router->connection);
}
