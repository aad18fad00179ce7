#include "job_fixture.h"

/* Creates a pool whose one thread runs jobs[0] and whose queue is filled with the following jobs.
 */
static fp_pool *create_full_pool(fp_pool_config config, struct test_job *jobs)
{
    fp_pool *pool = create_pool(config);
    submit_blocking_job(pool, &jobs[0]);
    for (int i = 1; i <= config.queue; i++)
        submit_job(pool, &jobs[i]);
    return pool;
}

static fp_pool_config make_policy_config(fp_reject_policy policy, int64_t queue)
{
    fp_pool_config config = make_bounded_config(1, 1, queue);
    config.reject = policy;
    return config;
}

TEST(every_policy_reports_a_shutdown_and_leaves_the_queue_alone)
{
    struct test_job *jobs = create_test_jobs(3 * FP_REJECT_CUSTOM);
    for (int policy = 0; policy < FP_REJECT_CUSTOM; policy++, jobs += 3) {
        fp_pool *pool = create_full_pool(make_policy_config(policy, 1), jobs);
        fp_pool_shutdown(pool);
        assert_int_equal(try_submit(pool, &jobs[2]), FP_ESHUTDOWN);
        assert_true(jobs[2].runs == 0 && jobs[2].releases == 0);
        assert_true(get_stats(pool).queued == 1 && get_stats(pool).rejected == 1);
    }
}

static void count_call(void *context, void *)
{
    ++*(atomic_int *)context;
}

static void stop_own_pool(struct test_job *test_job, fp_token *token)
{
    fp_pool_shutdown_now(test_job->pool, nullptr, nullptr);
    test_job->observed = fp_token_cancelled(token) ? FP_EINTERRUPTED : FP_OK;
}

TEST(caller_runs_outside_the_hooks_counters_and_interrupts)
{
    static atomic_int before_count;
    fp_pool_config config = make_policy_config(FP_REJECT_CALLER_RUNS, 0);
    config.hooks = (fp_pool_hooks){.before = count_call, .context = &before_count};
    struct test_job *jobs = create_test_jobs(3);
    fp_pool *pool = create_full_pool(config, jobs);
    jobs[1].result = FP_EIO;
    assert_ok(try_execute(pool, &jobs[1]));
    assert_true(jobs[1].releases == 1 && pthread_equal(jobs[1].thread, pthread_self()));
    assert_int_equal(jobs[1].outcome.failure, FP_EIO);
    assert_true(before_count == 1 && get_stats(pool).completed == 0 && get_stats(pool).failed == 0);
    jobs[2].action = stop_own_pool;
    submit_job(pool, &jobs[2]);
    assert_ok(jobs[2].observed);
    assert_ok(fp_future_get(jobs[2].future, 0, nullptr));
}

TEST(discard_settles_and_releases_the_new_job)
{
    struct test_job *jobs = create_test_jobs(4);
    fp_pool *pool = create_full_pool(make_policy_config(FP_REJECT_DISCARD, 1), jobs);
    submit_job(pool, &jobs[2]);
    assert_ok(try_execute(pool, &jobs[3]));
    assert_dropped(&jobs[2], FP_REASON_DISCARDED);
    assert_dropped(&jobs[3], FP_REASON_DISCARDED);
    assert_int_equal(get_stats(pool).rejected, 2);
}

TEST(discard_oldest_evicts_the_head)
{
    struct test_job *jobs = create_test_jobs(4);
    fp_pool *pool = create_full_pool(make_policy_config(FP_REJECT_DISCARD_OLDEST, 2), jobs);
    submit_job(pool, &jobs[3]);
    assert_dropped(&jobs[1], FP_REASON_EVICTED);
    jobs[0].blocked = false;
    assert_ran_in_order(jobs, (int[]){2, 3}, 2);
}

