#include "job_fixture.h"

#include <stdlib.h>

static fp_status compute_fibonacci(void *arg, fp_token *token, void **value)
{
    intptr_t n = (intptr_t)arg;
    *value = arg;
    if (n < 2)
        return FP_OK;
    fp_subtask subtasks[2];
    void *values[2];
    for (int i = 0; i < 2; i++)
        fp_fork(&subtasks[i], compute_fibonacci, (void *)(n - 1 - i), token);
    intptr_t first = n % 2; /* both join orders */
    fp_status status = fp_join(&subtasks[first], &values[0]);
    fp_status other = fp_join(&subtasks[1 - first], &values[1]);
    *value = (void *)((intptr_t)values[0] + (intptr_t)values[1]);
    return status == FP_OK ? other : status;
}

static intptr_t compute_in_pool(fp_pool *pool, fp_run_fn *run, void *arg)
{
    fp_future *future;
    void *value;
    assert_ok(fp_pool_submit(pool, &(fp_job){.run = run, .arg = arg}, &future));
    assert_ok(fp_future_get(future, TIMEOUT, &value));
    fp_future_release(future);
    return (intptr_t)value;
}

static void fork_job(fp_subtask *subtask, struct test_job *test_job, fp_token *token)
{
    fp_fork(subtask, make_job(test_job).run, test_job, token);
}

TEST(recursion_finishes_at_any_parallelism_in_any_join_order)
{
    for (unsigned parallelism = 1; parallelism <= 8; parallelism *= 2) {
        fp_pool *pool = create_pool(fp_preset_forkjoin(parallelism));
        for (int round = 0; round < 5; round++)
            assert_int_equal(compute_in_pool(pool, compute_fibonacci, (void *)22), 17711);
        assert_in_range(get_stats(pool).largest, 1, parallelism);
    }
}

TEST(outside_a_fork_join_pool_subtasks_run_inline)
{
    void *value;
    assert_ok(compute_fibonacci((void *)10, nullptr, &value));
    assert_int_equal((intptr_t)value, 55);
    assert_int_equal(
        compute_in_pool(create_pool(fp_preset_fixed(2)), compute_fibonacci, (void *)10), 55);
}

TEST(parallelism_defaults_to_the_cpus_and_idle_workers_retire)
{
    fp_pool_config config = fp_preset_forkjoin(0);
    assert_int_equal(config.core, fp_usable_cpus());
    config.keep_alive = FP_MILLISECOND;
    fp_pool *pool = create_pool(config);
    assert_int_equal(get_stats(pool).threads, 0);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(compute_in_pool(pool, compute_fibonacci, (void *)15), 610);
        wait_until(get_stats(pool).threads == 0);
    }
}

static fp_status return_argument(void *arg, fp_token *, void **value)
{
    *value = arg;
    return FP_OK;
}

static fp_status fan_out(void *arg, fp_token *token, void **value)
{
    intptr_t count = (intptr_t)arg;
    intptr_t sum = 0;
    fp_subtask *subtasks = calloc((size_t)count, sizeof *subtasks);
    for (intptr_t i = 0; i < count; i++)
        fp_fork(&subtasks[i], return_argument, (void *)(i + 1), token);
    for (intptr_t i = 0; i < count; i++)
        if (fp_join(&subtasks[i], value) == FP_OK)
            sum += (intptr_t)*value;
    free(subtasks);
    *value = (void *)sum;
    return FP_OK;
}

TEST(more_forks_than_a_deque_holds_all_run)
{
    for (unsigned parallelism = 1; parallelism <= 3; parallelism += 2)
        assert_int_equal(
            compute_in_pool(create_pool(fp_preset_forkjoin(parallelism)), fan_out, (void *)20000),
            200010000);
}

/* Forks the next three jobs, waits until the first is running, and joins them oldest first. */
static void fork_three(struct test_job *test_job, fp_token *token)
{
    fp_subtask subtasks[3];
    for (int i = 0; i < 3; i++)
        fork_job(&subtasks[i], &test_job[i + 1], token);
    while (!test_job[1].runs)
        sleep_briefly();
    for (int i = 0; i < 3; i++)
        test_job[i + 1].observed = fp_join(&subtasks[i], nullptr);
}

