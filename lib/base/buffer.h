/* A growable byte buffer. Not thread-safe. */
#ifndef FARPOOL_BASE_BUFFER_H
#define FARPOOL_BASE_BUFFER_H

#include <farpool/status.h>

/* Zero-initialized, it is empty. */
struct buffer {
    uint8_t *data;
    size_t len;
    size_t capacity;
};

/* These return false, leaving `buffer` unchanged, if out of memory. */
[[nodiscard]] bool buffer_reserve(struct buffer *buffer, size_t extra_len);
[[nodiscard]] bool buffer_append(struct buffer *buffer, const void *data, size_t len);

void buffer_fini(struct buffer *buffer);

#endif
