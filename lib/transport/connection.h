/* A connection: REQ/REP frames of protobuf over an NNG stream, encrypted with Noise on tcp://.
 *
 * Every function is thread-safe and non-blocking, and none invokes a handler synchronously, so the
 * owner may call them under its own lock. Handlers run on NNG's threads or on the timer pool, with
 * no lock held, and must not block. */
#ifndef FARPOOL_TRANSPORT_CONNECTION_H
#define FARPOOL_TRANSPORT_CONNECTION_H

#include "protocol/messages.h"
#include "transport/frame.h"
#include "transport/token.h"

#include <farpool/executor.h>

struct connection;
struct net_stream;

struct connection_peer {
    bool local;                   /* ipc://, and the same user or root */
    uint8_t public_key[KEY_SIZE]; /* if not local: the authenticated key */
};

struct connection_handlers {
    /* The handshake completed and items may be queued. Precedes `received` and `drained`. */
    void (*opened)(void *owner, const struct connection_peer *peer);
    /* `message` is a pb_request on a server and a pb_response on a client, valid until the handler
     * returns. Calls are serial and in order. Items queued by the handler are flushed after the
     * last buffered frame. */
    void (*received)(void *owner, const struct frame_route *route, const ProtobufCMessage *message);
    /* Congestion ended. May run concurrently with `received`. May be nullptr. */
    void (*drained)(void *owner);
    /* Called exactly once, after all other handlers have returned. FP_EUNAVAILABLE is a network or
     * peer failure; FP_EUNAUTHENTICATED, FP_EDENIED and FP_EPROTOCOL are permanent. A client
     * connection closes on the server's final notice, which becomes `reason`. */
    void (*closed)(void *owner, const fp_error *reason);
};

struct connection_settings {
    fp_pool *timers; /* a scheduled pool that runs until every connection has reported `closed` */
    const struct connection_handlers *handlers;
    size_t max_frame;           /* maximum size of a received frame */
    size_t max_unsent;          /* close if more bytes are unsent; 0 is no limit */
    fp_nanos handshake_timeout; /* from the dial or the accept */
};

/* Starts connecting to ipc://PATH or tcp://HOST:PORT; `token` is needed for the latter, and is
 * copied. On success `*connection` is set before any handler runs, and holds the caller's
 * reference. */
[[nodiscard]] fp_status connection_dial(const struct connection_settings *settings, const char *url,
                                        const struct token *token, void *owner,
                                        struct connection **connection, fp_error *error);

/* The same for an accepted stream. Takes ownership of `stream`, even on failure. */
[[nodiscard]] fp_status connection_accept(const struct connection_settings *settings,
                                          struct net_stream *stream, const struct keypair *keys,
                                          void *owner, struct connection **connection);

/* A referenced connection remains valid after it has closed; queued items are then discarded. */
void connection_retain(struct connection *connection);
void connection_release(struct connection *connection);

/* Appends a Call or a Reply to the open batch frame. Nothing is sent before connection_flush. An
 * allocation failure closes the connection. */
void connection_queue_message(struct connection *connection, const ProtobufCMessage *item);
/* The same for one item that envelope_append has packed. */
void connection_queue_packed(struct connection *connection, fp_bytes item);
/* Queues packed items as a separate frame, in response to the frame with `route`. */
void connection_queue_frame(struct connection *connection, const struct frame_route *route,
                            fp_bytes items);

/* Encrypts and writes the queued items on this thread. If a write is in progress, returns
 * immediately, and they are sent when it completes. Preferably called with no lock held. */
void connection_flush(struct connection *connection);

/* Whether the owner should stop queueing until `drained`. A congested server connection also stops
 * reading. */
bool connection_is_congested(struct connection *connection);

/* Sends a heartbeat frame in each `period` with no other output, and closes after three periods
 * without input. A `period` of 0 disables both. */
void connection_set_heartbeat(struct connection *connection, fp_nanos period);

/* Closes immediately and discards unsent data. `reason` is passed to `closed`, unless the
 * connection was already closing. */
void connection_close(struct connection *connection, fp_status status, const char *reason);
/* Stops delivering input, and closes within two seconds. A client closes when all output is sent. A
 * server sends `reason` as a final notice and waits for the client to close, because NNG discards
 * unread bytes on a hang-up. */
void connection_close_gracefully(struct connection *connection, fp_status status,
                                 const char *reason);

#endif
