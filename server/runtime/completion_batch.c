#include "runtime/completion_batch.h"

#include "runtime/clock.h"

#include <sys/param.h>

constexpr int64_t MIN_DELAY_US = 100;
constexpr int64_t MAX_DELAY_US = 4000;
/* More would no longer be in the CPU cache when they run. */
constexpr unsigned MAX_DEFERRED_EVENTS = 256;
constexpr int64_t MIN_BATCH_DURATION_US = 1000; /* each batch costs one timer wake-up */

static thread_local unsigned deferred_count;
static thread_local int64_t flush_deadline_us;

/* The maximum time that the result of a task is delayed for batching. */
static int64_t get_max_delay_us(int64_t wait_us)
{
    return MIN(MAX(wait_us / 4, MIN_DELAY_US), MAX_DELAY_US);
}

/* A pool thread defers and then reads `is_open`; this clears it and then flushes. At least one of
 * the two therefore sees the event. */
static void close_batch(void *arg)
{
    struct completion_batch *batch = arg;
    batch->is_open = false;
    event_lock_flush(&batch->runtime->lock);
}

void completion_batch_record_run(struct completion_batch *batch, int64_t wait_us, int64_t run_us)
{
    int64_t delay_us = get_max_delay_us(wait_us);
    if (!batch->close_timer && run_us < delay_us / 2)
        batch->is_open =
            timer_start(batch->runtime, &batch->close_timer,
                        MAX(delay_us, MIN_BATCH_DURATION_US) * FP_MICROSECOND, close_batch, batch);
}

void completion_batch_fini(struct completion_batch *batch)
{
    batch->is_open = false;
    timer_cancel(&batch->close_timer);
}

void completion_batch_post(struct completion_batch *batch, struct event *event,
                           void (*run)(struct event *event))
{
    event_lock_defer(&batch->runtime->lock, event, run);
    if (++deferred_count >= MAX_DEFERRED_EVENTS || !batch->is_open)
        completion_batch_flush(batch);
}

bool completion_batch_is_deferring(void)
{
    return deferred_count > 0;
}

void completion_batch_flush_if_due(struct completion_batch *batch, int64_t now_us, int64_t wait_us)
{
    if (now_us >= flush_deadline_us) {
        completion_batch_flush(batch);
        flush_deadline_us = clock_get_wall_us() + get_max_delay_us(wait_us);
    } else {
        flush_deadline_us = MIN(flush_deadline_us, now_us + get_max_delay_us(wait_us));
    }
}

void completion_batch_flush(void *batch)
{
    if (deferred_count > 0)
        event_lock_flush(&((struct completion_batch *)batch)->runtime->lock);
    deferred_count = 0;
}
