/* The frame reader gives the same frames for any split of its input, and reads back what the writer
 * wrote, with or without encryption. */
#include "require.h"
#include "transport/frame.h"

#include <string.h>

constexpr size_t MAX_BODY = 200000;

/* Appends each frame to `decoded`, and returns the result that ended the loop. */
static enum frame_result read_all(struct frame_format format, fp_bytes wire, size_t stride,
                                  struct buffer *decoded)
{
    struct frame_reader reader = {.format = format, .max_body = MAX_BODY};
    enum frame_result result = FRAME_INCOMPLETE;
    for (size_t offset = 0; offset < wire.len && result == FRAME_INCOMPLETE;) {
        require(frame_reader_reserve(&reader));
        size_t count = reader.bytes.capacity - reader.bytes.len;
        count = count < stride ? count : stride;
        count = count < wire.len - offset ? count : wire.len - offset;
        require(count > 0 &&
                buffer_append(&reader.bytes, (const uint8_t *)wire.data + offset, count));
        offset += count;
        struct frame frame;
        while ((result = frame_read(&reader, &frame)) == FRAME_READ)
            require(buffer_append(decoded, frame.body.data, frame.body.len) &&
                    buffer_append(decoded, frame.route.ids, frame.route.len));
    }
    buffer_fini(&reader.bytes);
    return result;
}

static void check_splitting(struct frame_format format, fp_bytes wire, size_t stride)
{
    struct buffer whole = {0}, split = {0};
    require(read_all(format, wire, SIZE_MAX, &whole) == read_all(format, wire, stride, &split));
    require(whole.len == split.len && (!whole.len || !memcmp(whole.data, split.data, whole.len)));
    buffer_fini(&whole);
    buffer_fini(&split);
}

static void check_round_trip(struct frame_format format, fp_bytes pattern, unsigned repeat_count)
{
    struct buffer body = {0}, wire = {0}, decoded = {0};
    for (unsigned i = 0; i < repeat_count && body.len + pattern.len <= MAX_BODY; i++)
        require(buffer_append(&body, pattern.data, pattern.len));
    struct frame_writer writer = {.format = format};
    size_t plaintext_size = 0;
    require(frame_write(&writer, nullptr, (fp_bytes){body.data, body.len}) &&
            frame_writer_take(&writer, &wire, &plaintext_size));
    frame_encrypt(&(struct noise_cipher){0}, &wire, plaintext_size);
    require(read_all(format, (fp_bytes){wire.data, wire.len}, SIZE_MAX, &decoded) ==
            FRAME_INCOMPLETE);
    require(decoded.len == body.len + 4 &&
            (!body.len || (decoded.data && !memcmp(decoded.data, body.data, body.len))));
    buffer_fini(&body);
    buffer_fini(&wire);
    buffer_fini(&decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct frame_format format = {.ipc = data[0] % 3 == 0, .encrypted = data[0] % 3 == 1};
    fp_bytes payload = {data + 2, size - 2};
    check_splitting(format, payload, data[1] + 1U);
    check_round_trip(format, payload, data[1]);
    return 0;
}
