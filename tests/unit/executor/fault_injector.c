#include "fault_injector.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_long countdown = -1;

void fail_allocation_after(long successes)
{
    countdown = successes;
}

bool stop_failing_allocations(void)
{
    return atomic_exchange(&countdown, -1) < 0;
}

/* Relaxed, so that it gives the thread sanitizer no ordering that the executor lacks. */
static bool should_fail(void)
{
    return atomic_load_explicit(&countdown, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub_explicit(&countdown, 1, memory_order_relaxed) == 0;
}

#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return should_fail() ? nullptr : __real_##name arguments;                                  \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses) */
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
/* NOLINTEND(bugprone-macro-parentheses) */

int create_limited_thread(void *context, pthread_t *thread, void *(*start)(void *), void *arg)
{
    atomic_int *thread_quota = context;
    if (*thread_quota == 0)
        return EAGAIN;
    --*thread_quota;
    return pthread_create(thread, nullptr, start, arg);
}
