#include "job_fixture.h"

#include <stdlib.h>

static fp_timer_stats get_timer_stats(const struct test_job *test_job)
{
    return fp_future_get_timer_stats(test_job->future);
}

static const fp_period short_period = {.period = FP_MILLISECOND};

TEST(a_job_never_starts_early_and_a_nearer_one_shortens_the_wait)
{
    fp_pool *pool = create_pool(fp_preset_scheduled(1));
    struct test_job *jobs = create_test_jobs(4);
    schedule_job(pool, &jobs[0], FP_FOREVER);
    schedule_job(pool, &jobs[1], INT64_MAX - 1);
    fp_token_sleep(nullptr, SHORT_DELAY);
    fp_nanos start = fp_now();
    schedule_job(pool, &jobs[2], SHORT_DELAY);
    assert_ok(finish_job(&jobs[2]));
    assert_true(jobs[2].started_at - start >= SHORT_DELAY);
    schedule_job(pool, &jobs[3], INT64_MIN);
    assert_ok(finish_job(&jobs[3]));
    assert_true(get_timer_stats(&jobs[1]).delay > HOUR && get_timer_stats(&jobs[2]).delay < 0);
    assert_int_equal(jobs[0].runs + jobs[1].runs, 0);
}

TEST(jobs_leave_by_due_time_and_undelayed_ones_by_priority)
{
    fp_pool *pool = create_pool(fp_preset_scheduled(1));
    struct test_job *jobs = create_test_jobs(7);
    jobs[4].priority = 1;
    jobs[5].priority = -1;
    submit_blocking_job(pool, &jobs[6]);
    assert_ok(try_execute(pool, &jobs[0]));
    schedule_job(pool, &jobs[1], -HOUR);
    schedule_job(pool, &jobs[2], 5 * SHORT_DELAY);
    schedule_job(pool, &jobs[3], SHORT_DELAY);
    submit_job(pool, &jobs[4]);
    submit_job(pool, &jobs[5]);
    int earlier = get_timer_stats(&jobs[2]).delay > get_timer_stats(&jobs[3]).delay ? 3 : 2;
    wait_until(get_timer_stats(&jobs[2]).delay < 0 && get_timer_stats(&jobs[3]).delay < 0);
    jobs[6].blocked = false;
    assert_ran_in_order(jobs, (int[]){4, 0, 1, earlier, 5 - earlier, 5}, 6);
}

static bool check_order(void *next, const fp_job *job)
{
    assert_ptr_equal(job->arg, (*(struct test_job **)next)++);
    return false;
}

TEST(shutdown_now_drains_timers_in_order_with_ties_by_submission)
{
    fp_pool *pool = create_pool(fp_preset_scheduled(1));
    struct test_job *jobs = create_test_jobs(50);
    for (int i = 2; i < 50; i++)
        schedule_job(pool, &jobs[i], FP_FOREVER);
    schedule_periodic_job(pool, &jobs[1], (fp_period){.delay = 2 * HOUR, .period = 1});
    schedule_job(pool, &jobs[0], HOUR);
    struct test_job *next = jobs;
    assert_int_equal(fp_pool_shutdown_now(pool, check_order, &next), 50);
    assert_dropped(&jobs[1], FP_REASON_DRAINED);
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
}

TEST(timers_due_together_get_a_thread_each_up_to_core)
{
    fp_pool_config config = fp_preset_scheduled(3);
    config.max = 10;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(4);
    for (int i = 0; i < 4; i++) {
        jobs[i].blocked = true;
        schedule_job(pool, &jobs[i], SHORT_DELAY);
    }
    wait_until(get_stats(pool).active == 3);
    assert_int_equal(get_stats(pool).threads, 3);
}

TEST(with_core_zero_one_thread_stays_only_while_timers_wait)
{
    fp_pool_config config = fp_preset_scheduled(0);
    config.keep_alive = FP_MILLISECOND;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(1);
    schedule_job(pool, jobs, HOUR);
    fp_token_sleep(nullptr, SHORT_DELAY);
    assert_int_equal(get_stats(pool).threads, 1);
    fp_future_cancel(jobs->future, false);
    wait_until(get_stats(pool).threads == 0);
}

