#include "job_fixture.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/resource.h>

static fp_pool *pools[8];
static size_t pool_count;
static struct test_job *allocated_jobs;
static size_t allocated_job_count;
static atomic_int last_run_sequence;

void sleep_briefly(void)
{
    fp_token_sleep(nullptr, 200 * FP_MICROSECOND);
}

static fp_status run_test_job(void *arg, fp_token *token, void **value)
{
    struct test_job *test_job = arg;
    test_job->thread = pthread_self();
    test_job->started_at = fp_now();
    test_job->token_at_start = fp_token_reason(token);
    test_job->run_sequence = ++last_run_sequence;
    test_job->runs++;
    if (test_job->action)
        test_job->action(test_job, token);
    while (test_job->blocked)
        if (fp_token_sleep(test_job->ignores_cancel ? nullptr : token, FP_MILLISECOND) != FP_OK)
            return FP_EINTERRUPTED;
    *value = test_job;
    return test_job->result;
}

static void release_test_job(void *arg, const fp_outcome *outcome)
{
    struct test_job *test_job = arg;
    test_job->outcome = *outcome;
    test_job->releases++;
}

static void destroy_test_value(void *value)
{
    ((struct test_job *)value)->values_destroyed++;
}

fp_job make_job(struct test_job *test_job)
{
    return (fp_job){run_test_job,       test_job,           release_test_job,
                    destroy_test_value, test_job->priority, test_job->flags};
}

fp_pool *create_pool(fp_pool_config config)
{
    assert(pool_count < ARRAY_LENGTH(pools));
    fp_error error;
    if (fp_pool_create(&config, &pools[pool_count], &error) != FP_OK)
        fail_msg("%s", error.message);
    return pools[pool_count++];
}

fp_pool_config make_bounded_config(unsigned core, unsigned max, int64_t queue)
{
    fp_pool_config config = fp_preset_fixed(core);
    config.max = max;
    config.queue = queue;
    config.keep_alive = HOUR;
    return config;
}

void reconfigure_pool(fp_pool *pool, fp_pool_config config)
{
    assert_ok(fp_pool_reconfigure(pool, &config, nullptr));
}

fp_pool_stats get_stats(fp_pool *pool)
{
    return fp_pool_get_stats(pool);
}

struct test_job *create_test_jobs(size_t count)
{
    assert_null(allocated_jobs);
    allocated_jobs = calloc(count, sizeof *allocated_jobs);
    assert_non_null(allocated_jobs);
    allocated_job_count = count;
    return allocated_jobs;
}

fp_status try_submit(fp_pool *pool, struct test_job *test_job)
{
    fp_job job = make_job(test_job);
    test_job->pool = pool;
    return fp_pool_submit(pool, &job, &test_job->future);
}

fp_status try_execute(fp_pool *pool, struct test_job *test_job)
{
    fp_job job = make_job(test_job);
    test_job->pool = pool;
    return fp_pool_execute(pool, &job);
}

void submit_job(fp_pool *pool, struct test_job *test_job)
{
    assert_ok(try_submit(pool, test_job));
}

void schedule_job(fp_pool *pool, struct test_job *test_job, fp_nanos delay)
{
    fp_job job = make_job(test_job);
    test_job->pool = pool;
    assert_ok(fp_pool_schedule(pool, &job, delay, &test_job->future));
}

void schedule_periodic_job(fp_pool *pool, struct test_job *test_job, fp_period period)
{
    fp_job job = make_job(test_job);
    test_job->pool = pool;
    assert_ok(fp_pool_schedule_periodic(pool, &job, &period, &test_job->future));
}

void submit_blocking_job(fp_pool *pool, struct test_job *test_job)
{
    test_job->blocked = true;
    submit_job(pool, test_job);
    wait_until(test_job->runs == 1);
}

fp_status finish_job(struct test_job *test_job)
{
    test_job->blocked = false;
    wait_until(test_job->releases == 1);
    return test_job->outcome.status;
}

void assert_dropped(const struct test_job *test_job, fp_reason reason)
{
    assert_int_equal(test_job->releases, 1);
    assert_int_equal(test_job->runs, 0);
    assert_false(test_job->outcome.ran);
    assert_int_equal(test_job->outcome.status, FP_ECANCELLED);
    assert_int_equal(test_job->outcome.reason, reason);
    if (test_job->future) {
        assert_int_equal(fp_future_get(test_job->future, 0, nullptr), FP_ECANCELLED);
        assert_int_equal(fp_future_cancel_reason(test_job->future), reason);
        assert_ok(fp_future_wait_stopped(test_job->future, 0));
    }
}

void assert_ran_in_order(const struct test_job *test_jobs, const int *order, size_t count)
{
    for (size_t i = 0; i < count; i++)
        wait_until(test_jobs[order[i]].runs > 0);
    for (size_t i = 1; i < count; i++)
        if (test_jobs[order[i - 1]].run_sequence > test_jobs[order[i]].run_sequence)
            fail_msg("job %d ran before job %d", order[i], order[i - 1]);
}

long count_context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

uint64_t generate_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state >> 33;
}

int finish_test(void **)
{
    int error_count = 0;
    fp_token_bind(nullptr);
    for (size_t i = 0; i < allocated_job_count; i++)
        allocated_jobs[i].blocked = false;
    while (pool_count) {
        fp_pool *pool = pools[--pool_count];
        fp_pool_shutdown_now(pool, nullptr, nullptr);
        error_count += fp_pool_destroy(pool) != FP_OK;
    }
    for (size_t i = 0; i < allocated_job_count; i++) {
        error_count += allocated_jobs[i].releases > 1;
        fp_future_release(allocated_jobs[i].future);
    }
    free(allocated_jobs);
    allocated_jobs = nullptr;
    allocated_job_count = 0;
    return error_count;
}
