#include "job_fixture.h"

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static fp_pool *create_single_thread_pool(void)
{
    return create_pool(make_bounded_config(1, 1, 1));
}

TEST(a_future_goes_from_pending_through_running_to_its_value)
{
    fp_pool *pool = create_single_thread_pool();
    struct test_job *jobs = create_test_jobs(2);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_int_equal(fp_future_get_state(jobs[0].future), FP_FUTURE_RUNNING);
    assert_int_equal(fp_future_get_state(jobs[1].future), FP_FUTURE_PENDING);
    assert_false(fp_future_done(jobs[0].future));
    jobs[0].blocked = false;
    for (int i = 0; i < 2; i++) {
        void *value;
        assert_ok(fp_future_get(jobs[0].future, i ? 0 : INT64_MAX - 1, &value));
        assert_ptr_equal(value, &jobs[0]);
    }
    assert_int_equal(fp_future_get_state(jobs[0].future), FP_FUTURE_SUCCEEDED);
    assert_false(fp_future_cancel(jobs[0].future, true));
    finish_job(&jobs[1]);
    assert_int_equal(jobs[0].values_destroyed, 0);
    fp_future_release(jobs[0].future);
    jobs[0].future = nullptr;
    assert_int_equal(jobs[0].values_destroyed, 1);
}

TEST(a_bodys_failure_is_distinct_from_a_timeout_or_a_cancellation)
{
    static const fp_status results[] = {FP_EIO, FP_ETIMEDOUT, FP_ECANCELLED, FP_EINTERRUPTED};
    fp_pool *pool = create_single_thread_pool();
    struct test_job *jobs = create_test_jobs(ARRAY_LENGTH(results));
    for (size_t i = 0; i < ARRAY_LENGTH(results); i++) {
        jobs[i].result = results[i];
        submit_job(pool, &jobs[i]);
        void *value;
        assert_int_equal(fp_future_get(jobs[i].future, TIMEOUT, &value), FP_EFAILED);
        assert_ptr_equal(value, &jobs[i]);
        assert_int_equal(fp_future_failure(jobs[i].future), results[i]);
        assert_int_equal(fp_future_get_state(jobs[i].future), FP_FUTURE_FAILED);
        assert_int_equal(fp_future_cancel_reason(jobs[i].future), FP_REASON_NONE);
    }
}

TEST(a_timeout_is_never_early_and_does_not_affect_the_job)
{
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(create_single_thread_pool(), jobs);
    void *value = jobs;
    fp_nanos start = fp_now();
    assert_int_equal(fp_future_get(jobs->future, SHORT_DELAY, &value), FP_ETIMEDOUT);
    assert_true(fp_now() - start >= SHORT_DELAY);
    assert_null(value);
    assert_int_equal(fp_future_get(jobs->future, INT64_MIN, nullptr), FP_ETIMEDOUT);
    assert_ok(finish_job(jobs));
}

TEST(a_fired_token_overrides_the_timeout_but_not_the_outcome)
{
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(create_single_thread_pool(), jobs);
    fp_token *token = fp_token_new();
    fp_token_fire(token, FP_REASON_NONE);
    fp_token_bind(token);
    assert_int_equal(fp_future_get(jobs->future, 0, nullptr), FP_EINTERRUPTED);
    assert_int_equal(fp_future_get(jobs->future, FP_FOREVER, nullptr), FP_EINTERRUPTED);
    jobs->blocked = false;
    assert_ok(fp_future_wait_stopped(jobs->future, TIMEOUT));
    assert_ok(fp_future_get(jobs->future, 0, nullptr));
    fp_token_free(fp_token_bind(nullptr));
}

static void get_context(struct test_job *test_job, fp_token *)
{
    test_job->observed = fp_future_get(test_job->context, FP_FOREVER, nullptr);
}

