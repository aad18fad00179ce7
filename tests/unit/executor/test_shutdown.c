#include "job_fixture.h"

#include <limits.h>

TEST(shutdown_refuses_new_jobs_and_runs_the_queued_ones_uninterrupted)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    fp_pool_shutdown(pool);
    fp_pool_shutdown(pool);
    assert_int_equal(try_submit(pool, &jobs[2]), FP_ESHUTDOWN);
    assert_int_equal(fp_pool_await_termination(pool, SHORT_DELAY), FP_ETIMEDOUT);
    assert_string_equal(fp_pool_state_text(fp_pool_get_state(pool)), "shutdown");
    assert_ok(finish_job(&jobs[0]));
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
    assert_true(jobs[1].releases == 1 && jobs[1].outcome.status == FP_OK);
}

static void shut_down_then_submit(struct test_job *test_job, fp_token *)
{
    fp_pool_shutdown(test_job->pool);
    test_job->observed = try_submit(test_job->pool, test_job + 1);
}

TEST(a_job_can_shut_its_pool_down_and_is_then_refused_too)
{
    struct test_job *jobs = create_test_jobs(2);
    jobs->action = shut_down_then_submit;
    submit_job(create_pool(fp_preset_fixed(2)), jobs);
    assert_ok(fp_pool_await_termination(jobs->pool, TIMEOUT));
    assert_int_equal(jobs->observed, FP_ESHUTDOWN);
}

struct drained {
    struct test_job *test_jobs[8];
    size_t count;
    fp_pool *move_to;
};

static bool collect_drained_job(void *context, const fp_job *job)
{
    struct drained *drained = context;
    drained->test_jobs[drained->count++] = job->arg;
    return drained->move_to && fp_pool_execute(drained->move_to, job) == FP_OK;
}

TEST(shutdown_now_interrupts_and_drains_in_order_once)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(5);
    jobs[4].priority = 1;
    submit_blocking_job(pool, &jobs[0]);
    for (int i = 1; i < 5; i++)
        assert_ok(i == 2 ? try_execute(pool, &jobs[i]) : try_submit(pool, &jobs[i]));
    struct drained drained = {0};
    assert_int_equal(fp_pool_shutdown_now(pool, collect_drained_job, &drained), 4);
    assert_int_equal(fp_pool_shutdown_now(pool, collect_drained_job, &drained), 0);
    struct test_job *expected[] = {&jobs[4], &jobs[1], &jobs[2], &jobs[3]};
    assert_memory_equal(drained.test_jobs, expected, sizeof expected);
    for (int i = 1; i < 5; i++)
        assert_dropped(&jobs[i], FP_REASON_DRAINED);
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
    assert_int_equal(fp_future_cancel_reason(jobs[0].future), FP_REASON_SHUTDOWN);
    assert_true(jobs[0].outcome.ran);
}

TEST(drained_jobs_can_be_taken_over)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_ok(try_execute(pool, &jobs[2]));
    struct drained drained = {.move_to = create_pool(fp_preset_fixed(1))};
    assert_int_equal(fp_pool_shutdown_now(pool, collect_drained_job, &drained), 2);
    assert_ok(finish_job(&jobs[1]));
    assert_ok(finish_job(&jobs[2]));
    assert_int_equal(fp_future_cancel_reason(jobs[1].future), FP_REASON_DRAINED);
}

static void wait_for_flag(void *flag)
{
    while (!*(atomic_bool *)flag)
        sleep_briefly();
}

TEST(a_job_already_given_to_a_worker_runs_with_its_token_fired)
{
    static atomic_bool may_start;
    fp_pool_config config = fp_preset_fixed(1);
    config.hooks = (fp_pool_hooks){.worker_start = wait_for_flag, .context = &may_start};
    struct test_job *jobs = create_test_jobs(1);
    submit_job(create_pool(config), jobs);
    assert_int_equal(fp_pool_shutdown_now(jobs->pool, nullptr, nullptr), 0);
    may_start = true;
    assert_ok(finish_job(jobs));
    assert_int_equal(jobs->token_at_start, FP_REASON_SHUTDOWN);
}

