#include "job_fixture.h"

#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>

static void submit_blocking_jobs(fp_pool *pool, struct test_job *jobs, int count)
{
    for (int i = 0; i < count; i++)
        submit_blocking_job(pool, &jobs[i]);
}

static void finish_all(struct test_job *jobs, int count)
{
    for (int i = 0; i < count; i++)
        assert_ok(finish_job(&jobs[i]));
}

static void assert_threads_settle_at(fp_pool *pool, unsigned threads)
{
    wait_until(get_stats(pool).threads <= threads);
    fp_token_sleep(nullptr, SHORT_DELAY);
    assert_int_equal(get_stats(pool).threads, threads);
}

TEST(prestart_fills_to_core_and_returns_the_count)
{
    fp_pool *pool = create_pool(fp_preset_fixed(3));
    assert_int_equal(fp_pool_prestart(pool, 1), 1);
    assert_int_equal(fp_pool_prestart(pool, UINT_MAX), 2);
    assert_int_equal(fp_pool_prestart(pool, 1), 0);
    assert_ok(fp_pool_close(pool, FP_FOREVER));
    assert_int_equal(fp_pool_prestart(pool, 1), 0);
}

TEST(idle_threads_retire_down_to_core_and_no_further)
{
    struct test_job *jobs = create_test_jobs(12);
    for (fp_nanos keep_alive = 0; keep_alive <= FP_MILLISECOND; keep_alive += FP_MILLISECOND) {
        fp_pool_config config = make_bounded_config(2, 6, FP_QUEUE_HANDOFF);
        config.keep_alive = keep_alive;
        fp_pool *pool = create_pool(config);
        submit_blocking_jobs(pool, jobs, 6);
        for (int i = 0; i < 6; i++)
            jobs++->blocked = false;
        assert_threads_settle_at(pool, 2);
        assert_int_equal(get_stats(pool).largest, 6);
    }
}

TEST(core_timeout_and_a_shorter_keep_alive_reach_idle_threads)
{
    fp_pool_config config = make_bounded_config(1, 3, FP_QUEUE_HANDOFF);
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_jobs(pool, jobs, 3);
    finish_all(jobs, 3);
    assert_threads_settle_at(pool, 3);
    config.keep_alive = FP_MILLISECOND;
    reconfigure_pool(pool, config);
    assert_threads_settle_at(pool, 1);
    config.core_timeout = true;
    reconfigure_pool(pool, config);
    assert_threads_settle_at(pool, 0);
}

TEST(a_job_arriving_as_the_last_thread_exits_still_runs)
{
    fp_pool_config config = make_bounded_config(0, 1, FP_QUEUE_UNBOUNDED);
    config.keep_alive = 0;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(300);
    for (int i = 0; i < 300; i++) {
        submit_job(pool, &jobs[i]);
        assert_ok(fp_future_get(jobs[i].future, TIMEOUT, nullptr));
    }
}

/* The hooks of a pool with one thread write a letter each. */
static char trace[32];

static void append_trace(char letter)
{
    trace[strlen(trace)] = letter;
}

static void record_start(void *)
{
    append_trace('(');
}

static void record_exit(void *)
{
    append_trace(')');
}

static void record_idle(void *)
{
    append_trace('i');
}

static void record_terminated(void *)
{
    append_trace('.');
}

static void record_before(void *context, void *arg)
{
    struct test_job *test_job = arg;
    append_trace(context == trace && test_job->runs == 0 && get_stats(test_job->pool).active == 1
                     ? 'b'
                     : '?');
}

static void record_after(void *, void *, const fp_outcome *outcome)
{
    append_trace(outcome->failure == FP_EIO ? 'x' : 'a');
}

static void record_failed(void *, void *, const fp_outcome *outcome)
{
    append_trace(outcome->status == FP_EFAILED ? '!' : '?');
}

TEST(hooks_run_in_order_and_see_every_failure_and_the_worker_survives)
{
    fp_pool_config config = fp_preset_single();
    config.hooks = (fp_pool_hooks){record_start, record_exit,   record_before,     record_after,
                                   record_idle,  record_failed, record_terminated, trace};
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(4);
    jobs[0].result = jobs[1].result = FP_EIO;
    jobs[0].blocked = true;
    assert_ok(try_execute(pool, &jobs[0]));
    for (int i = 1; i < 4; i++)
        submit_job(pool, &jobs[i]);
    fp_future_cancel(jobs[2].future, false);
    jobs[0].blocked = false;
    assert_ok(fp_pool_close(pool, FP_FOREVER));
    assert_string_equal(trace, "(bx!bxbai).");
    fp_pool_stats end = get_stats(pool);
    assert_true(end.completed == 3 && end.failed == 2 && end.cancelled == 1);
    assert_true(end.threads == 0 && end.active == 0 && end.largest == 1);
}

