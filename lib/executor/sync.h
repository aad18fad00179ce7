/* The executor's mutex and waitable flags. Each is one zero-initialized futex word, and makes a
 * system call only if a thread sleeps. Neither accesses its word after the write that releases
 * another thread, so that thread may free it. */
#ifndef FARPOOL_EXECUTOR_SYNC_H
#define FARPOOL_EXECUTOR_SYNC_H

#include <farpool/executor.h>

#include <assert.h>
#include <stdatomic.h>

/* The default TLS model would cost a function call per access in a shared library. */
#define FPX_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) thread_local

constexpr size_t FPX_CACHE_LINE = 64;

/* ---- A lock for short critical sections ---- */

typedef _Atomic uint32_t fpx_mutex;

enum : uint32_t {
    MUTEX_FREE,
    MUTEX_HELD,
    MUTEX_HELD_WITH_SLEEPERS,
};

void fpx_lock_contended(fpx_mutex *mutex);
/* Returns false if `deadline` passed. */
bool fpx_futex_wait(_Atomic uint32_t *word, uint32_t expected, fp_nanos deadline);
void fpx_futex_wake(_Atomic uint32_t *word, int threads);

static inline bool fpx_try_lock(fpx_mutex *mutex)
{
    uint32_t expected = MUTEX_FREE;
    return atomic_compare_exchange_strong_explicit(mutex, &expected, MUTEX_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void fpx_lock(fpx_mutex *mutex)
{
    if (!fpx_try_lock(mutex))
        fpx_lock_contended(mutex);
}

static inline void fpx_unlock(fpx_mutex *mutex)
{
    if (atomic_exchange_explicit(mutex, MUTEX_FREE, memory_order_release) != MUTEX_HELD)
        fpx_futex_wake(mutex, 1);
}

/* Whether any thread holds `mutex`. For assertions. */
static inline bool fpx_is_locked(const fpx_mutex *mutex)
{
    return atomic_load_explicit(mutex, memory_order_relaxed) != MUTEX_FREE;
}

/* ---- Flags that threads can wait for ---- */

/* The low byte holds the caller's flags. */
typedef _Atomic uint32_t fpx_flags;

enum : uint32_t {
    FLAGS_ALL = 0xff,
    FLAGS_SLEEPERS = 0x100,
    FLAGS_WAKE_COUNT_UNIT = 0x200, /* the upper bits count wake-ups by tokens */
};

static inline uint32_t fpx_flags_get(const fpx_flags *flags)
{
    return atomic_load_explicit(flags, memory_order_acquire) & FLAGS_ALL;
}

/* For `bits` that have no waiters. */
static inline void fpx_flags_set_relaxed(fpx_flags *flags, uint32_t bits)
{
    atomic_fetch_or_explicit(flags, bits, memory_order_relaxed);
}

static inline void fpx_flags_clear(fpx_flags *flags, uint32_t bits)
{
    atomic_fetch_and_explicit(flags, ~bits, memory_order_relaxed);
}

/* Sets bits and wakes every waiter. */
void fpx_flags_set_and_wake(fpx_flags *flags, uint32_t bits);

/* The same in two steps, to wake after a lock is released: call the second if the first returns
 * true. */
bool fpx_flags_set(fpx_flags *flags, uint32_t bits);
void fpx_flags_wake(fpx_flags *flags);

/* Polls with sched_yield for up to 100 us, to avoid a sleep and a wake-up. Returns whether any of
 * `bits` was set. */
bool fpx_flags_spin(fpx_flags *flags, uint32_t bits, fp_nanos deadline);
/* The same for any condition. */
bool fpx_spin(bool (*ready)(void *arg), void *arg, fp_nanos deadline);

#endif