TEST(ignoring_the_token_delays_termination_and_states_never_go_back)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(1);
    jobs->ignores_cancel = true;
    submit_blocking_job(pool, jobs);
    fp_pool_shutdown_now(pool, nullptr, nullptr);
    fp_pool_shutdown(pool);
    assert_int_equal(fp_pool_await_termination(pool, SHORT_DELAY), FP_ETIMEDOUT);
    assert_int_equal(fp_pool_get_state(pool), FP_POOL_STOP);
    assert_ok(finish_job(jobs));
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
    fp_pool_shutdown_now(pool, nullptr, nullptr);
    assert_int_equal(fp_pool_get_state(pool), FP_POOL_TERMINATED);
}

TEST(sleeping_workers_all_exit)
{
    fp_pool *pool = create_pool(fp_preset_fixed(8));
    struct test_job *jobs = create_test_jobs(1);
    fp_pool_prestart(pool, UINT_MAX);
    submit_blocking_job(pool, jobs);
    fp_pool_shutdown(pool);
    wait_until(get_stats(pool).threads == 1);
    jobs->blocked = false;
    assert_ok(fp_pool_await_termination(pool, TIMEOUT));
}

static struct {
    fp_pool *pool;
    int calls;
    pthread_t thread;
    fp_pool_stats stats;
    fp_status awaited;
    fp_status destroyed;
} tidying;

static void observe_tidying(void *)
{
    tidying.calls++;
    tidying.thread = pthread_self();
    tidying.stats = get_stats(tidying.pool);
    tidying.awaited = fp_pool_await_termination(tidying.pool, FP_FOREVER);
    tidying.destroyed = fp_pool_destroy(tidying.pool);
}

TEST(the_terminated_hook_runs_once_in_tidying_on_the_terminating_thread)
{
    fp_pool_config config = fp_preset_fixed(1);
    config.hooks.terminated = observe_tidying;
    struct test_job *jobs = create_test_jobs(1);
    for (int used = 0; used < 2; used++) {
        tidying.pool = create_pool(config);
        if (used)
            submit_blocking_job(tidying.pool, jobs);
        fp_pool_shutdown(tidying.pool);
        jobs->blocked = false;
        assert_ok(fp_pool_await_termination(tidying.pool, TIMEOUT));
        fp_pool_shutdown(tidying.pool);
        assert_int_equal(tidying.calls, used + 1);
        assert_true(pthread_equal(tidying.thread, used ? jobs->thread : pthread_self()));
        assert_true(tidying.stats.state == FP_POOL_TIDYING && tidying.stats.threads == 0);
        assert_true(tidying.awaited == FP_EDEADLOCK && tidying.destroyed == FP_EDEADLOCK);
    }
}

static fp_status await_other_pool(void *pool, fp_token *, void **)
{
    return fp_pool_await_termination(pool, FP_FOREVER);
}

TEST(awaiting_termination_starts_no_shutdown_and_can_be_interrupted)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    assert_int_equal(fp_pool_await_termination(pool, 0), FP_ETIMEDOUT);
    assert_int_equal(fp_pool_await_termination(pool, INT64_MIN), FP_ETIMEDOUT);
    fp_future *waiter;
    fp_job job = {.run = await_other_pool, .arg = pool};
    assert_ok(fp_pool_submit(create_pool(fp_preset_fixed(1)), &job, &waiter));
    assert_int_equal(fp_future_get(waiter, SHORT_DELAY, nullptr), FP_ETIMEDOUT);
    fp_future_interrupt(waiter, FP_REASON_TIMEOUT);
    assert_int_equal(fp_future_get(waiter, TIMEOUT, nullptr), FP_ECANCELLED);
    assert_int_equal(fp_pool_get_state(pool), FP_POOL_RUNNING);
    fp_future_release(waiter);
}

