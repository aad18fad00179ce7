/* The interface that harness.c measures. Each implementation defines `system_under_test`. */
#ifndef FARPOOL_BENCH_SYSTEM_UNDER_TEST_H
#define FARPOOL_BENCH_SYSTEM_UNDER_TEST_H

#ifdef __cplusplus
extern "C" {
#endif

struct system_under_test {
    /* The number of tasks in one round of the execute workload. */
    long round_size;
    void (*start)(unsigned threads);
    /* Runs count_task asynchronously on another thread. Thread-safe. */
    void (*execute)(void);
    /* Computes n + 1 on another thread and waits for it. */
    long (*submit_and_get)(long n);
    /* Forks at every level, with no cutoff. nullptr if the system has no fork/join. */
    long (*fib)(long n);
};

extern const struct system_under_test system_under_test;

void count_task(void);

/* Prints `description` and exits with 1 unless `ok`. */
void require(int ok, const char *description);

#ifdef __cplusplus
}
#endif

#endif
