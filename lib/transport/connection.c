/* At most one receive and one send are outstanding. The thread in on_received owns the channel's
 * reader until it starts the next receive. The thread that sets `sending` owns `outgoing` and the
 * send cipher until the last byte is reported. `lock` protects the rest. It is acquired before the
 * stream's and the timer pool's locks, and is never held in a handler. */
#include "transport/connection.h"

#include "protocol/envelope.h"
#include "protocol/status_mapping.h"
#include "transport/channel.h"
#include "transport/stream.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t CONGESTED_BYTES = (size_t)4 << 20;
constexpr size_t DRAINED_BYTES = (size_t)1 << 20;
constexpr size_t SYNC_SEND_MIN_BYTES = (size_t)2 << 10;
constexpr size_t MAX_SILENT_PERIODS = 3;
constexpr fp_nanos STALL_PERIOD = 10 * FP_SECOND; /* the period used when heartbeats are disabled */
constexpr fp_nanos CLOSE_TIMEOUT = 2 * FP_SECOND;

enum connection_phase : uint8_t {
    CONNECTING,
    HANDSHAKING,
    OPEN,
    CLOSING, /* sends remaining output and discards input */
    CLOSED,
};

struct connection {
    atomic_uint reference_count; /* the owner's, the stream's and the timer's */
    struct connection_settings settings;
    void *owner;
    struct net_stream *stream;
    struct channel channel;
    struct frame_route last_route;

    pthread_mutex_t lock;
    _Atomic enum connection_phase phase;
    atomic_bool congested;
    atomic_bool is_first_write_after_read;
    bool read_paused; /* no receive is outstanding, because of congestion */
    bool sending;
    struct buffer outgoing;
    size_t outgoing_sent;

    fp_future *timer;
    fp_nanos timer_deadline;
    fp_nanos heartbeat_period;
    bool received_in_period, sent_in_period;
    unsigned silent_period_count;
    fp_error close_reason;
};

static bool is_server(const struct connection *connection)
{
    return connection->channel.reader.format.server;
}

void connection_retain(struct connection *connection)
{
    atomic_fetch_add_explicit(&connection->reference_count, 1, memory_order_relaxed);
}

void connection_release(struct connection *connection)
{
    if (atomic_fetch_sub_explicit(&connection->reference_count, 1, memory_order_acq_rel) != 1)
        return;
    assert(!connection->timer);
    stream_free(connection->stream);
    channel_fini(&connection->channel);
    buffer_fini(&connection->outgoing);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}

/* Closing and timers */

static void stop_timer(struct connection *connection)
{
    if (connection->timer) {
        fp_future_cancel(connection->timer, false);
        fp_future_release(connection->timer);
    }
    connection->timer = nullptr;
    connection->timer_deadline = FP_FOREVER;
}

static void close_locked(struct connection *connection, fp_status status, const char *reason)
{
    if (connection->phase < CLOSING)
        fp_error_set(&connection->close_reason, status, "%s", reason);
    connection->phase = CLOSED;
    stop_timer(connection);
    stream_close(connection->stream);
}

void connection_close(struct connection *connection, fp_status status, const char *reason)
{
    pthread_mutex_lock(&connection->lock);
    close_locked(connection, status, reason);
    pthread_mutex_unlock(&connection->lock);
}

static fp_status on_timer(void *arg, fp_token *token, void **value);

static void on_timer_released(void *arg, const fp_outcome *)
{
    connection_release(arg);
}

static void set_timer(struct connection *connection, fp_nanos delay)
{
    stop_timer(connection);
    connection_retain(connection);
    connection->timer_deadline = fp_now() + delay;
    fp_job job = {.run = on_timer, .arg = connection, .release = on_timer_released};
    if (fp_pool_schedule(connection->settings.timers, &job, delay, &connection->timer) != FP_OK) {
        atomic_fetch_sub(&connection->reference_count, 1);
        close_locked(connection, FP_ENOMEM, "cannot start a timer");
    }
}

static size_t get_unsent_size(const struct connection *connection)
{
    return connection->channel.writer.bytes.len +
           (connection->sending ? connection->outgoing.len - connection->outgoing_sent : 0);
}

/* Must follow every append to the writer; `written` is the result of the append. */
static void check_backlog(struct connection *connection, bool written)
{
    size_t backlog = get_unsent_size(connection);
    if (!written)
        close_locked(connection, FP_ENOMEM, "out of memory");
    else if (connection->settings.max_unsent && backlog > connection->settings.max_unsent)
        close_locked(connection, FP_ELIMIT, "the peer left more than --max-unsent bytes unread");
    else if (backlog > CONGESTED_BYTES)
        connection->congested = true;
}