TEST(a_batch_starts_on_every_worker_once_it_is_flushed)
{
    fp_pool *pool = create_pool(fp_preset_fixed(3));
    struct test_job *jobs = create_test_jobs(3);
    assert_int_equal(fp_pool_prestart(pool, 3), 3);
    for (int i = 0; i < 3; i++) {
        jobs[i].blocked = true;
        jobs[i].flags = FP_JOB_MORE;
        submit_job(pool, &jobs[i]);
    }
    fp_pool_flush(pool);
    wait_until(jobs[0].runs + jobs[1].runs + jobs[2].runs == 3);
}

TEST(an_interrupt_does_not_reach_the_workers_next_job)
{
    fp_pool *pool = create_pool(fp_preset_single());
    struct test_job *jobs = create_test_jobs(2);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_true(fp_future_cancel(jobs[0].future, true));
    assert_ok(finish_job(&jobs[1]));
    assert_int_equal(jobs[1].token_at_start, FP_REASON_NONE);
}

static void inspect_thread(struct test_job *test_job, fp_token *)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    bool blocked = sigismember(&mask, SIGTERM) && sigismember(&mask, SIGPIPE);
    test_job->observed = blocked && !sigismember(&mask, SIGSEGV) ? FP_OK : FP_EFAILED;
    pthread_getname_np(pthread_self(), test_job->context, 16);
}

TEST(workers_are_named_and_block_signals)
{
    static char names[2][16];
    fp_pool_config config = fp_preset_fixed(1);
    struct test_job *jobs = create_test_jobs(2);
    for (int i = 0; i < 2; i++) {
        jobs[i] = (struct test_job){.action = inspect_thread, .context = names[i]};
        submit_job(create_pool(config), &jobs[i]);
        finish_job(&jobs[i]);
        assert_ok(jobs[i].observed);
        config.name = "a-rather-long-pool-name";
    }
    assert_memory_equal(names[0], "pool", 4);
    assert_string_equal(names[1], "a-rather-long-1");
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    assert_false(sigismember(&mask, SIGTERM));
}

TEST(reconfiguration_is_all_or_nothing_and_in_any_direction)
{
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    fp_pool_config invalid = make_bounded_config(5, 4, 7);
    assert_int_equal(fp_pool_reconfigure(pool, &invalid, nullptr), FP_EINVAL);
    invalid = fp_preset_scheduled(2);
    assert_int_equal(fp_pool_reconfigure(pool, &invalid, nullptr), FP_EINVAL);
    assert_int_equal(fp_pool_get_config(pool).queue, FP_QUEUE_UNBOUNDED);
    reconfigure_pool(pool, fp_preset_fixed(8));
    reconfigure_pool(pool, fp_preset_fixed(1));
    assert_int_equal(fp_pool_get_config(pool).max, 1);
    fp_pool_config two = fp_preset_fixed(2);
    assert_int_equal(fp_pool_reconfigure(create_pool(fp_preset_single()), &two, nullptr),
                     FP_ESTATE);
}

TEST(raising_core_starts_threads_for_queued_jobs_only)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(3);
    for (int i = 0; i < 3; i++) {
        jobs[i].blocked = true;
        submit_job(pool, &jobs[i]);
    }
    reconfigure_pool(pool, fp_preset_fixed(8));
    wait_until(jobs[1].runs && jobs[2].runs);
    assert_int_equal(get_stats(pool).threads, 3);
}

TEST(raising_max_starts_nothing_and_lowering_core_starts_the_keep_alive)
{
    fp_pool_config config = make_bounded_config(2, 2, 1);
    config.keep_alive = FP_MILLISECOND;
    fp_pool *pool = create_pool(config);
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_jobs(pool, jobs, 2);
    submit_job(pool, &jobs[2]);
    config.max = 4;
    reconfigure_pool(pool, config);
    assert_int_equal(get_stats(pool).threads, 2);
    finish_all(jobs, 3);
    config.core = 1;
    reconfigure_pool(pool, config);
    assert_threads_settle_at(pool, 1);
}

