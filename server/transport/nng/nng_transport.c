/* The lock guards all mutable state here. */
#include "transport/nng/nng_transport.h"

#include "api/api.h"
#include "base/container_of.h"
#include "text/file.h"
#include "transport/listener.h"
#include "transport/nng/reply_router.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <utlist.h>

struct peer_list {
    struct peer *head;
    uint64_t count;
};

struct nng_transport {
    struct transport base;
    const struct config *config;
    struct runtime *runtime;
    const struct keypair *server_keys;
    const struct registry *registry;
    struct connection_settings connection_settings;
    struct service *service;      /* nullptr until it is started */
    struct buffer early_streams;  /* struct net_stream *, accepted before that */
    struct peer_list handshaking; /* oldest first; includes peers that are being refused */
    struct peer_list established; /* have a session, or were closed during their handshake */
    bool is_stopped;
    struct stream_listener *listeners[];
};

struct peer {
    struct peer *prev, *next;
    struct peer_list *list;
    struct nng_transport *transport;
    struct endpoint endpoint;
    struct session *session; /* nullptr unless it is authenticated */
    struct reply_router router;
};

static void move_peer(struct peer *peer, struct peer_list *list)
{
    if (peer->list) {
        DL_DELETE(peer->list->head, peer);
        peer->list->count--;
    }
    peer->list = list;
    if (list) {
        DL_APPEND(list->head, peer);
        list->count++;
    }
}

/* The endpoint */

static struct reply_router *get_router(struct endpoint *endpoint)
{
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the endpoint is part of a peer
    return &CONTAINER_OF(endpoint, struct peer, endpoint)->router;
}

static bool is_congested(struct endpoint *endpoint)
{
    return connection_is_congested(get_router(endpoint)->connection);
}

static bool apply_hello(struct endpoint *endpoint, const pb_hello_request *hello)
{
    return reply_router_configure(get_router(endpoint), hello);
}

static void send_notice(struct endpoint *endpoint, const pb_reply *notice)
{
    reply_router_send_notice(get_router(endpoint), notice);
}

static void close_gracefully(struct endpoint *endpoint, const fp_error *reason)
{
    connection_close_gracefully(get_router(endpoint)->connection, reason->status, reason->message);
}

/* The connection's handlers */

static void handle_opened(void *arg, const struct connection_peer *identity)
{
    struct peer *peer = arg;
    struct nng_transport *transport = peer->transport;
    fp_error error;
    event_lock_acquire(&transport->runtime->lock);
    if (api_open_session(transport->service, identity->local ? nullptr : identity->public_key,
                         &peer->endpoint, &peer->session, &error) == FP_OK) {
        move_peer(peer, &transport->established);
    } else {
        log_warn("refused a connection", LOG_TEXT("cause", error.message));
        close_gracefully(&peer->endpoint, &error);
    }
    event_lock_release(&transport->runtime->lock);
}

static void handle_received(void *arg, const struct frame_route *route,
                            const ProtobufCMessage *message)
{
    struct peer *peer = arg;
    const pb_request *request = (const pb_request *)message;
    struct reply_sink *sink =
        peer->session ? reply_router_open_sink(&peer->router, route, request) : nullptr;
    if (sink)
        api_dispatch(peer->session, request->calls, request->n_calls, sink);
}

static void handle_closed(void *arg, const fp_error *reason)
{
    struct peer *peer = arg;
    struct event_lock *lock = &peer->transport->runtime->lock;
    log_debug("connection closed", LOG_TEXT("cause", reason->message));
    event_lock_acquire(lock);
    if (peer->session)
        api_close_session(peer->session, reason);
    move_peer(peer, nullptr);
    reply_router_fini(&peer->router);
    free(peer);
    event_lock_release(lock);
}

/* Accepting */

/* Closes the oldest handshake, so that stalled handshakes cannot block new clients. */
static void limit_handshakes(struct nng_transport *transport)
{
    uint64_t limit = transport->config->max_handshakes;
    if (transport->handshaking.count <= limit)
        return;
    fp_error reason;
    fp_error_set(&reason, FP_ELIMIT, "pending handshakes exceed --max-handshakes (%" PRIu64 ")",
                 limit);
    struct peer *oldest = transport->handshaking.head;
    connection_close(oldest->router.connection, reason.status, reason.message);
    move_peer(oldest, &transport->established);
}

static void add_peer(struct nng_transport *transport, struct net_stream *stream)
{
    static const struct endpoint_operations operations = {is_congested, apply_hello, send_notice,
                                                          close_gracefully};
    struct peer *peer = transport->is_stopped ? nullptr : malloc(sizeof *peer);
    if (!peer) {
        stream_free(stream);
        return;
    }
    *peer = (struct peer){.transport = transport, .endpoint = {&operations}};
    reply_router_init(&peer->router, &transport->runtime->lock, transport->config->max_unsent);
    if (connection_accept(&transport->connection_settings, stream, transport->server_keys, peer,
                          &peer->router.connection) != FP_OK) {
        free(peer);
        return;
    }
    move_peer(peer, &transport->handshaking);
    limit_handshakes(transport);
}