TEST(discard_oldest_evicts_the_lowest_priority)
{
    static const int priorities[] = {0, 9, -1, -1, 3, 3, 1, 0};
    struct test_job *jobs = create_test_jobs(ARRAY_LENGTH(priorities));
    for (size_t i = 0; i < ARRAY_LENGTH(priorities); i++)
        jobs[i].priority = priorities[i];
    fp_pool *pool = create_full_pool(make_policy_config(FP_REJECT_DISCARD_OLDEST, 3), jobs);
    submit_job(pool, &jobs[4]);
    assert_dropped(&jobs[2], FP_REASON_EVICTED);
    submit_job(pool, &jobs[5]);
    assert_dropped(&jobs[3], FP_REASON_EVICTED);
    submit_job(pool, &jobs[6]);
    assert_dropped(&jobs[6], FP_REASON_DISCARDED);
    assert_ok(try_execute(pool, &jobs[7]));
    assert_dropped(&jobs[7], FP_REASON_DISCARDED);
    jobs[0].blocked = false;
    assert_ran_in_order(jobs, (int[]){1, 4, 5}, 3);
}

static void submit_context(struct test_job *test_job, fp_token *)
{
    test_job->observed = try_submit(test_job->context, test_job + 1);
}

/* Runs `submitter` on a separate thread, where it submits the next job to the full `pool`. */
static void start_blocked_submit(fp_pool *pool, struct test_job *submitter)
{
    submitter->action = submit_context;
    submitter->context = pool;
    submit_job(create_pool(fp_preset_single()), submitter);
    assert_int_equal(fp_future_get(submitter->future, SHORT_DELAY, nullptr), FP_ETIMEDOUT);
}

static fp_status finish_blocked_submit(struct test_job *submitter)
{
    finish_job(submitter);
    return submitter->observed;
}

TEST(block_waits_until_a_job_ends)
{
    struct test_job *jobs = create_test_jobs(3);
    start_blocked_submit(create_full_pool(make_policy_config(FP_REJECT_BLOCK, 0), jobs), &jobs[1]);
    jobs[0].blocked = false;
    assert_ok(finish_blocked_submit(&jobs[1]));
    assert_ok(finish_job(&jobs[2]));
}

TEST(block_is_ended_by_a_cancellation_or_a_larger_queue)
{
    struct test_job *jobs = create_test_jobs(8);
    fp_pool *pool = create_full_pool(make_policy_config(FP_REJECT_BLOCK, 1), jobs);
    start_blocked_submit(pool, &jobs[2]);
    fp_future_cancel(jobs[1].future, false);
    assert_ok(finish_blocked_submit(&jobs[2]));
    start_blocked_submit(pool, &jobs[4]);
    start_blocked_submit(pool, &jobs[6]);
    reconfigure_pool(pool, make_policy_config(FP_REJECT_BLOCK, 3));
    assert_ok(finish_blocked_submit(&jobs[4]));
    assert_ok(finish_blocked_submit(&jobs[6]));
}

TEST(block_is_ended_by_an_interrupt_or_a_shutdown)
{
    struct test_job *jobs = create_test_jobs(7);
    fp_pool *pool = create_full_pool(make_policy_config(FP_REJECT_BLOCK, 0), jobs);
    for (int i = 1; i < 7; i += 2)
        start_blocked_submit(pool, &jobs[i]);
    fp_future_interrupt(jobs[1].future, FP_REASON_REQUESTED);
    assert_int_equal(finish_blocked_submit(&jobs[1]), FP_EINTERRUPTED);
    fp_pool_shutdown(pool);
    assert_int_equal(finish_blocked_submit(&jobs[3]), FP_ESHUTDOWN);
    assert_int_equal(finish_blocked_submit(&jobs[5]), FP_ESHUTDOWN);
}

static void schedule_in_context(struct test_job *test_job, fp_token *)
{
    fp_job job = make_job(test_job + 1);
    test_job->observed = fp_pool_schedule(test_job->context, &job, HOUR, nullptr);
}

