/* A job that a test can block, unblock and inspect, and functions that wait for it. */
#ifndef FARPOOL_TESTS_EXECUTOR_JOB_FIXTURE_H
#define FARPOOL_TESTS_EXECUTOR_JOB_FIXTURE_H

#include "base/array.h"

#include <farpool/executor.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>

#include <cmocka.h>

constexpr fp_nanos TIMEOUT = 60 * FP_SECOND;
constexpr fp_nanos SHORT_DELAY = 20 * FP_MILLISECOND;
constexpr fp_nanos HOUR = 3600 * FP_SECOND;

void sleep_briefly(void);

#define wait_until(condition)                                                                      \
    for (fp_nanos deadline_ = fp_deadline(TIMEOUT); !(condition); sleep_briefly())                 \
    _assert_true(fp_now() < deadline_, #condition, __FILE__, __LINE__)

#define assert_ok(call) assert_int_equal(call, FP_OK)

/* Zero-initialized, the job succeeds immediately and its value is its own address. */
struct test_job {
    atomic_bool blocked; /* the body waits while this is set */
    bool ignores_cancel; /* the wait ignores the job's token */
    fp_status result;
    int priority;
    unsigned flags;
    /* Runs in the body, before the wait. */
    void (*action)(struct test_job *test_job, fp_token *token);
    fp_pool *pool; /* set by the submitting helpers */
    void *context;

    atomic_int runs;
    atomic_int releases;
    atomic_int values_destroyed;
    atomic_int run_sequence; /* the order of the last run among all jobs */
    pthread_t thread;
    fp_nanos started_at;
    fp_reason token_at_start;
    fp_status observed; /* for the action */
    fp_outcome outcome;
    fp_future *future;
};

fp_job make_job(struct test_job *test_job);

/* finish_test destroys the pool. */
fp_pool *create_pool(fp_pool_config config);
fp_pool_config make_bounded_config(unsigned core, unsigned max, int64_t queue);
void reconfigure_pool(fp_pool *pool, fp_pool_config config);
fp_pool_stats get_stats(fp_pool *pool);

/* Returns `count` zeroed jobs. finish_test frees them and their futures. */
struct test_job *create_test_jobs(size_t count);

fp_status try_submit(fp_pool *pool, struct test_job *test_job);
fp_status try_execute(fp_pool *pool, struct test_job *test_job);
void submit_job(fp_pool *pool, struct test_job *test_job);
void schedule_job(fp_pool *pool, struct test_job *test_job, fp_nanos delay);
void schedule_periodic_job(fp_pool *pool, struct test_job *test_job, fp_period period);

/* Submits `test_job` with `blocked` set, and waits until it runs. */
void submit_blocking_job(fp_pool *pool, struct test_job *test_job);

/* Unblocks `test_job`, waits for its release and returns the status of its outcome. */
fp_status finish_job(struct test_job *test_job);

void assert_dropped(const struct test_job *test_job, fp_reason reason);
void assert_ran_in_order(const struct test_job *test_jobs, const int *order, size_t count);

/* The number of voluntary context switches of this process. */
long count_context_switches(void);

uint64_t generate_random(uint64_t *state);

/* Unblocks every job, destroys the pools and checks that no job was released twice. */
int finish_test(void **state);

#define TEST(name) static void name(void **)
#define CASE(name) cmocka_unit_test_teardown(name, finish_test)

#endif