TEST(interrupting_one_waiter_leaves_the_others_to_wake_with_the_outcome)
{
    fp_pool *pool = create_pool(fp_preset_fixed(4));
    fp_future *promise = fp_promise_new(nullptr, 0);
    struct test_job *jobs = create_test_jobs(4);
    for (int i = 0; i < 4; i++) {
        jobs[i] = (struct test_job){.action = get_context, .context = promise};
        submit_job(pool, &jobs[i]);
    }
    fp_token_sleep(nullptr, SHORT_DELAY);
    fp_future_interrupt(jobs[0].future, FP_REASON_REQUESTED);
    finish_job(&jobs[0]);
    assert_int_equal(jobs[0].observed, FP_EINTERRUPTED);
    fp_promise_fail(promise, FP_EUNAVAILABLE, nullptr);
    for (int i = 1; i < 4; i++) {
        finish_job(&jobs[i]);
        assert_int_equal(jobs[i].observed, FP_EUNAVAILABLE);
    }
    fp_future_release(promise);
}

TEST(cancelling_a_queued_job_releases_it_and_frees_its_slot_at_once)
{
    fp_pool *pool = create_single_thread_pool();
    struct test_job *jobs = create_test_jobs(3);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_true(fp_future_cancel(jobs[1].future, false));
    assert_false(fp_future_cancel(jobs[1].future, true));
    assert_dropped(&jobs[1], FP_REASON_REQUESTED);
    submit_job(pool, &jobs[2]);
    jobs[0].blocked = false;
    assert_ok(finish_job(&jobs[2]));
    assert_int_equal(jobs[1].runs, 0);
}

TEST(a_cancelled_body_keeps_its_argument_until_it_returns_and_loses_its_value)
{
    fp_pool *pool = create_single_thread_pool();
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(pool, jobs);
    assert_true(fp_future_cancel(jobs->future, false));
    assert_int_equal(fp_future_get(jobs->future, 0, nullptr), FP_ECANCELLED);
    assert_int_equal(fp_future_wait_stopped(jobs->future, SHORT_DELAY), FP_ETIMEDOUT);
    assert_true(jobs->releases == 0 && get_stats(pool).active == 1);
    jobs->blocked = false;
    assert_ok(fp_future_wait_stopped(jobs->future, TIMEOUT));
    assert_true(jobs->releases == 1 && jobs->values_destroyed == 1 && jobs->outcome.ran);
    assert_true(jobs->outcome.status == FP_ECANCELLED && !jobs->outcome.value);
}

TEST(interrupt_only_fires_the_token_and_the_body_decides)
{
    fp_pool *pool = create_single_thread_pool();
    struct test_job *jobs = create_test_jobs(2);
    submit_blocking_job(pool, &jobs[0]);
    submit_job(pool, &jobs[1]);
    assert_true(fp_future_interrupt(jobs[1].future, FP_REASON_DEPENDENCY));
    assert_true(fp_future_interrupt(jobs[1].future, FP_REASON_REQUESTED));
    assert_false(fp_future_done(jobs[1].future));
    assert_true(fp_future_interrupt(jobs[0].future, FP_REASON_TIMEOUT));
    assert_int_equal(fp_future_get(jobs[0].future, TIMEOUT, nullptr), FP_ECANCELLED);
    assert_string_equal(fp_reason_text(fp_future_cancel_reason(jobs[0].future)), "timeout");
    assert_ok(finish_job(&jobs[1]));
    assert_int_equal(jobs[1].token_at_start, FP_REASON_DEPENDENCY);
}

TEST(a_body_cancelled_without_interrupt_can_still_be_interrupted)
{
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(create_single_thread_pool(), jobs);
    fp_future_cancel(jobs->future, false);
    assert_true(fp_future_interrupt(jobs->future, FP_REASON_TIMEOUT));
    assert_ok(fp_future_wait_stopped(jobs->future, TIMEOUT));
    assert_int_equal(jobs->outcome.reason, FP_REASON_REQUESTED);
}

static char calls[8];