static void check_heartbeat(struct connection *connection)
{
    connection->silent_period_count =
        connection->received_in_period ? 0 : connection->silent_period_count + 1;
    if (connection->silent_period_count >= MAX_SILENT_PERIODS) {
        close_locked(connection, connection->read_paused ? FP_ELIMIT : FP_EUNAVAILABLE,
                     connection->read_paused ? "the peer stopped reading"
                                             : "the peer did not respond for 3 heartbeat periods");
        return;
    }
    if (connection->heartbeat_period && !connection->sent_in_period &&
        get_unsent_size(connection) == 0)
        check_backlog(connection, frame_write(&connection->channel.writer, nullptr, (fp_bytes){0}));
    connection->received_in_period = connection->sent_in_period = false;
    if (connection->phase == OPEN)
        set_timer(connection,
                  connection->heartbeat_period ? connection->heartbeat_period : STALL_PERIOD);
}

static fp_status on_timer(void *arg, fp_token *, void **)
{
    struct connection *connection = arg;
    pthread_mutex_lock(&connection->lock);
    if (fp_now() >= connection->timer_deadline) { /* false if the timer was replaced */
        if (connection->phase != OPEN)
            close_locked(connection, FP_EUNAVAILABLE, "the handshake timed out");
        else if (connection->heartbeat_period || connection->read_paused)
            check_heartbeat(connection);
        else
            stop_timer(connection);
    }
    pthread_mutex_unlock(&connection->lock);
    connection_flush(connection);
    return FP_OK;
}

void connection_set_heartbeat(struct connection *connection, fp_nanos period)
{
    pthread_mutex_lock(&connection->lock);
    connection->heartbeat_period = period;
    connection->silent_period_count = 0;
    if (connection->phase == OPEN && period)
        set_timer(connection, period);
    pthread_mutex_unlock(&connection->lock);
}

/* Sending */

static void queue_item(struct connection *connection, const ProtobufCMessage *item, fp_bytes packed)
{
    pthread_mutex_lock(&connection->lock);
    if (connection->phase == OPEN) {
        connection->sent_in_period = true;
        check_backlog(connection, frame_write_item(&connection->channel.writer, item, packed));
    }
    pthread_mutex_unlock(&connection->lock);
}

void connection_queue_message(struct connection *connection, const ProtobufCMessage *item)
{
    queue_item(connection, item, (fp_bytes){0});
}

void connection_queue_packed(struct connection *connection, fp_bytes item)
{
    queue_item(connection, nullptr, item);
}

void connection_queue_frame(struct connection *connection, const struct frame_route *route,
                            fp_bytes items)
{
    pthread_mutex_lock(&connection->lock);
    if (connection->phase == OPEN) {
        connection->sent_in_period = true;
        check_backlog(connection, frame_write(&connection->channel.writer, route, items));
    }
    pthread_mutex_unlock(&connection->lock);
}

bool connection_is_congested(struct connection *connection)
{
    return atomic_load_explicit(&connection->congested, memory_order_relaxed);
}

/* Returns true if this thread now owns `outgoing`, and must encrypt and send it. */
static bool take_outgoing(struct connection *connection, size_t *plaintext_size)
{
    if (connection->sending || connection->phase == CONNECTING || connection->phase == CLOSED)
        return false;
    if (get_unsent_size(connection) > 0) {
        connection->sending =
            frame_writer_take(&connection->channel.writer, &connection->outgoing, plaintext_size);
        connection->outgoing_sent = 0;
        check_backlog(connection, connection->sending);
    } else if (connection->phase == CLOSING && !is_server(connection)) {
        close_locked(connection, FP_OK, "");
    }
    return connection->sending;
}

/* The first write after a read is probably latency-critical, so it completes synchronously, as does
 * a large one. Other small writes complete through on_sent, and a batch accumulates during that
 * delay. */
void connection_flush(struct connection *connection)
{
    size_t plaintext_size = 0;
    pthread_mutex_lock(&connection->lock);
    while (take_outgoing(connection, &plaintext_size)) {
        bool is_sync = !connection->congested &&
                       (atomic_exchange(&connection->is_first_write_after_read, false) ||
                        connection->outgoing.len >= SYNC_SEND_MIN_BYTES);
        pthread_mutex_unlock(&connection->lock);
        frame_encrypt(&connection->channel.send_cipher, &connection->outgoing, plaintext_size);
        if (!is_sync) {
            stream_send(connection->stream, connection->outgoing.data, connection->outgoing.len);
            return;
        }
        if (!stream_try_send_sync(connection->stream, connection->outgoing.data,
                                  connection->outgoing.len))
            return;
        pthread_mutex_lock(&connection->lock);
        if (connection->congested) { /* only on_sent may clear this */
            connection->outgoing_sent = connection->outgoing.len;
            stream_send(connection->stream, connection->outgoing.data, 0);
            break;
        }
        connection->sending = false;
        frame_buffer_recycle(&connection->outgoing);
    }
    pthread_mutex_unlock(&connection->lock);
}