TEST(thieves_take_the_oldest_and_owners_the_newest_and_failures_reach_the_joiner)
{
    fp_pool *pool = create_pool(fp_preset_forkjoin(2));
    struct test_job *jobs = create_test_jobs(4);
    jobs[0].action = fork_three;
    jobs[1].blocked = true;
    jobs[1].result = FP_EIO;
    jobs[2].result = FP_ELIMIT;
    submit_job(pool, jobs);
    assert_ran_in_order(jobs, (int[]){1, 3, 2}, 3);
    assert_false(pthread_equal(jobs[1].thread, jobs[0].thread));
    assert_true(pthread_equal(jobs[2].thread, jobs[0].thread));
    jobs[1].blocked = false;
    assert_ok(finish_job(jobs));
    assert_true(jobs[1].observed == FP_EIO && jobs[2].observed == FP_ELIMIT &&
                jobs[3].observed == FP_OK);
    assert_true(get_stats(pool).steals == 1 && get_stats(pool).completed == 1);
}

/* Forks the next job, and joins it only after another worker has started it. */
static void fork_and_wait_for_steal(struct test_job *test_job, fp_token *token)
{
    fp_subtask subtask;
    fp_token_sleep(nullptr, SHORT_DELAY); /* lets the other workers become idle */
    fork_job(&subtask, test_job + 1, token);
    while (!test_job[1].runs)
        sleep_briefly();
    test_job->observed = fp_join(&subtask, nullptr);
}

TEST(a_joiner_helps_its_thief_but_takes_no_unrelated_job)
{
    fp_pool *pool = create_pool(fp_preset_forkjoin(2));
    struct test_job *jobs = create_test_jobs(4);
    jobs[0].action = jobs[1].action = fork_and_wait_for_steal;
    jobs[1].blocked = true;
    submit_job(pool, jobs);
    wait_until(jobs[2].runs == 1);
    assert_true(pthread_equal(jobs[2].thread, jobs[0].thread));
    submit_job(pool, &jobs[3]);
    assert_int_equal(fp_future_get(jobs[3].future, SHORT_DELAY, nullptr), FP_ETIMEDOUT);
    jobs[1].blocked = false;
    assert_ok(finish_job(&jobs[3]));
}

TEST(a_join_outlives_cancellation_until_the_stolen_subtask_returns)
{
    struct test_job *jobs = create_test_jobs(2);
    jobs[0].action = fork_and_wait_for_steal;
    jobs[1].blocked = jobs[1].ignores_cancel = true;
    submit_job(create_pool(fp_preset_forkjoin(2)), jobs);
    wait_until(jobs[1].runs == 1);
    assert_true(fp_future_cancel(jobs->future, true));
    assert_int_equal(fp_future_wait_stopped(jobs->future, SHORT_DELAY), FP_ETIMEDOUT);
    jobs[1].blocked = false;
    assert_ok(fp_future_wait_stopped(jobs->future, TIMEOUT));
    assert_ok(jobs->observed);
}

TEST(shutdown_now_stops_a_whole_computation_and_drains_the_queue)
{
    fp_pool *pool = create_pool(fp_preset_forkjoin(2));
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    assert_ok(fp_pool_submit(pool, &(fp_job){.run = compute_fibonacci, .arg = (void *)80},
                             &jobs[1].future));
    submit_job(pool, &jobs[2]);
    assert_int_equal(fp_pool_shutdown_now(pool, nullptr, nullptr), 1);
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
    assert_int_equal(fp_future_cancel_reason(jobs[1].future), FP_REASON_SHUTDOWN);
    assert_dropped(&jobs[2], FP_REASON_DRAINED);
}

static void continue_after_shutdown(struct test_job *test_job, fp_token *token)
{
    fp_pool_shutdown(test_job->pool);
    fork_and_wait_for_steal(test_job, token);
    test_job->observed = try_submit(test_job->pool, &test_job[2]);
}

TEST(after_shutdown_only_running_jobs_can_fork_and_submit)
{
    fp_pool *pool = create_pool(fp_preset_forkjoin(2));
    struct test_job *jobs = create_test_jobs(4);
    jobs->action = continue_after_shutdown;
    submit_job(pool, jobs);
    wait_until(fp_pool_get_state(pool) != FP_POOL_RUNNING);
    assert_int_equal(try_submit(pool, &jobs[3]), FP_ESHUTDOWN);
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
    assert_true(jobs->observed == FP_OK && jobs[2].runs == 1);
}