TEST(a_blocked_timer_does_not_delay_a_job_that_an_idle_thread_could_run)
{
    fp_pool_config config = make_policy_config(FP_REJECT_BLOCK, 1);
    config.kind = FP_POOL_SCHEDULED;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(6);
    submit_blocking_job(pool, &jobs[0]);
    schedule_job(pool, &jobs[1], HOUR);
    jobs[2] = (struct test_job){.action = schedule_in_context, .context = pool};
    submit_job(create_pool(fp_preset_single()), &jobs[2]);
    assert_int_equal(fp_future_get(jobs[2].future, SHORT_DELAY, nullptr), FP_ETIMEDOUT);
    start_blocked_submit(pool, &jobs[4]);
    jobs[0].blocked = false;
    assert_ok(finish_blocked_submit(&jobs[4]));
    fp_future_cancel(jobs[1].future, false);
    assert_ok(finish_blocked_submit(&jobs[2]));
}

TEST(block_times_out_and_leaves_the_job_with_the_caller)
{
    fp_pool_config config = make_policy_config(FP_REJECT_BLOCK, 0);
    config.block_timeout = SHORT_DELAY;
    struct test_job *jobs = create_test_jobs(2);
    fp_pool *pool = create_full_pool(config, jobs);
    fp_nanos start = fp_now();
    assert_int_equal(try_submit(pool, &jobs[1]), FP_ETIMEDOUT);
    assert_true(fp_now() - start >= SHORT_DELAY);
    assert_int_equal(jobs[1].releases, 0);
}

static fp_reject_policy choose_policy(void *context, const fp_job *job, fp_status reason)
{
    struct test_job *test_job = job->arg;
    test_job->observed = reason;
    assert_int_equal(get_stats(test_job->pool).threads, 1); /* so the pool is not locked */
    return *(fp_reject_policy *)context;
}

TEST(a_custom_policy_gets_the_reason_and_chooses_for_each_job)
{
    static fp_reject_policy choice;
    fp_pool_config config = make_policy_config(FP_REJECT_CUSTOM, 0);
    config.on_reject = choose_policy;
    config.reject_context = &choice;
    struct test_job *jobs = create_test_jobs(4);
    fp_pool *pool = create_full_pool(config, jobs);
    choice = FP_REJECT_DISCARD_OLDEST; /* the queue is empty */
    assert_int_equal(try_submit(pool, &jobs[1]), FP_EFULL);
    assert_int_equal(jobs[1].observed, FP_EFULL);
    choice = FP_REJECT_CALLER_RUNS;
    submit_job(pool, &jobs[2]);
    assert_int_equal(jobs[2].runs, 1);
    fp_pool_shutdown(pool);
    assert_int_equal(try_submit(pool, &jobs[3]), FP_ESHUTDOWN);
    assert_true(jobs[3].observed == FP_ESHUTDOWN && jobs[3].runs == 0);
}

TEST(a_new_policy_applies_from_its_next_use)
{
    struct test_job *jobs = create_test_jobs(2);
    fp_pool *pool = create_full_pool(make_policy_config(FP_REJECT_ABORT, 0), jobs);
    assert_int_equal(try_submit(pool, &jobs[1]), FP_EFULL);
    reconfigure_pool(pool, make_policy_config(FP_REJECT_DISCARD, 0));
    submit_job(pool, &jobs[1]);
    assert_dropped(&jobs[1], FP_REASON_DISCARDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_policy_reports_a_shutdown_and_leaves_the_queue_alone),
        CASE(caller_runs_outside_the_hooks_counters_and_interrupts),
        CASE(discard_settles_and_releases_the_new_job),
        CASE(discard_oldest_evicts_the_head),
        CASE(discard_oldest_evicts_the_lowest_priority),
        CASE(block_waits_until_a_job_ends),
        CASE(block_is_ended_by_a_cancellation_or_a_larger_queue),
        CASE(block_is_ended_by_an_interrupt_or_a_shutdown),
        CASE(a_blocked_timer_does_not_delay_a_job_that_an_idle_thread_could_run),
        CASE(block_times_out_and_leaves_the_job_with_the_caller),
        CASE(a_custom_policy_gets_the_reason_and_chooses_for_each_job),
        CASE(a_new_policy_applies_from_its_next_use),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