static void record_call(fp_future *future, void *letter)
{
    calls[strlen(calls)] = *(fp_future_done(future) ? (const char *)letter : "?");
}

TEST(done_callbacks_run_once_in_order_on_the_settling_thread)
{
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(create_single_thread_pool(), jobs);
    assert_ok(fp_future_on_done(jobs->future, record_call, "a"));
    assert_ok(fp_future_on_done(jobs->future, record_call, "b"));
    fp_future_cancel(jobs->future, false);
    assert_string_equal(calls, "ab");
    assert_ok(fp_future_on_done(jobs->future, record_call, "c"));
    finish_job(jobs);
    assert_string_equal(calls, "abc");
}

TEST(the_first_to_settle_a_promise_wins_and_stopping_is_separate)
{
    fp_future *promise = fp_promise_new(nullptr, 0);
    void *value;
    assert_true(fp_promise_cancelled(promise, FP_REASON_EVICTED, &value));
    assert_false(fp_promise_succeed(promise, nullptr));
    assert_false(fp_promise_fail(promise, FP_EIO, nullptr));
    assert_int_equal(fp_future_get(promise, 0, &value), FP_ECANCELLED);
    assert_ptr_equal(value, &value);
    assert_int_equal(fp_future_cancel_reason(promise), FP_REASON_EVICTED);
    assert_int_equal(fp_future_wait_stopped(promise, 0), FP_ETIMEDOUT);
    fp_promise_mark_stopped(promise);
    assert_ok(fp_future_wait_stopped(promise, 0));
    fp_future_release(promise);
}

TEST(a_failed_promise_is_distinct_from_a_timeout)
{
    fp_future *promise = fp_promise_new(nullptr, 0);
    fp_promise_fail(promise, FP_ETIMEDOUT, nullptr);
    assert_int_equal(fp_future_get(promise, 0, nullptr), FP_EFAILED);
    assert_int_equal(fp_future_failure(promise), FP_ETIMEDOUT);
    fp_future_release(promise);
}

static const fp_promise_ops counting_ops;
static int promises_destroyed;

static bool count_cancel(fp_future *promise, bool interrupt)
{
    *(int *)fp_promise_storage(promise, &counting_ops) += interrupt;
    return true;
}

static void count_destroy(fp_future *promise)
{
    promises_destroyed += *(int *)fp_promise_storage(promise, &counting_ops);
}

static const fp_promise_ops counting_ops = {count_cancel, count_destroy};

TEST(a_promises_owner_handles_cancellation_and_destruction)
{
    fp_future *promise = fp_promise_new(&counting_ops, sizeof(int));
    assert_null(fp_promise_storage(promise, nullptr));
    assert_int_equal((uintptr_t)fp_promise_storage(promise, &counting_ops) % 16, 0);
    assert_true(fp_future_cancel(promise, true));
    assert_false(fp_future_done(promise));
    assert_ok(fp_future_on_done(promise, record_call, "never called, and not leaked"));
    fp_future_release(fp_future_retain(promise));
    assert_int_equal(promises_destroyed, 0);
    fp_future_release(promise);
    assert_int_equal(promises_destroyed, 1);
    assert_null(fp_promise_new(nullptr, SIZE_MAX));
}

TEST(a_jobs_future_is_not_a_promise)
{
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(create_single_thread_pool(), jobs);
    assert_null(fp_promise_storage(jobs->future, nullptr));
    assert_false(fp_promise_succeed(jobs->future, nullptr));
    assert_false(fp_future_done(jobs->future));
}

static void write_event(void *descriptor)
{
    eventfd_write(*(int *)descriptor, 1);
}

static void read_until_cancelled(struct test_job *test_job, fp_token *token)
{
    int descriptor = eventfd(0, EFD_CLOEXEC);
    fp_cancel_hook hook;
    eventfd_t count = 0;
    fp_token_on_cancel(token, &hook, write_event, &descriptor);
    eventfd_read(descriptor, &count);
    fp_token_remove_hook(token, &hook);
    close(descriptor);
    test_job->observed = count == 1 ? fp_token_sleep(token, FP_FOREVER) : FP_EIO;
}

