#include "executor/sync.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Longer than a round trip over loopback. */
constexpr fp_nanos SPIN_TIME = 100 * FP_MICROSECOND;
/* A slower yield means that another thread ran for a time slice. Under such load, sleeping has
 * lower latency than spinning, because a woken thread preempts a running one. */
constexpr fp_nanos SLOW_YIELD_THRESHOLD = FP_MILLISECOND;
constexpr fp_nanos SPIN_SUSPENSION = 100 * FP_MILLISECOND;

constexpr fp_nanos CONTENTION_WINDOW = 2 * FP_MICROSECOND;

constexpr int CONTENTION_SLEEP_THRESHOLD = 4;
constexpr int MIN_BACKOFF_PAUSES = 8;
constexpr int MAX_BACKOFF_PAUSES = 512;

static thread_local fp_nanos no_spin_until;
static thread_local fp_nanos last_contention;
static thread_local int
    contention_count; /* recent contentions, each within CONTENTION_WINDOW of the last */

bool fpx_futex_wait(_Atomic uint32_t *word, uint32_t expected, fp_nanos deadline)
{
    struct timespec until = {.tv_sec = deadline / FP_SECOND, .tv_nsec = deadline % FP_SECOND};
    return syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
                   deadline == FP_FOREVER ? nullptr : &until, nullptr,
                   FUTEX_BITSET_MATCH_ANY) == 0 ||
           errno != ETIMEDOUT;
}

void fpx_futex_wake(_Atomic uint32_t *word, int threads)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads);
}

static void pause_cpu(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#else
    atomic_signal_fence(memory_order_seq_cst);
#endif
}

static void back_off(int pauses)
{
    if (contention_count >= CONTENTION_SLEEP_THRESHOLD)
        nanosleep(&(struct timespec){.tv_nsec = 1}, nullptr); /* lasts the timer slack, 50 us */
    else
        while (pauses--)
            pause_cpu();
}

/* Transferring a lock's cache lines between cores costs several critical sections, so throughput is
 * higher if one thread keeps the lock for many acquisitions. A contending thread therefore backs
 * off, and after repeated contention it sleeps without requiring a wake-up from the holder. */
void fpx_lock_contended(fpx_mutex *mutex)
{
    if (fp_now() - last_contention < CONTENTION_WINDOW)
        contention_count = MIN(contention_count + 1, 2 * CONTENTION_SLEEP_THRESHOLD);
    else
        contention_count /= 2;
    for (int pauses = MIN_BACKOFF_PAUSES; pauses <= MAX_BACKOFF_PAUSES; pauses *= 2) {
        back_off(pauses);
        if (fpx_try_lock(mutex)) {
            last_contention = fp_now();
            return;
        }
    }
    while (atomic_exchange_explicit(mutex, MUTEX_HELD_WITH_SLEEPERS, memory_order_acquire) !=
           MUTEX_FREE)
        fpx_futex_wait(mutex, MUTEX_HELD_WITH_SLEEPERS, FP_FOREVER);
}

bool fpx_flags_set(fpx_flags *flags, uint32_t bits)
{
    uint32_t old = atomic_load_explicit(flags, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(flags, &old, (old | bits) & ~(uint32_t)FLAGS_SLEEPERS))
        continue;
    return old & FLAGS_SLEEPERS;
}

void fpx_flags_wake(fpx_flags *flags)
{
    fpx_futex_wake(flags, INT_MAX);
}

void fpx_flags_set_and_wake(fpx_flags *flags, uint32_t bits)
{
    if (fpx_flags_set(flags, bits))
        fpx_flags_wake(flags);
}

bool fpx_spin(bool (*ready)(void *arg), void *arg, fp_nanos deadline)
{
    fp_nanos now = fp_now();
    fp_nanos end = now < no_spin_until ? now : MIN(deadline, now + SPIN_TIME);
    while (!ready(arg)) {
        if (now >= end)
            return false;
        fp_nanos before = now;
        sched_yield();
        now = fp_now();
        if (now - before > SLOW_YIELD_THRESHOLD)
            no_spin_until = now + SPIN_SUSPENSION;
    }
    return true;
}

struct flags_condition {
    fpx_flags *flags;
    uint32_t bits;
};

static bool is_any_flag_set(void *arg)
{
    const struct flags_condition *condition = arg;
    return fpx_flags_get(condition->flags) & condition->bits;
}

bool fpx_flags_spin(fpx_flags *flags, uint32_t bits, fp_nanos deadline)
{
    return fpx_spin(is_any_flag_set, &(struct flags_condition){flags, bits}, deadline);
}
