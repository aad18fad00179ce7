#include "scheduler/live_stdin.h"

#include "base/container_of.h"
#include "text/quantity.h"

#include <stdlib.h>
#include <utlist.h>

struct attachment {
    struct attachment *prev, *next;
    struct live_stdin *live_stdin;
    struct waiter disconnect_waiter;
};

struct live_stdin {
    struct live_stdin_context *context;
    struct task *task;
    struct stdin_buffer *buffer;
    uint64_t charged_bytes; /* its part of context->buffered_bytes */
    struct attachment *attachments;
    struct timer *disconnect_timer;
    bool has_ended;
    bool has_refused_write;       /* so the writes that were pipelined after it leave a gap */
    bool was_consumed, was_empty; /* stored */
    bool has_uncommitted_flag;
};

/* Progress */

static void set_stored_flag(struct live_stdin *live_stdin, bool *flag)
{
    if (*flag)
        return;
    *flag = live_stdin->has_uncommitted_flag = true;
    journal_update_task(live_stdin->context->journal, live_stdin->task);
}

static void charge_buffered_bytes(struct live_stdin *live_stdin, uint64_t bytes)
{
    live_stdin->context->buffered_bytes += bytes - live_stdin->charged_bytes;
    live_stdin->charged_bytes = bytes;
}

static void handle_buffer_progress(void *arg, struct stdin_buffer_state state)
{
    struct live_stdin *live_stdin = arg;
    struct event_lock *lock = &live_stdin->context->runtime->lock;
    event_lock_acquire(lock);
    charge_buffered_bytes(live_stdin, stdin_buffer_get_state(live_stdin->buffer).buffered_bytes);
    if (state.consumed_bytes > 0)
        set_stored_flag(live_stdin, &live_stdin->was_consumed);
    task_notify(live_stdin->task, TASK_NOTIFY_STDIN, nullptr);
    event_lock_release(lock);
}

/* A running command may always buffer one write, so that queued tasks cannot starve it. */
static bool must_refuse_write(const struct live_stdin *live_stdin, uint64_t offset, size_t length)
{
    const struct live_stdin_context *context = live_stdin->context;
    struct stdin_buffer_state state = stdin_buffer_get_state(live_stdin->buffer);
    uint64_t received_bytes = state.consumed_bytes + state.buffered_bytes;
    if (offset > received_bytes)
        return live_stdin->has_refused_write;
    if (state.closed || offset + length <= received_bytes ||
        (state.buffered_bytes == 0 && task_state_is_running(live_stdin->task->state.current)))
        return false;
    return context->buffered_bytes + length > context->max_buffered_bytes;
}

fp_status live_stdin_write(struct live_stdin *live_stdin, uint64_t offset, fp_bytes data,
                           bool is_last, fp_error *error)
{
    char limit[QUANTITY_TEXT_SIZE];
    if (must_refuse_write(live_stdin, offset, data.len)) {
        live_stdin->has_refused_write = true;
        return fp_error_set(error, FP_EFULL,
                            "unread stdin would exceed the server's --max-queued-bytes of %s",
                            size_format(live_stdin->context->max_buffered_bytes, limit));
    }
    fp_status status = stdin_buffer_append(live_stdin->buffer, offset, data, is_last, error);
    charge_buffered_bytes(live_stdin, stdin_buffer_get_state(live_stdin->buffer).buffered_bytes);
    if (status != FP_OK || !is_last)
        return status;
    live_stdin->has_ended = true;
    if (offset == 0 && data.len == 0)
        set_stored_flag(live_stdin, &live_stdin->was_empty);
    return FP_OK;
}

fp_status live_stdin_check_progress(const struct live_stdin *live_stdin, uint64_t offset)
{
    struct stdin_buffer_state state = stdin_buffer_get_state(live_stdin->buffer);
    bool is_resolved = task_state_is_terminal(live_stdin->task->state.current);
    if (state.consumed_bytes < offset)
        return state.closed || is_resolved ? FP_ESTATE : FP_ETIMEDOUT;
    bool is_stored = !live_stdin->has_uncommitted_flag && (offset == 0 || live_stdin->was_consumed);
    return is_stored || is_resolved ? FP_OK : FP_ETIMEDOUT;
}

