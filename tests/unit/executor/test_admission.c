#include "job_fixture.h"

#include <limits.h>
#include <string.h>

static void assert_invalid_config(fp_pool_config config, const char *substring)
{
    fp_pool *pool;
    fp_error error;
    assert_int_equal(fp_pool_create(&config, &pool, &error), FP_EINVAL);
    assert_null(pool);
    if (!strstr(error.message, substring))
        fail_msg("'%s' does not contain '%s'", error.message, substring);
}

TEST(invalid_settings_are_refused_with_the_reason)
{
    assert_invalid_config(make_bounded_config(0, 0, 1), "at least 1");
    assert_invalid_config(make_bounded_config(3, 2, 1), "max (2) is below core (3)");
    assert_invalid_config(make_bounded_config(1, FP_MAX_THREADS + 1, 1), "limit of 32767");
    assert_invalid_config(make_bounded_config(1, 1, -2), "queue (-2)");
    assert_invalid_config(make_bounded_config(1, 2, FP_QUEUE_UNBOUNDED), "never be reached");
    assert_invalid_config((fp_pool_config){.max = 1, .keep_alive = -1}, "keep-alive");
    assert_invalid_config((fp_pool_config){.max = 1, .block_timeout = -1}, "block timeout");
    assert_invalid_config((fp_pool_config){.max = 1, .core_timeout = true},
                          "keep-alive above zero");
    assert_invalid_config((fp_pool_config){.max = 1, .reject = FP_REJECT_DISCARD_OLDEST},
                          "hand-off");
    assert_invalid_config((fp_pool_config){.max = 1, .reject = FP_REJECT_CUSTOM}, "on_reject");
    assert_invalid_config((fp_pool_config){.max = 1, .reject = 99}, "policy 99");
    assert_invalid_config((fp_pool_config){.max = 1, .kind = 7}, "kind");
    assert_invalid_config((fp_pool_config){.max = 1, .kind = FP_POOL_SCHEDULED}, "hand-off");
    assert_invalid_config((fp_pool_config){.max = 1, .kind = FP_POOL_FORKJOIN}, "parallelism");
    assert_invalid_config(fp_preset_forkjoin(FP_MAX_THREADS + 1), "limit of 32767");
}

TEST(creation_starts_no_thread_and_a_null_job_is_not_a_rejection)
{
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    fp_future *future;
    assert_int_equal(fp_pool_execute(pool, nullptr), FP_EINVAL);
    assert_int_equal(fp_pool_submit(pool, &(fp_job){0}, &future), FP_EINVAL);
    assert_null(future);
    assert_int_equal(get_stats(pool).threads, 0);
    assert_int_equal(get_stats(pool).rejected, 0);
}

TEST(a_job_executed_twice_runs_twice)
{
    fp_pool *pool = create_pool(fp_preset_single());
    struct test_job *jobs = create_test_jobs(1);
    fp_job job = make_job(jobs);
    job.release = nullptr;
    assert_ok(fp_pool_execute(pool, &job));
    assert_ok(fp_pool_execute(pool, &job));
    wait_until(jobs->runs == 2 && jobs->values_destroyed == 2);
}

TEST(below_core_each_job_starts_a_thread_even_if_one_is_idle)
{
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    struct test_job *jobs = create_test_jobs(3);
    for (unsigned i = 0; i < 3; i++) {
        submit_job(pool, &jobs[i]);
        assert_ok(finish_job(&jobs[i]));
        assert_int_equal(get_stats(pool).threads, i ? 2 : 1);
    }
}

