#include "fault_injector.h"
#include "job_fixture.h"

static atomic_int thread_quota;

static fp_pool *create_limited_pool(fp_pool_config config, int threads)
{
    thread_quota = threads;
    config.thread_factory = create_limited_thread;
    config.factory_context = &thread_quota;
    return create_pool(config);
}

TEST(with_no_thread_a_job_is_refused_and_the_pool_can_still_end)
{
    fp_pool_config configs[] = {fp_preset_fixed(2), fp_preset_cached(), fp_preset_scheduled(1),
                                fp_preset_forkjoin(2), make_bounded_config(0, 1, 5)};
    struct test_job *jobs = create_test_jobs(1);
    for (size_t i = 0; i < ARRAY_LENGTH(configs); i++) {
        fp_pool *pool = create_limited_pool(configs[i], 0);
        assert_int_equal(try_submit(pool, jobs), FP_ETHREAD);
        fp_pool_stats after = get_stats(pool);
        assert_true(after.threads == 0 && after.queued == 0 && after.active == 0);
        assert_int_equal(after.thread_failures, 1);
        assert_int_equal(fp_pool_prestart(pool, 1), 0);
        fp_pool_shutdown(pool);
        assert_ok(fp_pool_await_termination(pool, 0));
    }
    assert_true(jobs->runs == 0 && jobs->releases == 0);
}

TEST(with_some_threads_jobs_queue_and_starting_is_tried_again)
{
    fp_pool *pool = create_limited_pool(make_bounded_config(2, 3, 1), 1);
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_int_equal(try_submit(pool, &jobs[2]), FP_ETHREAD);
    thread_quota = 1;
    submit_job(pool, &jobs[2]);
    assert_ok(finish_job(&jobs[2]));
    assert_ok(finish_job(&jobs[1]));
    assert_int_equal(get_stats(pool).thread_failures, 2);
}

static fp_status count_down(void *arg, fp_token *token, void **)
{
    if (!arg)
        return FP_OK;
    fp_subtask rest;
    fp_fork(&rest, count_down, (void *)((intptr_t)arg - 1), token);
    return fp_join(&rest, nullptr);
}

TEST(a_fork_needs_no_second_thread_and_does_not_keep_trying)
{
    fp_pool *pool = create_limited_pool(fp_preset_forkjoin(4), 1);
    struct test_job *jobs = create_test_jobs(1);
    assert_ok(
        fp_pool_submit(pool, &(fp_job){.run = count_down, .arg = (void *)100}, &jobs->future));
    assert_ok(fp_future_get(jobs->future, TIMEOUT, nullptr));
    assert_int_equal(get_stats(pool).thread_failures, 1);
}

constexpr int JOBS = 12;

static void ignore_future(fp_future *, void *)
{
}

static void assert_ok_or_no_memory(fp_status status)
{
    if (status != FP_ENOMEM)
        assert_ok(status);
}

static fp_status submit_by_method(fp_pool *pool, struct test_job *test_job, int method)
{
    test_job->priority = method % 3 - 1;
    fp_job job = make_job(test_job);
    if (fp_pool_get_config(pool).kind == FP_POOL_SCHEDULED && method == 2)
        return fp_pool_schedule_periodic(pool, &job, &(fp_period){.period = 1000},
                                         &test_job->future);
    return method % 2 ? try_execute(pool, test_job) : try_submit(pool, test_job);
}

static void use_futures(fp_future *future)
{
    assert_ok_or_no_memory(fp_future_on_done(future, ignore_future, nullptr));
    fp_status waited = fp_future_wait_any(&future, 1, 0, nullptr);
    assert_ok_or_no_memory(waited == FP_ETIMEDOUT ? FP_OK : waited);
    fp_completions *completions = fp_completions_new();
    if (completions)
        assert_ok_or_no_memory(fp_completions_add(completions, future));
    fp_completions_free(completions);
}

/* Calls every submission function. The last four jobs are passed to the batch functions, which take
 * ownership. */
static void use_pool(fp_pool *pool, struct test_job *jobs, bool *accepted)
{
    fp_job batch[4];
    for (int i = 0; i < JOBS; i++) {
        fp_status status = FP_OK;
        if (i < JOBS - 4)
            status = submit_by_method(pool, &jobs[i], i);
        else
            batch[i - (JOBS - 4)] = make_job(&jobs[i]);
        assert_ok_or_no_memory(status);
        accepted[i] = status == FP_OK;
        if (jobs[i].future)
            use_futures(jobs[i].future);
    }
    fp_future *futures[3];
    assert_ok_or_no_memory(fp_pool_invoke_all(pool, batch, 2, 0, futures));
    assert_ok_or_no_memory(fp_pool_invoke_any(pool, batch + 2, 2, FP_FOREVER, &futures[2]));
    for (int i = 0; i < 3; i++)
        fp_future_release(futures[i]);
}

/* Fails the allocation after the first `allocations`, and returns whether it was reached. */
static bool run_with_allocation_failure(fp_pool_config config, long allocations)
{
    struct test_job jobs[JOBS] = {0};
    bool accepted[JOBS] = {0};
    fp_pool *pool;
    fail_allocation_after(allocations);
    assert_ok_or_no_memory(fp_pool_create(&config, &pool, nullptr));
    if (pool)
        use_pool(pool, jobs, accepted);
    assert_ok(fp_pool_destroy(pool));
    bool failed = stop_failing_allocations();
    for (int i = 0; i < JOBS; i++) {
        assert_int_equal(jobs[i].releases, accepted[i]);
        assert_true(accepted[i] || (!jobs[i].runs && !jobs[i].future));
        fp_future_release(jobs[i].future);
    }
    return failed;
}

TEST(whichever_allocation_fails_each_job_is_refused_or_released_once)
{
    fp_pool_config configs[] = {fp_preset_fixed(2), fp_preset_scheduled(2), fp_preset_forkjoin(2)};
    for (size_t i = 0; i < ARRAY_LENGTH(configs); i++) {
        long allocations = 0;
        while (run_with_allocation_failure(configs[i], allocations))
            allocations++;
        assert_true(allocations > JOBS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(with_no_thread_a_job_is_refused_and_the_pool_can_still_end),
        CASE(with_some_threads_jobs_queue_and_starting_is_tried_again),
        CASE(a_fork_needs_no_second_thread_and_does_not_keep_trying),
        CASE(whichever_allocation_fails_each_job_is_refused_or_released_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
