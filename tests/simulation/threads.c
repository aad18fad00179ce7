/* Replaces threads, mutexes, futexes and clocks, so that the real executor runs on fibers. Mutex
 * operations, wake-ups and clock reads are the preemption points. */
#include "executor/sync.h"
#include "fiber.h"
#include "history.h"
#include "wrap.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr fp_nanos WALL_CLOCK_OFFSET = 1'800'000'000 * FP_SECOND;

WRAP(int, clock_gettime, clockid_t clock, struct timespec *result)
{
    fiber_allow_preemption();
    simulated_time += FP_MICROSECOND;
    fp_nanos now = simulated_time + (clock == CLOCK_REALTIME ? WALL_CLOCK_OFFSET : 0);
    *result = (struct timespec){.tv_sec = now / FP_SECOND, .tv_nsec = now % FP_SECOND};
    return 0;
}

/* ---- Threads ---- */

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *, void *(*start)(void *),
     void *arg)
{
    *thread = (pthread_t)fiber_create(start, arg);
    return 0;
}

WRAP(int, pthread_join, pthread_t thread, void **)
{
    fiber_join((struct fiber *)thread);
    return 0;
}

WRAP(pthread_t, pthread_self, void)
{
    return (pthread_t)fiber_get_current();
}

WRAP(int, pthread_setname_np, pthread_t, const char *)
{
    return 0;
}

WRAP(int, pthread_sigmask, int, const sigset_t *, sigset_t *)
{
    return 0;
}

WRAP(int, sched_yield, void)
{
    fiber_sleep(random_duration(FP_MILLISECOND));
    return 0;
}

WRAP(unsigned, fp_usable_cpus, void)
{
    return 2;
}

/* ---- Mutexes: the first byte of a pthread_mutex_t is its state. ---- */

WRAP(int, pthread_mutex_trylock, pthread_mutex_t *mutex)
{
    fiber_allow_preemption();
    bool *is_locked = (bool *)mutex;
    if (*is_locked)
        return EBUSY;
    *is_locked = true;
    return 0;
}

WRAP(int, pthread_mutex_lock, pthread_mutex_t *mutex)
{
    bool *is_locked = (bool *)mutex;
    fiber_allow_preemption();
    while (*is_locked)
        fiber_wait(mutex, FP_FOREVER);
    *is_locked = true;
    return 0;
}

WRAP(int, pthread_mutex_unlock, pthread_mutex_t *mutex)
{
    *(bool *)mutex = false;
    fiber_wake(mutex);
    fiber_allow_preemption();
    return 0;
}

/* ---- Futexes ---- */

WRAP(long, syscall, long number, ...)
{
    CHECK(number == SYS_futex, "system call %ld is not simulated", number);
    va_list arguments;
    va_start(arguments);
    _Atomic uint32_t *word = va_arg(arguments, _Atomic uint32_t *);
    bool is_wake = va_arg(arguments, int) == FUTEX_WAKE_PRIVATE;
    uint32_t expected = va_arg(arguments, uint32_t);
    const struct timespec *until = is_wake ? nullptr : va_arg(arguments, const struct timespec *);
    va_end(arguments);

    fiber_allow_preemption();
    if (is_wake) {
        fiber_wake(word);
        return 0;
    }
    fp_nanos deadline = until ? until->tv_sec * FP_SECOND + until->tv_nsec : FP_FOREVER;
    if (*word != expected || fiber_wait(word, deadline))
        return 0;
    errno = ETIMEDOUT;
    return -1;
}

/* These two omit the executor's spinning, which is only an optimization. */

WRAP(bool, fpx_flags_spin, fpx_flags *flags, uint32_t bits, fp_nanos)
{
    return fpx_flags_get(flags) & bits;
}

WRAP(void, fpx_lock_contended, fpx_mutex *mutex)
{
    while (atomic_exchange(mutex, MUTEX_HELD_WITH_SLEEPERS) != MUTEX_FREE)
        fiber_wait(mutex, FP_FOREVER);
}