TEST(bad_periods_and_other_kinds_of_pool_are_argument_errors)
{
    fp_pool *pool = create_pool(fp_preset_scheduled(1));
    fp_job job = make_job(create_test_jobs(1));
    assert_int_equal(fp_pool_schedule_periodic(pool, &job, &(fp_period){0}, nullptr), FP_EINVAL);
    assert_int_equal(fp_pool_schedule_periodic(pool, &job, nullptr, nullptr), FP_EINVAL);
    assert_int_equal(fp_pool_schedule(create_pool(fp_preset_fixed(1)), &job, 1, nullptr),
                     FP_EINVAL);
}

TEST(a_bound_counts_timers_and_caller_runs_never_runs_one_early)
{
    fp_pool_config config = fp_preset_scheduled(1);
    config.queue = 1;
    config.reject = FP_REJECT_CALLER_RUNS;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(3);
    schedule_job(pool, &jobs[0], 2 * HOUR);
    fp_job job = make_job(&jobs[1]);
    assert_int_equal(fp_pool_schedule(pool, &job, HOUR, nullptr), FP_EFULL);
    config.reject = FP_REJECT_DISCARD_OLDEST;
    reconfigure_pool(pool, config);
    schedule_job(pool, &jobs[1], HOUR);
    assert_dropped(&jobs[0], FP_REASON_EVICTED);
    submit_job(pool, &jobs[2]); /* the idle thread counts as capacity */
    assert_ok(finish_job(&jobs[2]));
    assert_int_equal(jobs[1].releases, 0);
}

constexpr int STALLED_PERIODS = 10;

static void stall_then_block(struct test_job *test_job, fp_token *token)
{
    if (test_job->runs == 1)
        fp_token_sleep(token, STALLED_PERIODS * SHORT_DELAY);
    else
        test_job->blocked = true;
}

/* Stalls the first run, and returns the interval between the first and second due times. */
static fp_nanos measure_second_due_time(struct test_job *test_job, fp_period period)
{
    test_job->action = stall_then_block;
    period.period = SHORT_DELAY;
    fp_pool *pool = create_pool(fp_preset_scheduled(2));
    fp_nanos start = fp_now();
    schedule_periodic_job(pool, test_job, period);
    wait_until(test_job->blocked);
    fp_nanos delay = get_timer_stats(test_job).delay;
    return fp_now() + delay - start;
}

TEST(a_fixed_rate_catches_up_missed_runs)
{
    struct test_job *jobs = create_test_jobs(1);
    assert_true(measure_second_due_time(jobs, (fp_period){.fixed_rate = true}) >= SHORT_DELAY);
    assert_true(get_timer_stats(jobs).delay <= -(STALLED_PERIODS - 1) * SHORT_DELAY);
    assert_int_equal(get_timer_stats(jobs).missed, 0);
}

TEST(a_fixed_rate_can_skip_and_count_missed_runs)
{
    struct test_job *jobs = create_test_jobs(1);
    fp_period period = {.fixed_rate = true, .skip_missed = true};
    assert_true(measure_second_due_time(jobs, period) >= STALLED_PERIODS * SHORT_DELAY);
    assert_true(get_timer_stats(jobs).missed >= STALLED_PERIODS - 1);
}

TEST(a_fixed_delay_counts_from_the_end_of_a_run)
{
    struct test_job *jobs = create_test_jobs(1);
    assert_true(measure_second_due_time(jobs, (fp_period){0}) >=
                (STALLED_PERIODS + 1) * SHORT_DELAY);
}

static void count_and_cancel(struct test_job *test_job, fp_token *)
{
    int *unsynchronized = test_job->context;
    int before = *unsynchronized;
    sleep_briefly();
    *unsynchronized = before + 1;
    if (test_job->runs == 50)
        fp_future_cancel(test_job->future, false);
}