TEST(a_bounded_fork_join_pool_rejects_at_its_parallelism)
{
    fp_pool_config config = fp_preset_forkjoin(1);
    config.queue = 1;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_int_equal(try_submit(pool, &jobs[2]), FP_EFULL);
    assert_int_equal(get_stats(pool).threads, 1);
}

static bool has_run(void *test_job)
{
    return ((struct test_job *)test_job)->runs > 0;
}

static bool block_briefly(void *)
{
    sleep_briefly();
    return false;
}

static void block_until_next_runs(struct test_job *test_job, fp_token *)
{
    test_job->observed = fp_managed_block(block_briefly, has_run, test_job + 1);
}

TEST(a_managed_block_adds_a_spare_thread_only_while_it_lasts)
{
    fp_pool *pool = create_pool(fp_preset_forkjoin(1));
    struct test_job *jobs = create_test_jobs(5);
    jobs[0].action = jobs[1].action = block_until_next_runs;
    for (int i = 0; i < 3; i++)
        submit_job(pool, &jobs[i]);
    for (int i = 0; i < 3; i++)
        assert_ok(finish_job(&jobs[i]));
    assert_true(jobs[0].observed == FP_OK && jobs[1].observed == FP_OK &&
                get_stats(pool).largest >= 2);
    submit_blocking_job(pool, &jobs[3]);
    submit_job(pool, &jobs[4]);
    assert_int_equal(fp_future_get(jobs[4].future, SHORT_DELAY, nullptr), FP_ETIMEDOUT);
    jobs[3].blocked = false;
    assert_ok(finish_job(&jobs[4]));
}

TEST(at_the_thread_limit_a_managed_block_fails_unless_allowed)
{
    fp_pool_config config = fp_preset_forkjoin(1);
    config.max = 1;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(3);
    jobs[0].action = jobs[1].action = block_until_next_runs;
    submit_job(pool, &jobs[0]);
    finish_job(&jobs[0]);
    assert_int_equal(jobs[0].observed, FP_EFULL);
    config.block_without_spare = true;
    reconfigure_pool(pool, config);
    submit_job(pool, &jobs[1]);
    assert_int_equal(fp_future_get(jobs[1].future, SHORT_DELAY, nullptr), FP_ETIMEDOUT);
    jobs[2].runs = 1;
    finish_job(&jobs[1]);
    assert_ok(jobs[1].observed);
}

static bool is_third_call(void *count)
{
    return ++*(int *)count == 3;
}

TEST(outside_a_pool_a_managed_block_is_a_loop_that_tests_releasable_first)
{
    int count = 0;
    assert_ok(fp_managed_block(is_third_call, nullptr, &count));
    assert_int_equal(count, 3);
    count = 0;
    assert_ok(fp_managed_block(block_briefly, is_third_call, &count));
    assert_int_equal(count, 3);
    count = 2;
    assert_ok(fp_managed_block(is_third_call, is_third_call, &count));
    assert_int_equal(count, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(recursion_finishes_at_any_parallelism_in_any_join_order),
        CASE(outside_a_fork_join_pool_subtasks_run_inline),
        CASE(parallelism_defaults_to_the_cpus_and_idle_workers_retire),
        CASE(more_forks_than_a_deque_holds_all_run),
        CASE(thieves_take_the_oldest_and_owners_the_newest_and_failures_reach_the_joiner),
        CASE(a_joiner_helps_its_thief_but_takes_no_unrelated_job),
        CASE(a_join_outlives_cancellation_until_the_stolen_subtask_returns),
        CASE(shutdown_now_stops_a_whole_computation_and_drains_the_queue),
        CASE(after_shutdown_only_running_jobs_can_fork_and_submit),
        CASE(a_bounded_fork_join_pool_rejects_at_its_parallelism),
        CASE(a_managed_block_adds_a_spare_thread_only_while_it_lasts),
        CASE(at_the_thread_limit_a_managed_block_fails_unless_allowed),
        CASE(outside_a_pool_a_managed_block_is_a_loop_that_tests_releasable_first),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
