/* Encodes, decodes and encrypts the frames of NNG's REQ/REP protocol, as specified in
 * docs/protocol.md. No I/O; not thread-safe. */
#ifndef FARPOOL_TRANSPORT_FRAME_H
#define FARPOOL_TRANSPORT_FRAME_H

#include "base/buffer.h"
#include "transport/noise.h"

#include <protobuf-c/protobuf-c.h>

constexpr int FRAME_MAX_ITEMS = 4096;              /* calls in a Request, replies in a Response */
constexpr size_t FRAME_OVERHEAD = (size_t)4 << 20; /* frame size limit minus --max-payload */

/* The ids that precede a frame's body: hop ids added by NNG devices, then the request id. */
struct frame_route {
    uint8_t len;
    uint8_t ids[36];
};

struct frame {
    struct frame_route route;
    fp_bytes body;
};

struct frame_format {
    bool server; /* the role of the local side */
    bool ipc;
    bool encrypted;
};

/* Initialize `format` and zero the rest. */
struct frame_writer {
    struct frame_format format;
    struct buffer bytes;
    size_t plaintext_size;   /* prefix of `bytes` written before encryption started */
    size_t batch_offset;     /* start of the open batch frame */
    size_t batch_item_count; /* 0 if no batch frame is open */
    uint32_t last_id;
};

/* These return false if allocation fails, after which the writer can only be freed. */
[[nodiscard]] bool frame_write_greeting(struct frame_writer *writer);
/* Writes one frame. If `route` is nullptr, it uses the next request id. */
[[nodiscard]] bool frame_write(struct frame_writer *writer, const struct frame_route *route,
                               fp_bytes body);
/* Appends `item` or, if that is nullptr, `packed` to the open batch frame. */
[[nodiscard]] bool frame_write_item(struct frame_writer *writer, const ProtobufCMessage *item,
                                    fp_bytes packed);

/* Swaps the writer's contents with the empty buffer `bytes`. Pass them to frame_encrypt, with
 * `*plaintext_size`, before sending; that step is separate so that it can run without a lock. */
[[nodiscard]] bool frame_writer_take(struct frame_writer *writer, struct buffer *bytes,
                                     size_t *plaintext_size);
void frame_encrypt(struct noise_cipher *cipher, struct buffer *bytes, size_t plaintext_size);

/* Initialize `format` and `max_body`, and zero the rest. */
struct frame_reader {
    struct frame_format format;
    size_t max_body;
    struct noise_cipher cipher;
    struct buffer bytes;
    size_t consumed;
    size_t pending_frame_size; /* total size of a partially received frame */
};

enum frame_result : uint8_t {
    FRAME_READ,
    FRAME_INCOMPLETE,
    FRAME_MALFORMED,
    FRAME_TOO_LARGE, /* the frame's route and the length of its body are set */
    FRAME_DECRYPTION_FAILED,
};

enum frame_result frame_read_greeting(struct frame_reader *reader);
/* The body is valid until frame_reader_reserve. */
enum frame_result frame_read(struct frame_reader *reader, struct frame *frame);

/* Ensures free capacity after `bytes.len` to receive into. The buffer grows with the bytes
 * received, never with the length that a frame header declares. */
[[nodiscard]] bool frame_reader_reserve(struct frame_reader *reader);

/* Clears a buffer, and frees it if its capacity is excessive. */
void frame_buffer_recycle(struct buffer *bytes);

#endif