TEST(runs_never_overlap_each_counts_and_one_can_end_the_series)
{
    static int count;
    fp_pool *pool = create_pool(fp_preset_scheduled(4));
    fp_pool_prestart(pool, 4);
    struct test_job *jobs = create_test_jobs(1);
    *jobs = (struct test_job){.action = count_and_cancel, .context = &count};
    schedule_periodic_job(pool, jobs, (fp_period){.period = 1, .fixed_rate = true});
    assert_int_equal(finish_job(jobs), FP_ECANCELLED);
    assert_int_equal(count, 50);
    assert_true(get_stats(pool).completed == 50 && get_timer_stats(jobs).runs == 50);
    wait_until(jobs->values_destroyed == 50);
}

static void count_failure(void *context, void *, const fp_outcome *outcome)
{
    *(atomic_int *)context += outcome->failure == FP_EIO;
}

static void count_run(void *arg, const fp_outcome *outcome)
{
    struct test_job *test_job = arg;
    *(atomic_int *)test_job->context += outcome->value == test_job;
}

TEST(a_failed_run_is_reported_and_ends_the_series_by_default)
{
    static atomic_int reported;
    static atomic_int observed;
    fp_pool_config config = fp_preset_scheduled(1);
    config.hooks = (fp_pool_hooks){.failed = count_failure, .context = &reported};
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(2);
    jobs[0].result = jobs[1].result = FP_EIO;
    schedule_periodic_job(pool, &jobs[0], short_period);
    assert_int_equal(finish_job(&jobs[0]), FP_EFAILED);
    assert_true(fp_future_failure(jobs[0].future) == FP_EIO && reported == 1 && jobs[0].runs == 1);

    jobs[1].context = &observed;
    schedule_periodic_job(
        pool, &jobs[1],
        (fp_period){.period = 1000, .continue_on_failure = true, .on_run = count_run});
    wait_until(get_timer_stats(&jobs[1]).failures >= 3);
    assert_false(fp_future_done(jobs[1].future));
    assert_int_equal(get_timer_stats(&jobs[1]).last_failure, FP_EIO);
    assert_true(reported >= 4 && observed >= 3);
}

TEST(an_interrupt_ends_a_series_and_a_huge_period_saturates)
{
    fp_pool *pool = create_pool(fp_preset_scheduled(1));
    struct test_job *jobs = create_test_jobs(2);
    schedule_periodic_job(pool, &jobs[0], (fp_period){.period = FP_FOREVER, .fixed_rate = true});
    schedule_periodic_job(pool, &jobs[1], short_period);
    wait_until(jobs[1].runs >= 3);
    fp_future_interrupt(jobs[1].future, FP_REASON_TIMEOUT);
    assert_int_equal(finish_job(&jobs[1]), FP_ECANCELLED);
    assert_int_equal(jobs[1].outcome.reason, FP_REASON_TIMEOUT);
    assert_true(jobs[0].runs == 1 && get_timer_stats(&jobs[0]).delay > HOUR);
}

TEST(by_default_shutdown_waits_for_delayed_jobs_and_ends_periodic_ones)
{
    fp_pool *pool = create_pool(fp_preset_scheduled(2));
    struct test_job *jobs = create_test_jobs(4);
    jobs[0].blocked = true;
    schedule_periodic_job(pool, &jobs[0], short_period);
    wait_until(jobs[0].runs == 1);
    schedule_periodic_job(pool, &jobs[1], (fp_period){.delay = HOUR, .period = HOUR});
    schedule_job(pool, &jobs[2], SHORT_DELAY);
    schedule_job(pool, &jobs[3], HOUR);
    fp_pool_shutdown(pool);
    assert_dropped(&jobs[1], FP_REASON_SHUTDOWN);
    assert_int_equal(finish_job(&jobs[0]), FP_ECANCELLED);
    assert_true(jobs[0].runs == 1 && jobs[0].outcome.reason == FP_REASON_SHUTDOWN);
    assert_ok(finish_job(&jobs[2]));
    assert_int_equal(fp_pool_await_termination(pool, SHORT_DELAY), FP_ETIMEDOUT);
    fp_future_cancel(jobs[3].future, false);
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
}

