/* Unsigned LEB128 integers, which protobuf calls varints. Thread-safe. */
#ifndef FARPOOL_BASE_VARINT_H
#define FARPOOL_BASE_VARINT_H

#include <farpool/status.h>

constexpr size_t VARINT_MAX_SIZE = 10;

static inline size_t varint_get_size(uint64_t value)
{
    size_t size = 1;
    while (value >>= 7)
        size++;
    return size;
}

/* Writes varint_get_size(value) bytes to `out`, and returns the address after them. */
static inline uint8_t *varint_write(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Decodes a varint from the start of `*input` and advances `*input` past it. Returns false, with
 * `*input` unchanged, if the varint is truncated or longer than `max_size`, which is from 1 to
 * VARINT_MAX_SIZE. Bits above the 64th are discarded. */
[[nodiscard]] static inline bool varint_read(fp_bytes *input, size_t max_size, uint64_t *value)
{
    const uint8_t *bytes = input->data;
    if (input->len > 0 && bytes[0] < 0x80) { /* the common case */
        *value = bytes[0];
        *input = (fp_bytes){bytes + 1, input->len - 1};
        return true;
    }
    *value = 0;
    for (size_t i = 0; i < input->len && i < max_size; i++) {
        *value |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80) {
            *input = (fp_bytes){bytes + i + 1, input->len - i - 1};
            return true;
        }
    }
    return false;
}

#endif