TEST(lowering_max_retires_threads_as_they_finish_and_loses_nothing)
{
    fp_pool *pool = create_pool(make_bounded_config(3, 3, 5));
    struct test_job *jobs = create_test_jobs(6);
    submit_blocking_jobs(pool, jobs, 3);
    submit_job(pool, &jobs[3]);
    submit_job(pool, &jobs[4]);
    reconfigure_pool(pool, make_bounded_config(1, 1, 1));
    finish_all(jobs, 2);
    assert_threads_settle_at(pool, 1);
    assert_int_equal(get_stats(pool).queued, 2);
    assert_int_equal(try_submit(pool, &jobs[5]), FP_EFULL);
    finish_all(jobs, 5);
}

static void shrink_own_pool(struct test_job *test_job, fp_token *token)
{
    fp_pool_config config = make_bounded_config(0, 1, 1);
    test_job->observed = fp_pool_reconfigure(test_job->pool, &config, nullptr);
    if (fp_token_cancelled(token))
        test_job->observed = FP_EINTERRUPTED;
}

TEST(a_job_can_reconfigure_its_own_pool_undisturbed)
{
    struct test_job *jobs = create_test_jobs(1);
    jobs->action = shrink_own_pool;
    submit_job(create_pool(fp_preset_fixed(4)), jobs);
    assert_ok(finish_job(jobs));
    assert_ok(jobs->observed);
}

TEST(idle_pools_do_not_wake)
{
    fp_pool_config configs[] = {fp_preset_fixed(2), fp_preset_scheduled(0), fp_preset_forkjoin(2)};
    struct test_job *jobs = create_test_jobs(4);
    configs[1].keep_alive = FP_MILLISECOND;
    for (int i = 0; i < 3; i++) {
        submit_job(create_pool(configs[i]), &jobs[i]);
        finish_job(&jobs[i]);
    }
    schedule_job(jobs[1].pool, &jobs[3], HOUR);
    fp_token_sleep(nullptr, SHORT_DELAY);
    long before = count_context_switches();
    fp_token_sleep(nullptr, 10 * SHORT_DELAY);
    assert_in_range(count_context_switches() - before, 0,
                    12); /* this thread, late workers and sanitizer threads */
}

static size_t get_allocated_bytes(void)
{
    return mallinfo2().uordblks;
}

TEST(queued_jobs_are_small_and_their_memory_is_freed)
{
    constexpr int JOBS = 100000;
    fp_pool *pool = create_pool(fp_preset_single());
    struct test_job *jobs = create_test_jobs(2);
    submit_blocking_job(pool, &jobs[0]);
    size_t before = get_allocated_bytes();
    if (before == 0)
        skip(); /* a sanitizer has replaced malloc */
    for (int i = 0; i < JOBS; i++)
        assert_ok(
            fp_pool_submit(pool, &(fp_job){.run = make_job(jobs).run, .arg = &jobs[1]}, nullptr));
    assert_in_range((get_allocated_bytes() - before) / JOBS, 1, 105);
    jobs[0].blocked = false;
    wait_until(get_allocated_bytes() < before + JOBS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(prestart_fills_to_core_and_returns_the_count),
        CASE(idle_threads_retire_down_to_core_and_no_further),
        CASE(core_timeout_and_a_shorter_keep_alive_reach_idle_threads),
        CASE(a_job_arriving_as_the_last_thread_exits_still_runs),
        CASE(hooks_run_in_order_and_see_every_failure_and_the_worker_survives),
        CASE(a_batch_starts_on_every_worker_once_it_is_flushed),
        CASE(an_interrupt_does_not_reach_the_workers_next_job),
        CASE(workers_are_named_and_block_signals),
        CASE(reconfiguration_is_all_or_nothing_and_in_any_direction),
        CASE(raising_core_starts_threads_for_queued_jobs_only),
        CASE(raising_max_starts_nothing_and_lowering_core_starts_the_keep_alive),
        CASE(lowering_max_retires_threads_as_they_finish_and_loses_nothing),
        CASE(a_job_can_reconfigure_its_own_pool_undisturbed),
        CASE(idle_pools_do_not_wake),
        CASE(queued_jobs_are_small_and_their_memory_is_freed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