bool live_stdin_was_consumed(const struct live_stdin *live_stdin)
{
    return stdin_buffer_get_state(live_stdin->buffer).consumed_bytes > 0;
}

void live_stdin_complete_status(const struct task *task, struct store_status *status)
{
    const struct live_stdin *live_stdin = task_get_live_stdin(task);
    status->consumed_stdin = live_stdin && live_stdin->was_consumed;
    status->stdin_ended = live_stdin && live_stdin->was_empty;
}

void live_stdin_handle_commit(struct live_stdin *live_stdin)
{
    if (!live_stdin->has_uncommitted_flag)
        return;
    live_stdin->has_uncommitted_flag = false;
    task_notify(live_stdin->task, TASK_NOTIFY_STDIN, nullptr);
}

/* Attached clients */

static void handle_disconnect_timeout(void *arg)
{
    struct live_stdin *live_stdin = arg;
    struct task *task = live_stdin->task;
    if (live_stdin->has_ended || task->final_state || task->state.current == TASK_NEW ||
        task_state_is_terminal(task->state.current) ||
        stdin_buffer_get_state(live_stdin->buffer).closed)
        return;
    task_set_final_message(task, "cancelled: no client was attached to stdin for %d s",
                           (int)(live_stdin->context->disconnect_timeout / FP_SECOND));
    live_stdin->context->on_abandoned(task);
}

static bool start_disconnect_timer(struct live_stdin *live_stdin)
{
    return timer_start(live_stdin->context->runtime, &live_stdin->disconnect_timer,
                       live_stdin->context->disconnect_timeout, handle_disconnect_timeout,
                       live_stdin);
}

static void remove_attachment(struct attachment *attachment)
{
    wait_queue_remove(&attachment->disconnect_waiter);
    DL_DELETE(attachment->live_stdin->attachments, attachment);
    free(attachment);
}

static void handle_disconnect(struct waiter *waiter, const fp_error *)
{
    struct attachment *attachment = CONTAINER_OF(waiter, struct attachment, disconnect_waiter);
    struct live_stdin *live_stdin = attachment->live_stdin;
    remove_attachment(attachment);
    /* If memory is exhausted, the command waits for its stdin until it is cancelled. */
    if (!live_stdin->attachments)
        (void)start_disconnect_timer(live_stdin);
}

void live_stdin_attach_client(struct live_stdin *live_stdin, struct wait_queue *disconnect_waiters)
{
    timer_cancel(&live_stdin->disconnect_timer);
    struct attachment *attachment;
    DL_FOREACH (live_stdin->attachments, attachment) {
        if (attachment->disconnect_waiter.queue == disconnect_waiters)
            return;
    }
    if (!(attachment = malloc(sizeof *attachment)))
        return;
    *attachment =
        (struct attachment){.live_stdin = live_stdin, .disconnect_waiter.wake = handle_disconnect};
    DL_APPEND(live_stdin->attachments, attachment);
    wait_queue_append(disconnect_waiters, &attachment->disconnect_waiter);
}

/* Lifetime */

struct live_stdin *live_stdin_new(struct live_stdin_context *context, struct task *task)
{
    struct live_stdin *live_stdin = malloc(sizeof *live_stdin);
    if (!live_stdin)
        return nullptr;
    *live_stdin = (struct live_stdin){.context = context, .task = task};
    live_stdin->buffer = stdin_buffer_new(handle_buffer_progress, live_stdin);
    if (live_stdin->buffer && start_disconnect_timer(live_stdin))
        return live_stdin;
    live_stdin_free(live_stdin);
    return nullptr;
}

void live_stdin_free(struct live_stdin *live_stdin)
{
    if (!live_stdin)
        return;
    struct attachment *attachment, *next;
    DL_FOREACH_SAFE (live_stdin->attachments, attachment, next)
        remove_attachment(attachment);
    timer_cancel(&live_stdin->disconnect_timer);
    charge_buffered_bytes(live_stdin, 0);
    stdin_buffer_free(live_stdin->buffer);
    free(live_stdin);
}

struct stdin_buffer *live_stdin_get_buffer(const struct live_stdin *live_stdin)
{
    return live_stdin->buffer;
}
