#include "runtime/timer.h"

#include "base/container_of.h"

#include <assert.h>
#include <stdlib.h>

struct timer {
    struct event event;
    struct event_lock *lock;
    struct timer **slot; /* nullptr once cancelled */
    fp_future *future;
    void (*callback)(void *arg);
    void *arg;
};

static void fire_and_free(struct event *event)
{
    struct timer *timer = CONTAINER_OF(event, struct timer, event);
    if (timer->slot) {
        *timer->slot = nullptr;
        timer->callback(timer->arg);
    }
    fp_future_release(timer->future);
    free(timer);
}

/* The job's release posts the event, since it runs exactly once even if a cancel races with it. */
static fp_status run_empty_job(void *, fp_token *, void **)
{
    return FP_OK;
}

static void post_expiry(void *arg, const fp_outcome *)
{
    struct timer *timer = arg;
    event_lock_post(timer->lock, &timer->event, fire_and_free);
}

bool timer_start(struct runtime *runtime, struct timer **slot, fp_nanos delay,
                 void (*callback)(void *arg), void *arg)
{
    assert(event_lock_is_held());
    timer_cancel(slot);
    struct timer *timer = malloc(sizeof *timer);
    if (!timer)
        return false;
    *timer = (struct timer){.lock = &runtime->lock, .slot = slot, .callback = callback, .arg = arg};
    fp_job job = {.run = run_empty_job, .arg = timer, .release = post_expiry};
    if (fp_pool_schedule(runtime->timer_pool, &job, delay, &timer->future) != FP_OK) {
        free(timer);
        return false;
    }
    *slot = timer;
    return true;
}

void timer_cancel(struct timer **slot)
{
    struct timer *timer = *slot;
    if (!timer)
        return;
    assert(event_lock_is_held());
    *slot = nullptr;
    timer->slot = nullptr;
    fp_future_cancel(timer->future, false);
}
