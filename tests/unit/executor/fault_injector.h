/* Makes the executor's allocations and thread starts fail on demand. */
#ifndef FARPOOL_TESTS_EXECUTOR_FAULT_INJECTOR_H
#define FARPOOL_TESTS_EXECUTOR_FAULT_INJECTOR_H

#include <pthread.h>

/* Fails the allocation after the next `successes`, on whichever thread. */
void fail_allocation_after(long successes);

/* Cancels fail_allocation_after, and returns whether an allocation failed. */
bool stop_failing_allocations(void);

/* A thread factory whose context is an atomic_int: the number of threads it will still start. */
int create_limited_thread(void *context, pthread_t *thread, void *(*start)(void *), void *arg);

#endif
