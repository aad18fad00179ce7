/* The threads of the simulated server, as coroutines on one real thread. Each has its own copy of
 * the program's thread-local variables. A fiber runs until it blocks or is preempted; which one
 * runs next is a random choice. */
#ifndef FARPOOL_SIMULATION_FIBER_H
#define FARPOOL_SIMULATION_FIBER_H

#include <farpool/status.h>

struct fiber;

/* Call once, before any thread-local variable is modified. */
void fiber_init(void);

/* Discards all fibers without unwinding them, as when a process is killed. New fibers are
 * preempted at `preemption_percent` of the calls to fiber_allow_preemption. Not from a fiber. */
void fiber_reset(unsigned preemption_percent);

/* Runs one runnable fiber until it blocks or is preempted. If there is none, advances the clock to
 * the next timeout, but not beyond `deadline`. Not from a fiber. */
void fiber_run_next(fp_nanos deadline);

struct fiber *fiber_create(void *(*start)(void *arg), void *arg);

/* nullptr outside a fiber. */
struct fiber *fiber_get_current(void);

/* Makes all fibers that wait on `address` runnable. */
void fiber_wake(const volatile void *address);

/* Does nothing outside a fiber. */
void fiber_allow_preemption(void);

/* The remaining functions are for a fiber. */

/* Blocks until fiber_wake(address), or returns false at `deadline`. */
bool fiber_wait(const volatile void *address, fp_nanos deadline);

void fiber_sleep(fp_nanos duration);
void fiber_join(struct fiber *fiber);

#endif
