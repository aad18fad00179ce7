#include "execution/process/thread_limit.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr size_t PROBE_STACK_BYTES = 256 << 10;

static size_t get_required_thread_count(void)
{
    /* NNG's task threads, one expiry thread for each CPU, and its resolver, poller, timer and
     * reaper threads. It ignores CPU affinity and quotas. */
    size_t cpu_count = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    size_t nng_count = (cpu_count < 8 ? 2 * cpu_count : 16) + cpu_count + 7;
    constexpr size_t SERVER_COUNT = 10; /* log, store, timers, HTTP and the like */
    constexpr size_t COMMAND_COUNT = 4; /* a pool thread, a supervisor's two threads, the program */
    return nng_count + SERVER_COUNT + COMMAND_COUNT;
}

static void *wait_for_unlock(void *lock)
{
    pthread_rwlock_rdlock(lock);
    pthread_rwlock_unlock(lock);
    return nullptr;
}

/* Returns how many threads, up to `count`, can exist at once. No file gives the user's total. */
static size_t probe_thread_count(pthread_t *threads, size_t count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PROBE_STACK_BYTES);
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_rwlock_wrlock(&lock);
    size_t started_count = 0;
    while (started_count < count &&
           pthread_create(&threads[started_count], &attributes, wait_for_unlock, &lock) == 0)
        started_count++;
    pthread_rwlock_unlock(&lock);
    for (size_t i = 0; i < started_count; i++)
        pthread_join(threads[i], nullptr);
    pthread_rwlock_destroy(&lock);
    pthread_attr_destroy(&attributes);
    return started_count;
}

fp_status thread_limit_check(fp_error *error)
{
    size_t required_count = get_required_thread_count();
    pthread_t *threads = calloc(required_count, sizeof *threads);
    if (!threads)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    size_t available_count = probe_thread_count(threads, required_count);
    free(threads);
    if (available_count == required_count)
        return FP_OK;
    char limit[128];
    return fp_error_set(
        error, FP_ETHREAD, "the server needs %zu more threads and can start only %zu; raise %s",
        required_count, available_count, thread_limit_describe(limit, sizeof limit));
}

const char *thread_limit_describe(char *text, size_t size)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NPROC, &limit);
    if (limit.rlim_cur == RLIM_INFINITY || getuid() == 0)
        snprintf(text, size, "the pids.max of the server's container or service");
    else
        snprintf(text, size,
                 "`ulimit -u` (%ju), or the pids.max of the server's container or service",
                 (uintmax_t)limit.rlim_cur);
    return text;
}
