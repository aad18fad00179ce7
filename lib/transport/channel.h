/* The protocol state of one connection, without I/O: greeting, handshake, then frames.
 *
 * Not thread-safe. After the handshake, the reader and the writer share no state. */
#ifndef FARPOOL_TRANSPORT_CHANNEL_H
#define FARPOOL_TRANSPORT_CHANNEL_H

#include "transport/frame.h"

struct channel {
    struct frame_reader reader;
    struct frame_writer writer;
    struct noise_cipher send_cipher;
    struct noise_handshake handshake;
    size_t max_body;
    bool greeting_received;
    bool is_open;
};

/* Queues the greeting and, on a tcp:// client, the first handshake message. `identity` is unused on
 * ipc://; only a client passes `server_key`. Call channel_fini even after a failure. */
[[nodiscard]] fp_status channel_init(struct channel *channel, struct frame_format format,
                                     const struct keypair *identity, const uint8_t *server_key,
                                     size_t max_body, fp_error *error);
void channel_fini(struct channel *channel);

/* Processes the handshake bytes in the reader, and sets `is_open` on completion. After a failure,
 * the writer may contain a rejection frame to send to the peer. */
[[nodiscard]] fp_status channel_advance_handshake(struct channel *channel, fp_error *error);

/* Reads one frame from an open channel. Sets `*complete` to false if it is incomplete.
 * `frame->route` is unchanged unless a route was parsed. */
[[nodiscard]] fp_status channel_read(struct channel *channel, struct frame *frame, bool *complete,
                                     fp_error *error);

#endif
