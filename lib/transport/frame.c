#include "transport/frame.h"

#include "protocol/envelope.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

constexpr size_t GREETING_SIZE = 8;
constexpr uint8_t IPC_MESSAGE_TYPE = 1;
constexpr size_t LENGTH_SIZE = sizeof(uint64_t);
constexpr size_t ID_SIZE = sizeof(uint32_t);
constexpr uint32_t REQUEST_ID_BIT = UINT32_C(0x80000000);

/* Small batches let the peer process one frame while the next is in transit. */
constexpr size_t MAX_BATCH_BYTES = (size_t)60 << 10;
constexpr size_t MAX_BATCH_ITEMS = 400; /* an unpacked batch fits in the CPU cache */

constexpr size_t INITIAL_READ_SIZE = (size_t)2 << 10;
constexpr size_t MAX_READ_AHEAD = (size_t)256 << 10;
constexpr size_t MAX_IDLE_CAPACITY = (size_t)4 << 20;
constexpr size_t MAX_BUSY_CAPACITY = (size_t)16 << 20;

static const uint8_t *get_greeting(bool server)
{
    static const uint8_t req[GREETING_SIZE] = {0, 'S', 'P', 0, 0, 0x30, 0, 0};
    static const uint8_t rep[GREETING_SIZE] = {0, 'S', 'P', 0, 0, 0x31, 0, 0};
    return server ? rep : req;
}

static size_t get_prefix_size(struct frame_format format)
{
    return format.ipc + LENGTH_SIZE;
}

static uint64_t read_length(const uint8_t *bytes)
{
    uint64_t length;
    memcpy(&length, bytes, sizeof length);
    return be64toh(length);
}

/* Returns the size of the route at `ids`, or 0 if its request id is not within `available`
 * bytes. */
static size_t get_route_size(const uint8_t *ids, size_t available)
{
    for (size_t size = ID_SIZE; size <= available; size += ID_SIZE) {
        if (ids[size - ID_SIZE] & 0x80)
            return size;
    }
    return 0;
}

static size_t count_chunks(size_t bytes, size_t chunk_size)
{
    return bytes ? (bytes + chunk_size - 1) / chunk_size : 1;
}

static size_t get_tags_size(size_t plaintext)
{
    return count_chunks(plaintext, NOISE_MAX_PLAINTEXT) * NOISE_TAG_SIZE;
}

/* Encrypts or decrypts a body in place. The chunks are contiguous and followed by their tags; the
 * frame header is each chunk's associated data. Returns the plaintext length, or SIZE_MAX on
 * failure. */
static size_t transform_body(struct noise_cipher *cipher, bool encrypt, uint8_t *frame,
                             size_t header_size, size_t body_size)
{
    size_t tags = count_chunks(body_size, NOISE_MAX_PLAINTEXT + NOISE_TAG_SIZE) * NOISE_TAG_SIZE;
    if (body_size < tags || get_tags_size(body_size - tags) != tags)
        return SIZE_MAX;
    fp_bytes header = {frame, header_size};
    uint8_t *text = frame + header_size;
    uint8_t *text_end = text + body_size - tags;
    for (uint8_t *tag = text_end; tag < text_end + tags; tag += NOISE_TAG_SIZE) {
        size_t len = MIN((size_t)(text_end - text), NOISE_MAX_PLAINTEXT);
        if (encrypt)
            noise_encrypt(cipher, header, text, len, tag);
        else if (!noise_decrypt(cipher, header, text, len, tag))
            return SIZE_MAX;
        text += len;
    }
    return body_size - tags;
}

bool frame_write_greeting(struct frame_writer *writer)
{
    writer->plaintext_size = GREETING_SIZE;
    return buffer_append(&writer->bytes, get_greeting(writer->format.server), GREETING_SIZE);
}

static bool begin_frame(struct frame_writer *writer, const struct frame_route *route)
{
    const uint8_t prefix[1 + LENGTH_SIZE] = {IPC_MESSAGE_TYPE};
    if (!buffer_append(&writer->bytes, prefix, get_prefix_size(writer->format)))
        return false;
    if (route)
        return buffer_append(&writer->bytes, route->ids, route->len);
    uint32_t id = htobe32(++writer->last_id | REQUEST_ID_BIT);
    return buffer_append(&writer->bytes, &id, sizeof id);
}

static bool end_frame(struct frame_writer *writer, size_t start, size_t route_size)
{
    struct buffer *bytes = &writer->bytes;
    size_t route_offset = start + get_prefix_size(writer->format);
    if (writer->format.encrypted) {
        size_t tags = get_tags_size(bytes->len - route_offset - route_size);
        if (!buffer_reserve(bytes, tags))
            return false;
        bytes->len += tags;
    } else {
        writer->plaintext_size = bytes->len;
    }
    uint64_t length = htobe64(bytes->len - route_offset);
    memcpy(bytes->data + route_offset - LENGTH_SIZE, &length, LENGTH_SIZE);
    return true;
}

static bool end_batch_frame(struct frame_writer *writer)
{
    if (writer->batch_item_count == 0)
        return true;
    writer->batch_item_count = 0;
    return end_frame(writer, writer->batch_offset, ID_SIZE);
}