TEST(a_cancel_hook_wakes_a_blocking_call)
{
    struct test_job *jobs = create_test_jobs(1);
    jobs->action = read_until_cancelled;
    submit_blocking_job(create_single_thread_pool(), jobs);
    fp_future_cancel(jobs->future, true);
    finish_job(jobs);
    assert_int_equal(jobs->observed, FP_EINTERRUPTED);
}

static void increment_count(void *count)
{
    ++*(int *)count;
}

TEST(a_token_fires_once_and_runs_the_registered_hooks)
{
    fp_token *token = fp_token_new();
    fp_cancel_hook hooks[4];
    int counts[4] = {0};
    for (int i = 0; i < 3; i++)
        fp_token_on_cancel(token, &hooks[i], increment_count, &counts[i]);
    fp_token_remove_hook(token, &hooks[1]);
    assert_ok(fp_token_sleep(token, FP_MICROSECOND));
    assert_true(fp_token_fire(token, FP_REASON_TIMEOUT));
    assert_false(fp_token_fire(token, FP_REASON_SHUTDOWN));
    fp_token_on_cancel(token, &hooks[3], increment_count, &counts[3]);
    assert_memory_equal(counts, ((int[]){1, 0, 1, 1}), sizeof counts);
    assert_int_equal(fp_token_reason(token), FP_REASON_TIMEOUT);
    assert_false(fp_token_cancelled(nullptr));
    fp_token_free(token);
}

static void run_slow_hook(void *stage)
{
    *(atomic_int *)stage = 1;
    fp_token_sleep(nullptr, SHORT_DELAY);
    *(atomic_int *)stage = 2;
}

static void fire_context(struct test_job *test_job, fp_token *)
{
    fp_token_fire(test_job->context, FP_REASON_REQUESTED);
}

TEST(removing_a_hook_waits_for_a_firing_in_progress)
{
    fp_token *token = fp_token_new();
    struct test_job *jobs = create_test_jobs(1);
    *jobs = (struct test_job){.action = fire_context, .context = token};
    atomic_int stage = 0;
    fp_cancel_hook hook;
    fp_token_on_cancel(token, &hook, run_slow_hook, &stage);
    submit_job(create_single_thread_pool(), jobs);
    wait_until(atomic_load(&stage) > 0);
    fp_token_remove_hook(token, &hook);
    assert_int_equal(stage, 2);
    fp_token_free(token);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_future_goes_from_pending_through_running_to_its_value),
        CASE(a_bodys_failure_is_distinct_from_a_timeout_or_a_cancellation),
        CASE(a_timeout_is_never_early_and_does_not_affect_the_job),
        CASE(a_fired_token_overrides_the_timeout_but_not_the_outcome),
        CASE(interrupting_one_waiter_leaves_the_others_to_wake_with_the_outcome),
        CASE(cancelling_a_queued_job_releases_it_and_frees_its_slot_at_once),
        CASE(a_cancelled_body_keeps_its_argument_until_it_returns_and_loses_its_value),
        CASE(interrupt_only_fires_the_token_and_the_body_decides),
        CASE(a_body_cancelled_without_interrupt_can_still_be_interrupted),
        CASE(done_callbacks_run_once_in_order_on_the_settling_thread),
        CASE(the_first_to_settle_a_promise_wins_and_stopping_is_separate),
        CASE(a_failed_promise_is_distinct_from_a_timeout),
        CASE(a_promises_owner_handles_cancellation_and_destruction),
        CASE(a_jobs_future_is_not_a_promise),
        CASE(a_cancel_hook_wakes_a_blocking_call),
        CASE(a_token_fires_once_and_runs_the_registered_hooks),
        CASE(removing_a_hook_waits_for_a_firing_in_progress),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