TEST(shutdown_can_cancel_delayed_jobs_but_still_runs_those_due)
{
    fp_pool_config config = fp_preset_scheduled(1);
    config.cancel_delayed_on_shutdown = true;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(41);
    int due[20];
    submit_blocking_job(pool, &jobs[40]);
    for (int i = 0; i < 20; i++) {
        schedule_job(pool, &jobs[20 + i], HOUR);
        schedule_job(pool, &jobs[i], 0);
        due[i] = i;
    }
    fp_pool_shutdown(pool);
    for (int i = 20; i < 40; i++)
        assert_dropped(&jobs[i], FP_REASON_SHUTDOWN);
    jobs[40].blocked = false;
    assert_ran_in_order(jobs, due, 20);
}

TEST(periodic_jobs_can_outlive_shutdown_until_the_policy_changes)
{
    fp_pool_config config = fp_preset_scheduled(1);
    config.keep_periodic_on_shutdown = true;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(2);
    schedule_periodic_job(pool, &jobs[0], short_period);
    schedule_job(pool, &jobs[1], HOUR);
    fp_pool_shutdown(pool);
    int runs = jobs[0].runs;
    wait_until(jobs[0].runs > runs + 3);
    config.keep_periodic_on_shutdown = false;
    config.cancel_delayed_on_shutdown = true;
    reconfigure_pool(pool, config);
    assert_dropped(&jobs[1], FP_REASON_SHUTDOWN);
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
    assert_int_equal(jobs[0].outcome.reason, FP_REASON_SHUTDOWN);
}

TEST(a_million_timers_wake_no_thread_and_cancel_in_any_order)
{
    constexpr int TIMERS = 1000000;
    constexpr int STRIDE = 7919; /* coprime with TIMERS */
    fp_pool *pool = create_pool(fp_preset_scheduled(2));
    fp_future **futures = calloc(TIMERS, sizeof *futures);
    fp_job job = {.run = make_job(create_test_jobs(1)).run};
    uint64_t random = 1;
    for (size_t i = 0; i < TIMERS; i++)
        assert_ok(
            fp_pool_schedule(pool, &job, HOUR + generate_random(&random) * 1000, &futures[i]));
    assert_int_equal(get_stats(pool).queued, TIMERS);
    long before = count_context_switches();
    fp_token_sleep(nullptr, 10 * SHORT_DELAY);
    assert_in_range(count_context_switches() - before, 0, 12);
    for (size_t i = 0; i < TIMERS; i++) {
        fp_future *future = futures[i * STRIDE % TIMERS];
        assert_true(fp_future_cancel(future, false));
        fp_future_release(future);
    }
    assert_int_equal(get_stats(pool).queued, 0);
    free(futures);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_job_never_starts_early_and_a_nearer_one_shortens_the_wait),
        CASE(jobs_leave_by_due_time_and_undelayed_ones_by_priority),
        CASE(shutdown_now_drains_timers_in_order_with_ties_by_submission),
        CASE(timers_due_together_get_a_thread_each_up_to_core),
        CASE(with_core_zero_one_thread_stays_only_while_timers_wait),
        CASE(bad_periods_and_other_kinds_of_pool_are_argument_errors),
        CASE(a_bound_counts_timers_and_caller_runs_never_runs_one_early),
        CASE(a_fixed_rate_catches_up_missed_runs),
        CASE(a_fixed_rate_can_skip_and_count_missed_runs),
        CASE(a_fixed_delay_counts_from_the_end_of_a_run),
        CASE(runs_never_overlap_each_counts_and_one_can_end_the_series),
        CASE(a_failed_run_is_reported_and_ends_the_series_by_default),
        CASE(an_interrupt_ends_a_series_and_a_huge_period_saturates),
        CASE(by_default_shutdown_waits_for_delayed_jobs_and_ends_periodic_ones),
        CASE(shutdown_can_cancel_delayed_jobs_but_still_runs_those_due),
        CASE(periodic_jobs_can_outlive_shutdown_until_the_policy_changes),
        CASE(a_million_timers_wake_no_thread_and_cancel_in_any_order),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