static void receive_more(struct connection *connection)
{
    struct frame_reader *reader = &connection->channel.reader;
    if (connection->phase >= CLOSING)
        reader->consumed = reader->bytes.len;
    if (frame_reader_reserve(reader))
        stream_receive(connection->stream, reader->bytes.data + reader->bytes.len,
                       reader->bytes.capacity - reader->bytes.len);
    else
        connection_close(connection, FP_ENOMEM, "out of memory");
}

static void on_sent(void *arg, size_t count)
{
    struct connection *connection = arg;
    pthread_mutex_lock(&connection->lock);
    size_t sent = connection->outgoing_sent += count;
    assert(connection->sending && sent <= connection->outgoing.len);
    bool partial = sent < connection->outgoing.len;
    connection->sending = partial;
    if (!partial)
        frame_buffer_recycle(&connection->outgoing);
    connection->received_in_period |= connection->read_paused;
    bool drained = connection->congested && get_unsent_size(connection) < DRAINED_BYTES;
    bool resume = drained && connection->read_paused;
    if (drained)
        connection->congested = connection->read_paused = false;
    pthread_mutex_unlock(&connection->lock);

    if (partial)
        stream_send(connection->stream, connection->outgoing.data + sent,
                    connection->outgoing.len - sent);
    if (drained && connection->phase == OPEN && connection->settings.handlers->drained)
        connection->settings.handlers->drained(connection->owner);
    if (resume)
        receive_more(connection);
    connection_flush(connection);
}

static bool write_final_notice(struct connection *connection, const struct frame_route *route)
{
    pb_reply notice = PB(REPLY__INIT);
    reply_set_status(&notice, connection->close_reason.status);
    notice.transient = false;
    notice.message = connection->close_reason.message;
    struct buffer item = {0};
    bool written = envelope_append(&item, &notice.base) &&
                   frame_write(&connection->channel.writer, route, (fp_bytes){item.data, item.len});
    buffer_fini(&item);
    return written;
}

/* A plain REQ socket accepts the notice as its reply if it has the `route` of its request. */
static void begin_close(struct connection *connection, fp_status status, const char *reason,
                        const struct frame_route *route)
{
    pthread_mutex_lock(&connection->lock);
    enum connection_phase phase = connection->phase;
    if (phase == CONNECTING) {
        close_locked(connection, status, reason);
    } else if (phase < CLOSING) {
        fp_error_set(&connection->close_reason, status, "%s", reason);
        connection->phase = CLOSING;
        set_timer(connection, CLOSE_TIMEOUT);
        if (phase == OPEN && is_server(connection)) {
            route = route ? route : &connection->last_route;
            check_backlog(connection, write_final_notice(connection, route->len ? route : nullptr));
        }
    }
    pthread_mutex_unlock(&connection->lock);
    connection_flush(connection);
}

void connection_close_gracefully(struct connection *connection, fp_status status,
                                 const char *reason)
{
    begin_close(connection, status, reason, nullptr);
}

/* Receiving */

static fp_status advance_handshake(struct connection *connection, fp_error *error)
{
    pthread_mutex_lock(&connection->lock);
    bool is_handshaking = connection->phase == HANDSHAKING;
    fp_status status =
        is_handshaking ? channel_advance_handshake(&connection->channel, error) : FP_OK;
    bool opened = is_handshaking && connection->channel.is_open;
    if (opened) {
        connection->phase = OPEN;
        stop_timer(connection);
        if (connection->heartbeat_period)
            set_timer(connection, connection->heartbeat_period);
    }
    pthread_mutex_unlock(&connection->lock);
    if (!opened)
        return status;

    struct connection_peer peer = {.local = stream_is_ipc(connection->stream)};
    if (peer.local && is_server(connection) && !stream_is_peer_trusted(connection->stream))
        return fp_error_set(
            error, FP_EDENIED,
            "this socket serves only the server's own user, and no process in a task's sandbox");
    memcpy(peer.public_key, connection->channel.handshake.peer_identity, KEY_SIZE);
    connection->settings.handlers->opened(connection->owner, &peer);
    return FP_OK;
}

static void close_on_final_notice(struct connection *connection, const pb_response *response)
{
    const pb_reply *last =
        response->n_replies ? response->replies[response->n_replies - 1] : nullptr;
    if (last && last->id == 0 && last->code != PB(CODE__OK) && !last->transient)
        connection_close(connection, reply_get_status(last), last->message);
}