static void wait_for_self(struct test_job *test_job, fp_token *)
{
    bool refused = fp_pool_await_termination(test_job->pool, FP_FOREVER) == FP_EDEADLOCK &&
                   fp_pool_close(test_job->pool, 0) == FP_EDEADLOCK &&
                   fp_pool_destroy(test_job->pool) == FP_EDEADLOCK &&
                   fp_future_get(test_job->future, FP_FOREVER, nullptr) == FP_EDEADLOCK &&
                   fp_future_wait_stopped(test_job->future, FP_FOREVER) == FP_EDEADLOCK;
    test_job->observed = refused ? FP_OK : FP_EFAILED;
}

TEST(a_job_cannot_wait_for_itself_or_its_pool)
{
    struct test_job *jobs = create_test_jobs(1);
    jobs->action = wait_for_self;
    submit_job(create_pool(fp_preset_fixed(1)), jobs);
    assert_ok(finish_job(jobs));
    assert_ok(jobs->observed);
    assert_int_equal(fp_pool_get_state(jobs->pool), FP_POOL_RUNNING);
}

TEST(close_escalates_after_its_grace_or_an_interrupt)
{
    struct test_job *jobs = create_test_jobs(4);
    fp_token *token = fp_token_new();
    for (int interrupted = 0; interrupted < 2; interrupted++, jobs += 2) {
        fp_pool *pool = create_pool(fp_preset_fixed(1));
        submit_blocking_job(pool, &jobs[0]);
        submit_job(pool, &jobs[1]);
        fp_token_bind(token);
        if (interrupted)
            fp_token_fire(token, FP_REASON_REQUESTED);
        assert_ok(fp_pool_close(pool, interrupted ? FP_FOREVER : SHORT_DELAY));
        assert_int_equal(fp_pool_get_state(pool), FP_POOL_TERMINATED);
        assert_int_equal(jobs[0].outcome.reason, FP_REASON_SHUTDOWN);
        assert_dropped(&jobs[1], FP_REASON_DRAINED);
    }
    fp_token_free(fp_token_bind(nullptr));
}

static atomic_int exited_thread_count;
static pthread_key_t exit_key;

static void exit_slowly(void *)
{
    fp_token_sleep(nullptr, SHORT_DELAY);
    exited_thread_count++;
}

static void arm_exit_key(void *)
{
    pthread_setspecific(exit_key, &exit_key);
}

TEST(destroy_joins_every_thread_and_futures_outlive_it)
{
    pthread_key_create(&exit_key, exit_slowly);
    fp_pool_config config = fp_preset_fixed(4);
    config.hooks.worker_start = arm_exit_key;
    fp_pool *pool;
    assert_ok(fp_pool_create(&config, &pool, nullptr));
    struct test_job *jobs = create_test_jobs(4);
    for (int i = 0; i < 4; i++)
        submit_job(pool, &jobs[i]);
    assert_ok(fp_pool_destroy(pool));
    assert_int_equal(exited_thread_count, 4);
    assert_ok(fp_future_get(jobs->future, 0, nullptr));
    assert_false(fp_future_cancel(jobs->future, true));
    assert_false(fp_future_interrupt(jobs->future, FP_REASON_REQUESTED));
    assert_ok(fp_pool_destroy(nullptr));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(shutdown_refuses_new_jobs_and_runs_the_queued_ones_uninterrupted),
        CASE(a_job_can_shut_its_pool_down_and_is_then_refused_too),
        CASE(shutdown_now_interrupts_and_drains_in_order_once),
        CASE(drained_jobs_can_be_taken_over),
        CASE(a_job_already_given_to_a_worker_runs_with_its_token_fired),
        CASE(ignoring_the_token_delays_termination_and_states_never_go_back),
        CASE(sleeping_workers_all_exit),
        CASE(the_terminated_hook_runs_once_in_tidying_on_the_terminating_thread),
        CASE(awaiting_termination_starts_no_shutdown_and_can_be_interrupted),
        CASE(a_job_cannot_wait_for_itself_or_its_pool),
        CASE(close_escalates_after_its_grace_or_an_interrupt),
        CASE(destroy_joins_every_thread_and_futures_outlive_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
