/* A command's live stdin, as it concerns the store and the clients that send it.
 *
 * The bytes are never stored, and a client keeps them until they are acknowledged. Nothing is
 * therefore acknowledged before the store has what recovery needs: that some bytes were consumed,
 * or that the stream was empty. Lock held unless stated otherwise. */
#ifndef FARPOOL_SCHEDULER_LIVE_STDIN_H
#define FARPOOL_SCHEDULER_LIVE_STDIN_H

#include "scheduler/journal.h"

/* Shared by all tasks. */
struct live_stdin_context {
    struct runtime *runtime;
    struct journal *journal;
    /* Called when no client has been attached to an open stdin for `disconnect_timeout`. */
    void (*on_abandoned)(struct task *task);
    fp_nanos disconnect_timeout;
    uint64_t max_buffered_bytes;
    uint64_t buffered_bytes;
};

struct live_stdin;

/* It starts with no client attached. Returns nullptr if memory is exhausted. */
struct live_stdin *live_stdin_new(struct live_stdin_context *context, struct task *task);

/* Accepts nullptr. */
void live_stdin_free(struct live_stdin *live_stdin);

/* Lock not needed. */
struct stdin_buffer *live_stdin_get_buffer(const struct live_stdin *live_stdin);

/* As stdin_buffer_append. FP_EFULL if all tasks together buffer too much; a resend can succeed. */
[[nodiscard]] fp_status live_stdin_write(struct live_stdin *live_stdin, uint64_t offset,
                                         fp_bytes data, bool is_last, fp_error *error);

/* FP_OK if the stream up to `offset` may be acknowledged, FP_ESTATE if it never will be, and
 * FP_ETIMEDOUT until then. TASK_NOTIFY_STDIN signals a change. */
fp_status live_stdin_check_progress(const struct live_stdin *live_stdin, uint64_t offset);

/* Attaches a client, until its `disconnect_waiters` are woken. Repeating it has no effect. */
void live_stdin_attach_client(struct live_stdin *live_stdin, struct wait_queue *disconnect_waiters);

bool live_stdin_was_consumed(const struct live_stdin *live_stdin);

/* For journal_callbacks.complete_status. Accepts a task without live stdin. */
void live_stdin_complete_status(const struct task *task, struct store_status *status);

/* The task's current status is committed. */
void live_stdin_handle_commit(struct live_stdin *live_stdin);

#endif
