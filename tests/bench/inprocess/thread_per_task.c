#include "system_under_test.h"

#include <pthread.h>

static pthread_attr_t detached;

static void start(unsigned)
{
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
}

static void *run_count_task(void *unused)
{
    count_task();
    return unused;
}

static void execute(void)
{
    pthread_t thread;
    require(pthread_create(&thread, &detached, run_count_task, nullptr) == 0, "start a thread");
}

static void *increment(void *n)
{
    return (void *)((long)n + 1);
}

static long submit_and_get(long n)
{
    pthread_t thread;
    void *result;
    require(pthread_create(&thread, nullptr, increment, (void *)n) == 0, "start a thread");
    pthread_join(thread, &result);
    return (long)result;
}

const struct system_under_test system_under_test = {1000, start, execute, submit_and_get, nullptr};