TEST(jobs_fill_core_then_the_queue_then_max_then_are_rejected)
{
    fp_pool *pool = create_pool(make_bounded_config(1, 2, 2));
    struct test_job *jobs = create_test_jobs(5);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    submit_job(pool, &jobs[2]);
    assert_int_equal(get_stats(pool).threads, 1);
    submit_blocking_job(pool, &jobs[3]);
    assert_int_equal(try_submit(pool, &jobs[4]), FP_EFULL);
    assert_null(jobs[4].future);
    fp_pool_stats full = get_stats(pool);
    assert_true(full.threads == 2 && full.active == 2 && full.queued == 2 && full.rejected == 1);
    assert_int_equal(jobs[1].runs, 0);
    jobs[0].blocked = jobs[3].blocked = false;
    assert_ok(fp_pool_close(pool, FP_FOREVER));
    assert_true(jobs[4].runs == 0 && jobs[4].releases == 0);
}

TEST(with_core_zero_one_thread_serves_the_queue)
{
    fp_pool *pool = create_pool(make_bounded_config(0, 4, 10));
    struct test_job *jobs = create_test_jobs(2);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_int_equal(get_stats(pool).threads, 1);
    jobs[0].blocked = false;
    assert_ok(finish_job(&jobs[1]));
}

TEST(a_hand_off_queue_holds_nothing)
{
    fp_pool *pool = create_pool(make_bounded_config(0, 2, FP_QUEUE_HANDOFF));
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    submit_blocking_job(pool, &jobs[1]);
    assert_int_equal(try_submit(pool, &jobs[2]), FP_EFULL);
    assert_ok(finish_job(&jobs[0]));
    submit_blocking_job(pool, &jobs[2]);
    assert_int_equal(get_stats(pool).largest, 2);
}

static fp_status do_nothing(void *, fp_token *, void **)
{
    return FP_OK;
}

TEST(a_settled_future_means_that_its_worker_counts_as_capacity)
{
    fp_pool *pool = create_pool(make_bounded_config(1, 1, FP_QUEUE_HANDOFF));
    for (int i = 0; i < 2000; i++) {
        fp_future *future;
        assert_ok(fp_pool_submit(pool, &(fp_job){.run = do_nothing}, &future));
        assert_ok(fp_future_get(future, TIMEOUT, nullptr));
        fp_future_release(future);
    }
}

static void submit_successor(void *arg, const fp_outcome *outcome)
{
    struct test_job *test_job = arg;
    test_job->observed =
        outcome->status == FP_OK ? try_submit(test_job->pool, test_job + 1) : FP_EFAILED;
    test_job->releases++;
}

TEST(release_finds_the_jobs_capacity_free)
{
    struct test_job *jobs = create_test_jobs(2);
    jobs->pool = create_pool(make_bounded_config(1, 1, FP_QUEUE_HANDOFF));
    fp_job job = make_job(jobs);
    job.release = submit_successor;
    assert_ok(fp_pool_execute(jobs->pool, &job));
    finish_job(jobs);
    assert_ok(jobs->observed);
    assert_ok(finish_job(&jobs[1]));
}

TEST(admission_counts_idle_workers_as_capacity)
{
    fp_pool *pool = create_pool(make_bounded_config(4, 4, 1));
    struct test_job *jobs = create_test_jobs(6);
    assert_int_equal(fp_pool_prestart(pool, UINT_MAX), 4);
    for (int i = 0; i < 5; i++) {
        jobs[i].blocked = true;
        submit_job(pool, &jobs[i]);
    }
    assert_int_equal(try_submit(pool, &jobs[5]), FP_EFULL);
}

TEST(higher_priorities_go_first_and_equals_in_order)
{
    static const int priorities[] = {0, -1, 5, 0, INT_MAX, 5, INT_MIN, -1};
    fp_pool *pool = create_pool(fp_preset_single());
    struct test_job *jobs = create_test_jobs(9);
    submit_blocking_job(pool, &jobs[8]);
    for (int i = 0; i < 8; i++) {
        jobs[i].priority = priorities[i];
        assert_ok(i % 2 ? try_submit(pool, &jobs[i]) : try_execute(pool, &jobs[i]));
    }
    jobs[8].blocked = false;
    assert_ran_in_order(jobs, (int[]){4, 2, 5, 0, 3, 1, 7, 6}, 8);
}

