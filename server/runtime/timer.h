/* One-shot timers on the monotonic clock. The functions and the callbacks run with the lock held.
 */
#ifndef FARPOOL_RUNTIME_TIMER_H
#define FARPOOL_RUNTIME_TIMER_H

#include "runtime/runtime.h"

struct timer;

/* Replaces any timer in `*slot`, which is nullptr again when `callback` runs. Returns false, with
 * no timer set, if memory is exhausted. */
[[nodiscard]] bool timer_start(struct runtime *runtime, struct timer **slot, fp_nanos delay,
                               void (*callback)(void *arg), void *arg);

/* The callback of the timer in `*slot`, if any, will not run. */
void timer_cancel(struct timer **slot);

#endif