static fp_status deliver_frame(struct connection *connection, const struct frame *frame,
                               fp_error *error)
{
    const ProtobufCMessageDescriptor *type =
        is_server(connection) ? &pb(request__descriptor) : &pb(response__descriptor);
    struct arena arena;
    const ProtobufCMessage *message = envelope_read(&arena, type, frame->body);
    fp_status status = FP_OK;
    if (!message) {
        status =
            fp_error_set(error, is_server(connection) ? FP_EINVAL : FP_EPROTOCOL,
                         "a frame is not a %s, or needs too much memory to unpack", type->name);
    } else if (is_server(connection) && ((const pb_request *)message)->n_calls > FRAME_MAX_ITEMS) {
        status = fp_error_set(error, FP_ELIMIT, "a request has %zu calls, over the limit of %d",
                              ((const pb_request *)message)->n_calls, FRAME_MAX_ITEMS);
    } else {
        connection->settings.handlers->received(connection->owner, &frame->route, message);
        if (!is_server(connection))
            close_on_final_notice(connection, (const pb_response *)message);
    }
    arena_fini(&arena);
    return status;
}

/* Returns true if reading is paused; on_sent resumes it. */
static bool record_input(struct connection *connection, const struct frame_route *route)
{
    pthread_mutex_lock(&connection->lock);
    connection->received_in_period = true;
    if (route->len)
        connection->last_route = *route;
    bool read_paused = connection->read_paused =
        is_server(connection) && connection->congested && connection->phase == OPEN;
    if (read_paused && !connection->timer)
        set_timer(connection, STALL_PERIOD);
    pthread_mutex_unlock(&connection->lock);
    return read_paused;
}

static void on_received(void *arg, size_t count)
{
    struct connection *connection = arg;
    connection->channel.reader.bytes.len += count;
    connection->is_first_write_after_read = true;
    fp_error error;
    fp_status status =
        connection->phase == HANDSHAKING ? advance_handshake(connection, &error) : FP_OK;
    struct frame frame = {0};
    for (bool complete = true; complete && status == FP_OK && connection->phase == OPEN;) {
        status = channel_read(&connection->channel, &frame, &complete, &error);
        if (complete)
            status = deliver_frame(connection, &frame, &error);
    }
    if (status != FP_OK)
        begin_close(connection, status, error.message, frame.route.len ? &frame.route : nullptr);
    connection_flush(connection);
    if (!record_input(connection, &frame.route))
        receive_more(connection);
}

/* Lifecycle */

static void on_connected(void *arg)
{
    struct connection *connection = arg;
    pthread_mutex_lock(&connection->lock);
    if (connection->phase == CONNECTING)
        connection->phase = HANDSHAKING;
    pthread_mutex_unlock(&connection->lock);
    connection_flush(connection);
    receive_more(connection);
}

static void on_closed(void *arg, const char *cause)
{
    struct connection *connection = arg;
    connection_close(connection, FP_EUNAVAILABLE, cause);
    connection->settings.handlers->closed(connection->owner, &connection->close_reason);
    connection_release(connection);
}

static fp_status start_connection(const struct connection_settings *settings,
                                  struct net_stream *stream, const struct keypair *identity,
                                  const uint8_t *server_key, bool server, void *owner,
                                  struct connection **result, fp_error *error)
{
    static const struct stream_handlers handlers = {on_connected, on_received, on_sent, on_closed};
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        stream_free(stream);
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    }
    *connection = (struct connection){.reference_count = 1,
                                      .settings = *settings,
                                      .owner = owner,
                                      .stream = stream,
                                      .lock = PTHREAD_MUTEX_INITIALIZER};
    struct frame_format format = {.server = server, .ipc = stream_is_ipc(stream)};
    fp_status status = channel_init(&connection->channel, format, identity, server_key,
                                    settings->max_frame, error);
    if (status != FP_OK) {
        connection_release(connection);
        return status;
    }
    *result = connection;
    connection_retain(connection);
    pthread_mutex_lock(&connection->lock);
    stream_start(stream, &handlers, connection, settings->timers);
    set_timer(connection, settings->handshake_timeout);
    pthread_mutex_unlock(&connection->lock);
    return FP_OK;
}

fp_status connection_dial(const struct connection_settings *settings, const char *url,
                          const struct token *token, void *owner, struct connection **connection,
                          fp_error *error)
{
    struct net_stream *stream;
    fp_status status = stream_new_dialer(url, &stream, error);
    if (status != FP_OK)
        return status;
    if (!token && !stream_is_ipc(stream)) {
        stream_free(stream);
        return fp_error_set(error, FP_EUNAUTHENTICATED, "%s needs a token", url);
    }
    return start_connection(settings, stream, token ? &token->client : nullptr,
                            token ? token->server : nullptr, false, owner, connection, error);
}

fp_status connection_accept(const struct connection_settings *settings, struct net_stream *stream,
                            const struct keypair *keys, void *owner, struct connection **connection)
{
    return start_connection(settings, stream, keys, nullptr, true, owner, connection, nullptr);
}
