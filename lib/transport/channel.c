#include "transport/channel.h"

#include <sodium.h>

static fp_status report_out_of_memory(fp_error *error)
{
    return fp_error_set(error, FP_ENOMEM, "out of memory");
}

static fp_status write_handshake(struct channel *channel, const struct frame_route *route,
                                 fp_error *error)
{
    uint8_t message[NOISE_MAX_HANDSHAKE_SIZE];
    size_t len = noise_write(&channel->handshake, message);
    if (len == 0)
        return fp_error_set(error, FP_EUNAUTHENTICATED, "the peer's public key is invalid");
    return frame_write(&channel->writer, route, (fp_bytes){message, len})
               ? FP_OK
               : report_out_of_memory(error);
}

fp_status channel_init(struct channel *channel, struct frame_format format,
                       const struct keypair *identity, const uint8_t *server_key, size_t max_body,
                       fp_error *error)
{
    *channel = (struct channel){
        .reader = {.format = format, .max_body = NOISE_MAX_HANDSHAKE_SIZE},
        .writer = {.format = format},
        .max_body = max_body,
    };
    if (!frame_write_greeting(&channel->writer) || !frame_reader_reserve(&channel->reader))
        return report_out_of_memory(error);
    if (format.ipc)
        return FP_OK;
    noise_start(&channel->handshake, identity, server_key);
    return format.server ? FP_OK : write_handshake(channel, nullptr, error);
}

void channel_fini(struct channel *channel)
{
    buffer_fini(&channel->reader.bytes);
    buffer_fini(&channel->writer.bytes);
    sodium_memzero(channel, sizeof *channel);
}

static fp_status report_wrong_protocol(const struct channel *channel, fp_error *error)
{
    return fp_error_set(error, FP_EPROTOCOL, "the peer is not a farpool %s",
                        channel->reader.format.server ? "client" : "server");
}

/* The server responds with an empty body, so that the client can distinguish a token for another
 * server from a disconnection. */
static fp_status reject_handshake(struct channel *channel, const struct frame *frame,
                                  fp_error *error)
{
    if (channel->reader.format.server) {
        if (!frame_write(&channel->writer, &frame->route, (fp_bytes){0}))
            return report_out_of_memory(error);
        return fp_error_set(error, FP_EUNAUTHENTICATED,
                            "the client's token is for a different server");
    }
    return fp_error_set(
        error, FP_EUNAUTHENTICATED,
        "the token was created for a different server: the server key in it does not match");
}

static fp_status advance_noise_handshake(struct channel *channel, fp_error *error)
{
    struct noise_handshake *handshake = &channel->handshake;
    while (!noise_is_done(handshake)) {
        struct frame frame;
        enum frame_result result = frame_read(&channel->reader, &frame);
        if (result == FRAME_INCOMPLETE)
            return FP_OK;
        if (result == FRAME_MALFORMED)
            return report_wrong_protocol(channel, error);
        if (result != FRAME_READ || !noise_read(handshake, frame.body))
            return reject_handshake(channel, &frame, error);
        if (!noise_is_done(handshake)) {
            fp_status status =
                write_handshake(channel, handshake->initiator ? nullptr : &frame.route, error);
            if (status != FP_OK)
                return status;
        }
    }
    noise_split(handshake, &channel->send_cipher, &channel->reader.cipher);
    channel->reader.format.encrypted = channel->writer.format.encrypted = true;
    return FP_OK;
}

fp_status channel_advance_handshake(struct channel *channel, fp_error *error)
{
    if (!channel->greeting_received) {
        enum frame_result result = frame_read_greeting(&channel->reader);
        if (result != FRAME_READ)
            return result == FRAME_INCOMPLETE ? FP_OK : report_wrong_protocol(channel, error);
        channel->greeting_received = true;
    }
    fp_status status = channel->reader.format.ipc ? FP_OK : advance_noise_handshake(channel, error);
    channel->is_open = channel->reader.format.ipc || channel->reader.format.encrypted;
    if (channel->is_open)
        channel->reader.max_body = channel->max_body;
    return status;
}

fp_status channel_read(struct channel *channel, struct frame *frame, bool *complete,
                       fp_error *error)
{
    enum frame_result result = frame_read(&channel->reader, frame);
    *complete = result == FRAME_READ;
    switch (result) {
    case FRAME_MALFORMED:
        return fp_error_set(error, FP_EPROTOCOL, "a frame has a malformed header");
    case FRAME_TOO_LARGE:
        return fp_error_set(error, FP_ELIMIT,
                            "a frame of %zu bytes is over the limit of %zu bytes (the server's "
                            "--max-payload plus %zu MiB)",
                            frame->body.len, channel->max_body, FRAME_OVERHEAD >> 20);
    case FRAME_DECRYPTION_FAILED:
        return fp_error_set(error, FP_EUNAVAILABLE,
                            "a frame failed authentication: it was altered in transit");
    default:
        return FP_OK;
    }
}
