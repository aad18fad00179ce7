/* A command's live stdin, between the connection that sends it and the thread that runs it.
 *
 * Any thread may append; one consumer at a time writes the bytes to the command's pipe. A buffer
 * lasts for the whole task, so bytes may arrive before the command starts, and an attempt that
 * consumed none leaves them all for the next. The lock is a leaf. */
#ifndef FARPOOL_EXECUTION_STDIN_BUFFER_H
#define FARPOOL_EXECUTION_STDIN_BUFFER_H

#include <farpool/status.h>

constexpr size_t STDIN_BUFFER_MAX_BYTES = (size_t)16 << 20;

struct stdin_buffer;

struct stdin_buffer_state {
    uint64_t consumed_bytes; /* written to the command; unless 0, the task cannot be retried */
    size_t buffered_bytes;   /* appended and not yet consumed; at most STDIN_BUFFER_MAX_BYTES */
    bool closed;             /* the command closed its stdin, so appends fail */
};

/* Called on the consumer's thread, with no lock held, after consumed_bytes or closed changes. */
typedef void stdin_buffer_callback(void *arg, struct stdin_buffer_state state);

/* Returns nullptr if out of memory. */
struct stdin_buffer *stdin_buffer_new(stdin_buffer_callback *on_change, void *arg);

/* No run may be using `buffer`. Accepts nullptr. */
void stdin_buffer_free(struct stdin_buffer *buffer);

/* Copies the part of `data` that was not appended before. Never blocks. `is_last` ends the stream
 * after `data`. The command has the bytes once consumed_bytes >= offset + data.len, which may
 * already hold. Fails with FP_ESTATE if closed, FP_EINVAL for a gap or for bytes past the end of
 * the stream, FP_ELIMIT above STDIN_BUFFER_MAX_BYTES, or FP_ENOMEM. */
[[nodiscard]] fp_status stdin_buffer_append(struct stdin_buffer *buffer, uint64_t offset,
                                            fp_bytes data, bool is_last, fp_error *error);

/* Thread-safe. */
struct stdin_buffer_state stdin_buffer_get_state(struct stdin_buffer *buffer);

/* The remaining functions are for the consumer. */

/* Sets the eventfd that is incremented by an append to an empty buffer; -1 for none. */
void stdin_buffer_set_eventfd(struct stdin_buffer *buffer, int event_fd);

enum stdin_write_result : uint8_t {
    STDIN_EMPTY,   /* poll the eventfd */
    STDIN_BLOCKED, /* poll the pipe for POLLOUT */
    STDIN_DONE,    /* close the pipe: the stream has ended, or the pipe has no reader */
};

/* Makes at most one write to the non-blocking `pipe_fd`. */
enum stdin_write_result stdin_buffer_write_to_pipe(struct stdin_buffer *buffer, int pipe_fd);

#endif