static void handle_accepted(void *arg, struct net_stream *stream)
{
    struct nng_transport *transport = arg;
    struct buffer *early_streams = &transport->early_streams;
    /* Check before the handshake, which the peer could delay until its pid is reused. */
    if (stream_is_peer_trusted(stream) &&
        registry_may_be_confined(transport->registry, stream_get_peer_pid(stream)))
        stream_distrust_peer(stream);
    event_lock_acquire(&transport->runtime->lock);
    if (transport->service || transport->is_stopped)
        add_peer(transport, stream);
    else if (early_streams->len / sizeof stream >= transport->config->max_handshakes ||
             !buffer_append(early_streams, &stream, sizeof stream))
        stream_free(stream);
    event_lock_release(&transport->runtime->lock);
}

static void add_early_peers(struct nng_transport *transport)
{
    struct net_stream **streams = (void *)transport->early_streams.data;
    for (size_t i = 0; i < transport->early_streams.len / sizeof *streams; i++)
        add_peer(transport, streams[i]);
    buffer_fini(&transport->early_streams);
}

/* The transport's operations */

static void start_transport(struct transport *base, struct service *service)
{
    struct nng_transport *transport = (struct nng_transport *)base;
    event_lock_acquire(&transport->runtime->lock);
    transport->service = service;
    add_early_peers(transport);
    event_lock_release(&transport->runtime->lock);
    for (size_t i = 0; i < transport->config->listen_count; i++) {
        struct address address = transport->config->listen[i];
        if (!address.local)
            address_init_tcp(transport->config->listen[i].host,
                             (uint16_t)stream_listener_get_port(transport->listeners[i]), &address);
        log_info("listening", LOG_TEXT("url", address.url));
    }
}

static void close_peers(const struct peer_list *list)
{
    for (const struct peer *peer = list->head; peer; peer = peer->next)
        connection_close(peer->router.connection, FP_EUNAVAILABLE, "the server has stopped");
}

static void stop_transport(struct transport *base, bool is_forced)
{
    struct nng_transport *transport = (struct nng_transport *)base;
    event_lock_acquire(&transport->runtime->lock);
    transport->is_stopped = true;
    add_early_peers(transport);
    close_peers(&transport->handshaking);
    if (is_forced)
        close_peers(&transport->established);
    event_lock_release(&transport->runtime->lock);
}

static bool has_connections(const struct transport *base)
{
    const struct nng_transport *transport = (const struct nng_transport *)base;
    return transport->handshaking.head || transport->established.head;
}

static void free_transport(struct transport *base)
{
    struct nng_transport *transport = (struct nng_transport *)base;
    stop_transport(base, true);
    for (size_t i = 0; i < transport->config->listen_count && transport->listeners[i]; i++)
        stream_listener_close(transport->listeners[i]);
    free(transport);
}

static fp_status bind_address(struct nng_transport *transport, size_t index, fp_error *error)
{
    struct address address = transport->config->listen[index];
    fp_status status =
        address.local ? file_create_directories(dirname(address.host), error) : FP_OK;
    if (status != FP_OK)
        return status;
    return stream_listen(address.url, handle_accepted, transport, &transport->listeners[index],
                         error);
}

fp_status nng_transport_new(const struct config *config, const struct registry *registry,
                            struct runtime *runtime, const struct keypair *server_keys,
                            struct transport **result, fp_error *error)
{
    static const struct transport_operations operations = {start_transport, stop_transport,
                                                           has_connections, free_transport};
    static const struct connection_handlers handlers = {
        .opened = handle_opened, .received = handle_received, .closed = handle_closed};
    struct nng_transport *transport =
        calloc(1, sizeof *transport + config->listen_count * sizeof *transport->listeners);
    if (!transport)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *transport = (struct nng_transport){
        .base = {&operations},
        .config = config,
        .runtime = runtime,
        .server_keys = server_keys,
        .registry = registry,
        .connection_settings = {.timers = runtime->timer_pool,
                                .handlers = &handlers,
                                .max_frame = config->max_payload + FRAME_OVERHEAD,
                                .max_unsent = config->max_unsent,
                                .handshake_timeout = config->handshake_timeout},
    };
    fp_status status = FP_OK;
    for (size_t i = 0; i < config->listen_count && status == FP_OK; i++)
        status = bind_address(transport, i, error);
    if (status == FP_OK)
        *result = &transport->base;
    else
        free_transport(&transport->base);
    return status;
}