TEST(order_survives_random_cancellations)
{
    constexpr int JOBS = 3000;
    constexpr int LEVELS = 7;
    static int order[JOBS];
    fp_pool *pool = create_pool(fp_preset_single());
    struct test_job *jobs = create_test_jobs(JOBS + 1);
    uint64_t random = 1;
    submit_blocking_job(pool, &jobs[JOBS]);
    for (int i = 0; i < JOBS; i++) {
        jobs[i].priority = i % 2 ? 0 : (int)(generate_random(&random) % LEVELS) - LEVELS / 2;
        submit_job(pool, &jobs[i]);
        fp_future_cancel(jobs[i % 500 < 200 ? i : (int)(generate_random(&random) % (i + 1))].future,
                         false);
    }
    size_t remaining_count = 0;
    for (int priority = LEVELS; priority >= -LEVELS; priority--)
        for (int i = 0; i < JOBS; i++)
            if (jobs[i].priority == priority && !jobs[i].releases)
                order[remaining_count++] = i;
    assert_true(remaining_count > JOBS / 10);
    assert_int_equal(get_stats(pool).queued, remaining_count);
    jobs[JOBS].blocked = false;
    assert_ran_in_order(jobs, order, remaining_count);
}

TEST(grow_first_starts_threads_before_queueing_but_reuses_idle_ones)
{
    fp_pool_config config = make_bounded_config(1, 3, FP_QUEUE_UNBOUNDED);
    config.grow_first = true;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(5);
    submit_job(pool, &jobs[0]);
    finish_job(&jobs[0]);
    for (unsigned i = 1; i <= 3; i++) {
        submit_blocking_job(pool, &jobs[i]);
        assert_int_equal(get_stats(pool).threads, i);
    }
    submit_job(pool, &jobs[4]);
    assert_true(get_stats(pool).threads == 3 && get_stats(pool).queued == 1);
}

TEST(an_admitted_job_passes_the_bound_but_not_a_shutdown)
{
    fp_pool *pool = create_pool(make_bounded_config(1, 1, FP_QUEUE_HANDOFF));
    struct test_job *jobs = create_test_jobs(3);
    jobs[1].flags = jobs[2].flags = FP_JOB_ADMITTED;
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    fp_pool_shutdown(pool);
    assert_int_equal(try_submit(pool, &jobs[2]), FP_ESHUTDOWN);
    jobs[0].blocked = false;
    assert_ok(finish_job(&jobs[1]));
}

TEST(the_cached_preset_reuses_a_thread_and_grows_on_demand)
{
    fp_pool *pool = create_pool(fp_preset_cached());
    struct test_job *jobs = create_test_jobs(20);
    for (int i = 0; i < 10; i++) {
        submit_job(pool, &jobs[i]);
        finish_job(&jobs[i]);
    }
    assert_int_equal(get_stats(pool).largest, 1);
    for (int i = 10; i < 20; i++)
        submit_blocking_job(pool, &jobs[i]);
    assert_int_equal(get_stats(pool).threads, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(invalid_settings_are_refused_with_the_reason),
        CASE(creation_starts_no_thread_and_a_null_job_is_not_a_rejection),
        CASE(a_job_executed_twice_runs_twice),
        CASE(below_core_each_job_starts_a_thread_even_if_one_is_idle),
        CASE(jobs_fill_core_then_the_queue_then_max_then_are_rejected),
        CASE(with_core_zero_one_thread_serves_the_queue),
        CASE(a_hand_off_queue_holds_nothing),
        CASE(a_settled_future_means_that_its_worker_counts_as_capacity),
        CASE(release_finds_the_jobs_capacity_free),
        CASE(admission_counts_idle_workers_as_capacity),
        CASE(higher_priorities_go_first_and_equals_in_order),
        CASE(order_survives_random_cancellations),
        CASE(grow_first_starts_threads_before_queueing_but_reuses_idle_ones),
        CASE(an_admitted_job_passes_the_bound_but_not_a_shutdown),
        CASE(the_cached_preset_reuses_a_thread_and_grows_on_demand),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
