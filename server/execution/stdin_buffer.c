#include "execution/stdin_buffer.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

/* Small appends share a chunk, so that memory use stays proportional to buffered_bytes. */
constexpr size_t MIN_CHUNK_BYTES = 4096;

/* Producers fill the last chunk above `len` while the consumer reads the first below it. */
struct stdin_chunk {
    struct stdin_chunk *prev, *next;
    size_t read_offset, len, capacity;
    uint8_t data[];
};

struct stdin_buffer {
    stdin_buffer_callback *on_change;
    void *arg;

    pthread_mutex_t lock;
    struct stdin_chunk *chunks; /* nullptr if and only if state.buffered_bytes is 0 */
    struct stdin_buffer_state state;
    uint64_t received_bytes;
    bool has_last_byte;
    int event_fd;
};

struct stdin_buffer *stdin_buffer_new(stdin_buffer_callback *on_change, void *arg)
{
    struct stdin_buffer *buffer = malloc(sizeof *buffer);
    if (buffer)
        *buffer = (struct stdin_buffer){on_change, arg, PTHREAD_MUTEX_INITIALIZER, .event_fd = -1};
    return buffer;
}

static void free_chunks(struct stdin_buffer *buffer)
{
    struct stdin_chunk *chunk, *next;
    DL_FOREACH_SAFE (buffer->chunks, chunk, next)
        free(chunk);
    buffer->chunks = nullptr;
    buffer->state.buffered_bytes = 0;
}

void stdin_buffer_free(struct stdin_buffer *buffer)
{
    if (!buffer)
        return;
    assert(buffer->event_fd == -1);
    free_chunks(buffer);
    free(buffer);
}

static bool copy_to_last_chunk(struct stdin_buffer *buffer, const uint8_t *data, size_t len)
{
    struct stdin_chunk *last = buffer->chunks ? buffer->chunks->prev : nullptr;
    if (!buffer->chunks || last->capacity - last->len < len) {
        size_t capacity = len > MIN_CHUNK_BYTES ? len : MIN_CHUNK_BYTES;
        last = malloc(sizeof *last + capacity);
        if (!last)
            return false;
        *last = (struct stdin_chunk){.capacity = capacity};
        DL_APPEND(buffer->chunks, last);
    }
    memcpy(last->data + last->len, data, len);
    last->len += len;
    buffer->received_bytes += len;
    buffer->state.buffered_bytes += len;
    return true;
}

static fp_status append_locked(struct stdin_buffer *buffer, uint64_t offset, fp_bytes data,
                               bool is_last, fp_error *error)
{
    uint64_t received = buffer->received_bytes;
    if (offset > received)
        return fp_error_set(error, FP_EINVAL,
                            "stdin offset %" PRIu64 " leaves a gap: the next offset is %" PRIu64,
                            offset, received);
    uint64_t end_offset = offset + data.len;
    if (buffer->state.closed && end_offset > buffer->state.consumed_bytes)
        return fp_error_set(error, FP_ESTATE, "the command has closed its stdin");
    if ((buffer->has_last_byte && end_offset > received) || (is_last && end_offset < received))
        return fp_error_set(error, FP_EINVAL, "stdin has data past its end at offset %" PRIu64,
                            end_offset < received ? end_offset : received);

    bool was_empty = !buffer->chunks && !buffer->has_last_byte;
    if (end_offset > received) {
        size_t new_len = end_offset - received;
        if (buffer->state.buffered_bytes + new_len > STDIN_BUFFER_MAX_BYTES)
            return fp_error_set(error, FP_ELIMIT,
                                "unread stdin exceeds %zu MiB; wait for the replies to earlier "
                                "writes",
                                STDIN_BUFFER_MAX_BYTES >> 20);
        if (!copy_to_last_chunk(buffer, (const uint8_t *)data.data + data.len - new_len, new_len))
            return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    }
    buffer->has_last_byte |= is_last;
    if (was_empty && buffer->event_fd >= 0)
        eventfd_write(buffer->event_fd, 1);
    return FP_OK;
}

fp_status stdin_buffer_append(struct stdin_buffer *buffer, uint64_t offset, fp_bytes data,
                              bool is_last, fp_error *error)
{
    pthread_mutex_lock(&buffer->lock);
    fp_status status = append_locked(buffer, offset, data, is_last, error);
    pthread_mutex_unlock(&buffer->lock);
    return status;
}

struct stdin_buffer_state stdin_buffer_get_state(struct stdin_buffer *buffer)
{
    pthread_mutex_lock(&buffer->lock);
    struct stdin_buffer_state state = buffer->state;
    pthread_mutex_unlock(&buffer->lock);
    return state;
}

void stdin_buffer_set_eventfd(struct stdin_buffer *buffer, int event_fd)
{
    pthread_mutex_lock(&buffer->lock);
    assert(event_fd == -1 || buffer->event_fd == -1); /* one consumer at a time */
    buffer->event_fd = event_fd;
    pthread_mutex_unlock(&buffer->lock);
}

/* Requires the lock, and releases it during the write. Returns 0 or an errno value. */
static int write_first_chunk(struct stdin_buffer *buffer, int pipe_fd)
{
    struct stdin_chunk *chunk = buffer->chunks;
    size_t len = chunk->len - chunk->read_offset;
    pthread_mutex_unlock(&buffer->lock);
    ssize_t written = write(pipe_fd, chunk->data + chunk->read_offset, len);
    int write_errno = written < 0 ? errno : 0;
    pthread_mutex_lock(&buffer->lock);
    assert(chunk == buffer->chunks);
    if (written < 0)
        return write_errno;
    buffer->state.consumed_bytes += (size_t)written;
    buffer->state.buffered_bytes -= (size_t)written;
    chunk->read_offset += (size_t)written;
    if (chunk->read_offset == chunk->len) {
        DL_DELETE(buffer->chunks, chunk);
        free(chunk);
    }
    return 0;
}

enum stdin_write_result stdin_buffer_write_to_pipe(struct stdin_buffer *buffer, int pipe_fd)
{
    pthread_mutex_lock(&buffer->lock);
    struct stdin_buffer_state before = buffer->state;
    int write_errno = buffer->chunks ? write_first_chunk(buffer, pipe_fd) : 0;
    bool is_broken = write_errno && write_errno != EAGAIN && write_errno != EINTR;
    /* If nothing was consumed, keep the chunks for a retry. */
    if (is_broken && buffer->state.consumed_bytes > 0) {
        buffer->state.closed = true;
        free_chunks(buffer);
    }
    assert(!buffer->chunks == (buffer->state.buffered_bytes == 0));
    enum stdin_write_result result = buffer->chunks ? STDIN_BLOCKED : STDIN_EMPTY;
    if (is_broken || (result == STDIN_EMPTY && buffer->has_last_byte))
        result = STDIN_DONE;
    struct stdin_buffer_state after = buffer->state;
    pthread_mutex_unlock(&buffer->lock);

    if (after.consumed_bytes != before.consumed_bytes || after.closed != before.closed)
        buffer->on_change(buffer->arg, after);
    return result;
}
