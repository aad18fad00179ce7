/* Usage: PROGRAM THREADS SECONDS WORKLOAD...
 *
 * Warms each workload up, runs it for SECONDS, and prints the mean time of an operation as JSON.
 * Every result is checked. Jdk.java does the same for Java. */
#include "system_under_test.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MANY_PRODUCERS = 4,
    ROUND_TRIPS = 1000,
    FIB_N = 34,
    FIB_RESULT = 5702887,
};

static constexpr double WARM_UP_SECONDS = 0.1;

static alignas(128) atomic_long tasks_run;

void count_task(void)
{
    atomic_fetch_add_explicit(&tasks_run, 1, memory_order_relaxed);
}

void require(int ok, const char *description)
{
    if (!ok) {
        fprintf(stderr, "failed: %s\n", description);
        exit(1);
    }
}

static double get_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *run_producer(void *count)
{
    for (long i = *(long *)count; i > 0; i--)
        system_under_test.execute();
    return nullptr;
}

/* Each workload function runs one round, and returns its operation count. */
static long execute_from(int producers)
{
    pthread_t threads[MANY_PRODUCERS];
    long tasks_per_producer = system_under_test.round_size / producers;
    tasks_run = 0;
    for (int i = 0; i < producers; i++)
        require(pthread_create(&threads[i], nullptr, run_producer, &tasks_per_producer) == 0,
                "start a producer");
    for (int i = 0; i < producers; i++)
        pthread_join(threads[i], nullptr);
    while (tasks_run < tasks_per_producer * producers)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, nullptr);
    require(tasks_run == tasks_per_producer * producers, "run each task once");
    return tasks_per_producer * producers;
}

static long execute_from_one(void)
{
    return execute_from(1);
}

static long execute_from_many(void)
{
    return execute_from(MANY_PRODUCERS);
}

static long submit_then_get(void)
{
    for (long i = 0; i < ROUND_TRIPS; i++)
        require(system_under_test.submit_and_get(i) == i + 1, "get the task's result");
    return ROUND_TRIPS;
}

static long fib(void)
{
    require(system_under_test.fib(FIB_N) == FIB_RESULT, "compute fib(34)");
    return 1;
}

static double measure_ns_per_operation(long (*round)(void), double seconds)
{
    double start = get_time();
    long operations = 0;
    do
        operations += round();
    while (get_time() - start < seconds);
    return (get_time() - start) * 1e9 / (double)operations;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*round)(void);
    } workloads[] = {{"execute-1", execute_from_one},
                     {"execute-4", execute_from_many},
                     {"submit-get", submit_then_get},
                     {"fib", fib}};
    const size_t workload_count = sizeof workloads / sizeof *workloads;

    require(argc > 3, "read THREADS SECONDS WORKLOAD...");
    system_under_test.start((unsigned)strtoul(argv[1], nullptr, 10));
    for (int arg = 3; arg < argc; arg++) {
        size_t i = 0;
        while (i < workload_count && strcmp(workloads[i].name, argv[arg]) != 0)
            i++;
        require(i < workload_count, "find the workload");
        if (workloads[i].round == fib && !system_under_test.fib)
            continue;
        measure_ns_per_operation(workloads[i].round, WARM_UP_SECONDS);
        printf("{\"workload\": \"%s\", \"ns\": %.2f}\n", workloads[i].name,
               measure_ns_per_operation(workloads[i].round, strtod(argv[2], nullptr)));
    }
    return 0;
}
