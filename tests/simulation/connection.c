#include "connection.h"

#include "api/api.h"
#include "base/container_of.h"
#include "fiber.h"
#include "history.h"
#include "protocol/arena.h"
#include "protocol/envelope.h"
#include "token.h"
#include "transport/nng/nng_transport.h"
#include "wrap.h"

constexpr size_t MAX_CONNECTIONS = 128;
constexpr size_t MAX_FRAME_SIZE = 128 << 10;
constexpr fp_nanos MAX_LATENCY = 200 * FP_MICROSECOND;
constexpr fp_nanos MAX_CUT_DETECTION_TIME = 200 * FP_MILLISECOND;

struct simulated_connection {
    struct endpoint endpoint;
    struct reply_sink sink;
    reply_handler *handler;
    void *arg;
    struct fiber *fiber;  /* nullptr once its process has ended */
    struct buffer unread; /* a packed Request */
    bool is_cut, is_dispatching;
};

static struct simulated_connection connections[MAX_CONNECTIONS];
static size_t connection_count;

static struct {
    struct transport base;
    struct event_lock *lock;
    struct service *service; /* nullptr unless it accepts connections */
    unsigned open_count;
} transport;

/* ---- The endpoint ---- */

/* A reply may contain packed parts, so it is decoded as a client would decode it. */
static void send_reply(struct simulated_connection *connection, const pb_reply *reply)
{
    if (!reply || connection->is_cut)
        return;
    static uint8_t frame[MAX_FRAME_SIZE];
    CHECK(pb(reply__get_packed_size)(reply) <= sizeof frame, "a reply exceeds MAX_FRAME_SIZE");
    struct arena arena;
    fp_bytes packed = {frame, pb(reply__pack)(reply, frame)};
    reply = (const pb_reply *)arena_unpack(&arena, &pb(reply__descriptor), packed);
    CHECK(reply, "the server sent a malformed reply");
    connection->handler(connection->arg, reply);
    arena_fini(&arena);
}

static void finish_call(struct reply_sink *sink, const pb_reply *reply)
{
    send_reply(CONTAINER_OF(sink, struct simulated_connection, sink), reply);
}

static bool is_congested(struct endpoint *)
{
    return random_chance(5);
}

static bool configure_endpoint(struct endpoint *, const pb_hello_request *)
{
    return true;
}

static void send_notice(struct endpoint *endpoint, const pb_reply *notice)
{
    send_reply(CONTAINER_OF(endpoint, struct simulated_connection, endpoint), notice);
}

static void close_endpoint(struct endpoint *endpoint, const fp_error *)
{
    connection_cut(CONTAINER_OF(endpoint, struct simulated_connection, endpoint));
}

/* ---- The server's side ---- */

static void dispatch_unread_calls(struct simulated_connection *connection, struct session *session)
{
    struct arena arena;
    fp_bytes frame = {connection->unread.data, connection->unread.len};
    const pb_request *request =
        (const pb_request *)arena_unpack(&arena, &pb(request__descriptor), frame);
    connection->unread.len = 0;
    connection->is_dispatching = true;
    api_dispatch(session, request->calls, request->n_calls, &connection->sink);
    connection->is_dispatching = false;
    arena_fini(&arena);
}

static void *serve_connection(void *arg)
{
    struct simulated_connection *connection = arg;
    struct session *session = nullptr;
    event_lock_acquire(transport.lock);
    if (!transport.service || api_open_session(transport.service, simulated_token.public_key,
                                               &connection->endpoint, &session, nullptr) != FP_OK)
        connection->is_cut = true;
    event_lock_release(transport.lock);

    while (!connection->is_cut) {
        if (connection->unread.len == 0)
            fiber_wait(connection, FP_FOREVER);
        fiber_sleep(random_duration(MAX_LATENCY));
        if (!connection->is_cut)
            dispatch_unread_calls(connection, session);
    }
    fiber_sleep(random_duration(MAX_CUT_DETECTION_TIME));

    event_lock_acquire(transport.lock);
    if (session)
        api_close_session(session, &(fp_error){FP_EUNAVAILABLE, "the connection was cut"});
    transport.open_count--;
    event_lock_release(transport.lock);
    return nullptr;
}

static void start_transport(struct transport *, struct service *service)
{
    transport.service = service;
}

static void stop_transport(struct transport *, bool)
{
    transport.service = nullptr;
}

static bool has_connections(const struct transport *)
{
    return transport.open_count > 0;
}

static void free_transport(struct transport *)
{
    FOR_EACH (connection, connections, connection_count) {
        if (connection->fiber)
            fiber_join(connection->fiber);
    }
}

WRAP(fp_status, nng_transport_new, const struct config *, const struct registry *,
     struct runtime *runtime, const struct keypair *, struct transport **result, fp_error *)
{
    static const struct transport_operations operations = {start_transport, stop_transport,
                                                           has_connections, free_transport};
    transport.base.operations = &operations;
    transport.lock = &runtime->lock;
    *result = &transport.base;
    return FP_OK;
}

/* ---- The client's side ---- */

struct simulated_connection *connection_open(reply_handler *handler, void *arg)
{
    static const struct endpoint_operations operations = {is_congested, configure_endpoint,
                                                          send_notice, close_endpoint};
    if (!transport.service)
        return nullptr;
    CHECK(connection_count < MAX_CONNECTIONS, "the clients opened more than %zu connections",
          MAX_CONNECTIONS);
    struct simulated_connection *connection = &connections[connection_count++];
    *connection =
        (struct simulated_connection){.endpoint = {&operations},
                                      .sink = {finish_call},
                                      .handler = handler,
                                      .arg = arg,
                                      .fiber = fiber_create(serve_connection, connection)};
    transport.open_count++;
    return connection;
}

void connection_send_call(struct simulated_connection *connection, const pb_call *call)
{
    CHECK(envelope_append(&connection->unread, &call->base), "out of memory");
    fiber_wake(connection);
}

void connection_cut(struct simulated_connection *connection)
{
    connection->is_cut = true;
    fiber_wake(connection);
}

bool connection_is_closed(const struct simulated_connection *connection)
{
    return connection->is_cut && !connection->is_dispatching;
}

void connection_close_all(void)
{
    transport.service = nullptr;
    transport.open_count = 0;
    FOR_EACH (connection, connections, connection_count) {
        connection->fiber = nullptr;
        connection->is_cut = true;
        connection->is_dispatching = false;
    }
}

void connection_reset_all(void)
{
    while (connection_count > 0)
        buffer_fini(&connections[--connection_count].unread);
}