bool frame_write(struct frame_writer *writer, const struct frame_route *route, fp_bytes body)
{
    if (!end_batch_frame(writer))
        return false;
    size_t start = writer->bytes.len;
    return begin_frame(writer, route) && buffer_append(&writer->bytes, body.data, body.len) &&
           end_frame(writer, start, route ? route->len : ID_SIZE);
}

bool frame_write_item(struct frame_writer *writer, const ProtobufCMessage *item, fp_bytes packed)
{
    if (writer->batch_item_count++ == 0) {
        writer->batch_offset = writer->bytes.len;
        if (!begin_frame(writer, nullptr))
            return false;
    }
    if (!(item ? envelope_append(&writer->bytes, item)
               : buffer_append(&writer->bytes, packed.data, packed.len)))
        return false;
    bool full = writer->batch_item_count == MAX_BATCH_ITEMS ||
                writer->bytes.len - writer->batch_offset >= MAX_BATCH_BYTES;
    return !full || end_batch_frame(writer);
}

bool frame_writer_take(struct frame_writer *writer, struct buffer *bytes, size_t *plaintext_size)
{
    if (!end_batch_frame(writer))
        return false;
    struct buffer empty = *bytes;
    *bytes = writer->bytes;
    *plaintext_size = writer->plaintext_size;
    writer->bytes = empty;
    writer->plaintext_size = 0;
    return true;
}

void frame_encrypt(struct noise_cipher *cipher, struct buffer *bytes, size_t plaintext_size)
{
    for (size_t offset = plaintext_size; offset < bytes->len;) {
        uint8_t *frame = bytes->data + offset;
        size_t length = read_length(frame);
        size_t ids = get_route_size(frame + LENGTH_SIZE, length);
        transform_body(cipher, true, frame, LENGTH_SIZE + ids, length - ids);
        offset += LENGTH_SIZE + length;
    }
}

enum frame_result frame_read_greeting(struct frame_reader *reader)
{
    if (reader->bytes.len < GREETING_SIZE)
        return FRAME_INCOMPLETE;
    reader->consumed = GREETING_SIZE;
    return memcmp(reader->bytes.data, get_greeting(!reader->format.server), GREETING_SIZE) == 0
               ? FRAME_READ
               : FRAME_MALFORMED;
}

enum frame_result frame_read(struct frame_reader *reader, struct frame *frame)
{
    size_t available = reader->bytes.len - reader->consumed;
    size_t prefix = get_prefix_size(reader->format);
    reader->pending_frame_size = 0;
    if (available < prefix)
        return FRAME_INCOMPLETE;
    uint8_t *start = reader->bytes.data + reader->consumed;
    if (reader->format.ipc && start[0] != IPC_MESSAGE_TYPE)
        return FRAME_MALFORMED;

    uint64_t length = read_length(start + prefix - LENGTH_SIZE);
    size_t max_route_size = MIN(length, sizeof frame->route.ids);
    size_t ids = get_route_size(start + prefix, MIN(available - prefix, max_route_size));
    if (ids == 0)
        return available - prefix < max_route_size ? FRAME_INCOMPLETE : FRAME_MALFORMED;
    frame->route.len = (uint8_t)ids;
    memcpy(frame->route.ids, start + prefix, ids);

    frame->body = (fp_bytes){start + prefix + ids, length - ids};
    if (frame->body.len >
        reader->max_body + (reader->format.encrypted ? get_tags_size(reader->max_body) : 0))
        return FRAME_TOO_LARGE;
    if (available < prefix + length) {
        reader->pending_frame_size = prefix + length;
        return FRAME_INCOMPLETE;
    }
    reader->consumed += prefix + length;
    if (reader->format.encrypted)
        frame->body.len =
            transform_body(&reader->cipher, false, start, prefix + ids, frame->body.len);
    return frame->body.len == SIZE_MAX ? FRAME_DECRYPTION_FAILED : FRAME_READ;
}

void frame_buffer_recycle(struct buffer *bytes)
{
    /* Page faults cost more than copying, so bulk transfers keep larger buffers. */
    bool busy = bytes->len > MAX_READ_AHEAD;
    bytes->len = 0;
    if (bytes->capacity > (busy ? MAX_BUSY_CAPACITY : MAX_IDLE_CAPACITY))
        buffer_fini(bytes);
}

bool frame_reader_reserve(struct frame_reader *reader)
{
    struct buffer *bytes = &reader->bytes;
    bool was_filled = bytes->len == bytes->capacity;
    size_t remaining_size = bytes->len - reader->consumed;
    if (remaining_size == 0)
        frame_buffer_recycle(bytes);
    else if (reader->consumed > 0)
        memmove(bytes->data, bytes->data + reader->consumed, remaining_size);
    bytes->len = remaining_size;
    reader->consumed = 0;

    if (bytes->capacity == 0)
        return buffer_reserve(bytes, INITIAL_READ_SIZE);
    if (was_filled &&
        (bytes->capacity < MAX_READ_AHEAD || bytes->capacity < reader->pending_frame_size))
        return buffer_reserve(bytes, 2 * bytes->capacity - remaining_size);
    return true;
}
