#include "job_fixture.h"

constexpr int BATCH_SIZE = 4;

static fp_status invoke_all(fp_pool *pool, struct test_job *jobs, fp_nanos timeout)
{
    fp_job batch[BATCH_SIZE];
    fp_future *futures[BATCH_SIZE];
    for (int i = 0; i < BATCH_SIZE; i++)
        batch[i] = make_job(&jobs[i]);
    fp_status status = fp_pool_invoke_all(pool, batch, BATCH_SIZE, timeout, futures);
    for (int i = 0; i < BATCH_SIZE; i++)
        jobs[i].future = futures[i];
    return status;
}

/* Sets `*chosen` to the value of the returned future, which is its test job. */
static fp_status invoke_any(fp_pool *pool, struct test_job *jobs, fp_nanos timeout, void **chosen)
{
    fp_job batch[BATCH_SIZE];
    for (int i = 0; i < BATCH_SIZE; i++)
        batch[i] = make_job(&jobs[i]);
    fp_future *future;
    fp_status status = fp_pool_invoke_any(pool, batch, BATCH_SIZE, timeout, &future);
    *chosen = nullptr;
    if (future)
        fp_future_get(future, 0, chosen);
    fp_future_release(future);
    return status;
}

static struct test_job *create_blocking_jobs(void)
{
    struct test_job *jobs = create_test_jobs(BATCH_SIZE);
    for (int i = 0; i < BATCH_SIZE; i++)
        jobs[i].blocked = true;
    return jobs;
}

static void assert_cancelled_from(const struct test_job *jobs, int first)
{
    for (int i = first; i < BATCH_SIZE; i++) {
        wait_until(jobs[i].releases == 1);
        assert_int_equal(jobs[i].outcome.status, FP_ECANCELLED);
    }
}

TEST(invoke_all_returns_settled_futures_in_order_despite_a_failure)
{
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    struct test_job *jobs = create_test_jobs(BATCH_SIZE);
    jobs[1].result = FP_EIO;
    assert_ok(invoke_all(pool, jobs, FP_FOREVER));
    for (int i = 0; i < BATCH_SIZE; i++) {
        void *value;
        assert_int_equal(fp_future_get(jobs[i].future, 0, &value), i == 1 ? FP_EFAILED : FP_OK);
        assert_ptr_equal(value, &jobs[i]);
    }
    assert_ok(fp_pool_invoke_all(pool, nullptr, 0, FP_FOREVER, nullptr));
}

TEST(invoke_all_cancels_what_its_timeout_leaves_even_while_blocked)
{
    fp_pool_config config = make_bounded_config(1, 1, 1);
    config.reject = FP_REJECT_BLOCK;
    struct test_job *jobs = create_blocking_jobs();
    assert_ok(invoke_all(create_pool(config), jobs, SHORT_DELAY));
    for (int i = 0; i < BATCH_SIZE; i++)
        assert_int_equal(fp_future_get(jobs[i].future, 0, nullptr), FP_ECANCELLED);
    assert_cancelled_from(jobs, 0);
    assert_dropped(&jobs[3], FP_REASON_DISCARDED);
}

TEST(invoke_all_with_zero_timeout_submits_nothing)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(BATCH_SIZE);
    assert_ok(invoke_all(pool, jobs, 0));
    for (int i = 0; i < BATCH_SIZE; i++)
        assert_dropped(&jobs[i], FP_REASON_DISCARDED);
    assert_int_equal(get_stats(pool).largest, 0);
}

TEST(a_rejection_cancels_all_of_invoke_all)
{
    struct test_job *jobs = create_blocking_jobs();
    assert_int_equal(invoke_all(create_pool(make_bounded_config(1, 1, 1)), jobs, FP_FOREVER),
                     FP_EFULL);
    assert_null(jobs[0].future);
    assert_cancelled_from(jobs, 0);
}

TEST(a_rejection_cancels_all_of_invoke_any)
{
    struct test_job *jobs = create_blocking_jobs();
    void *chosen;
    assert_int_equal(
        invoke_any(create_pool(make_bounded_config(1, 1, 1)), jobs, FP_FOREVER, &chosen), FP_EFULL);
    assert_cancelled_from(jobs, 0);
}

TEST(an_interrupt_cancels_the_batch)
{
    struct test_job *jobs = create_blocking_jobs();
    fp_token *token = fp_token_new();
    fp_token_fire(token, FP_REASON_REQUESTED);
    fp_token_bind(token);
    assert_int_equal(invoke_all(create_pool(fp_preset_fixed(2)), jobs, FP_FOREVER),
                     FP_EINTERRUPTED);
    fp_token_free(fp_token_bind(nullptr));
    assert_cancelled_from(jobs, 0);
}

TEST(an_invalid_batch_stays_with_the_caller)
{
    fp_pool *pool = create_pool(fp_preset_fixed(1));
    struct test_job *jobs = create_test_jobs(1);
    fp_job batch[2] = {make_job(jobs)};
    fp_future *futures[2];
    assert_int_equal(fp_pool_invoke_all(pool, batch, 2, FP_FOREVER, futures), FP_EINVAL);
    assert_int_equal(fp_pool_invoke_any(pool, batch, 2, FP_FOREVER, futures), FP_EINVAL);
    assert_int_equal(fp_pool_invoke_any(pool, batch, 0, FP_FOREVER, futures), FP_EINVAL);
    assert_true(jobs->releases == 0 && get_stats(pool).largest == 0);
}

TEST(invoke_any_returns_the_first_success_and_cancels_the_rest)
{
    struct test_job *jobs = create_blocking_jobs();
    jobs[0].result = FP_EIO;
    jobs[0].blocked = jobs[1].blocked = false;
    void *chosen;
    assert_ok(invoke_any(create_pool(fp_preset_fixed(BATCH_SIZE)), jobs, FP_FOREVER, &chosen));
    assert_ptr_equal(chosen, &jobs[1]);
    assert_cancelled_from(jobs, 2);
}

TEST(invoke_any_stops_submitting_once_it_has_a_result)
{
    fp_pool_config config = make_bounded_config(1, 1, FP_QUEUE_HANDOFF);
    config.reject = FP_REJECT_CALLER_RUNS;
    struct test_job *jobs = create_test_jobs(BATCH_SIZE);
    jobs[0].blocked = true;
    void *chosen;
    assert_ok(invoke_any(create_pool(config), jobs, FP_FOREVER, &chosen));
    assert_ptr_equal(chosen, &jobs[1]);
    assert_dropped(&jobs[2], FP_REASON_DISCARDED);
}

TEST(invoke_any_reports_the_last_failure)
{
    struct test_job *jobs = create_test_jobs(BATCH_SIZE);
    for (int i = 0; i < BATCH_SIZE; i++)
        jobs[i].result = FP_EIO;
    void *chosen;
    assert_int_equal(invoke_any(create_pool(fp_preset_single()), jobs, FP_FOREVER, &chosen),
                     FP_EFAILED);
    assert_ptr_equal(chosen, &jobs[BATCH_SIZE - 1]);
}

TEST(invoke_any_submits_even_with_zero_timeout_and_then_cancels)
{
    fp_pool *pool = create_pool(fp_preset_fixed(BATCH_SIZE));
    struct test_job *jobs = create_blocking_jobs();
    void *chosen;
    assert_int_equal(invoke_any(pool, jobs, 0, &chosen), FP_ETIMEDOUT);
    assert_int_equal(get_stats(pool).largest, BATCH_SIZE);
    assert_cancelled_from(jobs, 0);
}

static void assert_next(fp_completions *completions, fp_nanos timeout,
                        const struct test_job *test_job)
{
    fp_future *future;
    assert_ok(fp_completions_take(completions, timeout, &future));
    assert_ptr_equal(future, test_job->future);
    fp_future_release(future);
}

TEST(a_completion_queue_yields_each_future_once_as_it_settles)
{
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    fp_completions *completions = fp_completions_new();
    struct test_job *jobs = create_blocking_jobs();
    jobs[1].result = FP_EIO;
    for (int i = 0; i < 3; i++) {
        submit_job(pool, &jobs[i]);
        assert_ok(fp_completions_add(completions, jobs[i].future));
    }
    fp_future *none;
    assert_int_equal(fp_completions_take(completions, 0, &none), FP_ETIMEDOUT);
    fp_future_cancel(jobs[2].future, false);
    finish_job(&jobs[1]);
    assert_next(completions, 0, &jobs[2]);
    assert_next(completions, 0, &jobs[1]);
    jobs[0].blocked = false;
    assert_next(completions, TIMEOUT, &jobs[0]);
    assert_int_equal(fp_completions_take(completions, SHORT_DELAY, &none), FP_ETIMEDOUT);
    assert_null(none);
    fp_completions_free(completions);
}

TEST(freeing_a_completion_queue_releases_its_futures_and_cancels_none)
{
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    fp_completions *completions = fp_completions_new();
    struct test_job *jobs = create_test_jobs(2);
    submit_job(pool, &jobs[0]);
    finish_job(&jobs[0]);
    submit_blocking_job(pool, &jobs[1]);
    for (int i = 0; i < 2; i++) {
        assert_ok(fp_completions_add(completions, jobs[i].future));
        fp_future_release(jobs[i].future);
        jobs[i].future = nullptr;
    }
    fp_completions_free(completions);
    assert_ok(finish_job(&jobs[1]));
    wait_until(jobs[0].values_destroyed == 1 && jobs[1].values_destroyed == 1);
}

TEST(all_and_any_wait_across_jobs_and_promises)
{
    struct test_job *jobs = create_test_jobs(1);
    submit_blocking_job(create_pool(fp_preset_fixed(1)), jobs);
    fp_future *futures[] = {fp_promise_new(nullptr, 0), jobs->future, jobs->future};
    size_t index;
    assert_int_equal(fp_future_wait_any(futures, 0, 0, &index), FP_EINVAL);
    assert_int_equal(fp_future_wait_any(futures, 3, SHORT_DELAY, &index), FP_ETIMEDOUT);
    jobs->blocked = false;
    assert_ok(fp_future_wait_any(futures, 3, TIMEOUT, &index));
    assert_int_equal(index, 1);
    assert_int_equal(fp_future_wait_all(futures, 3, SHORT_DELAY), FP_ETIMEDOUT);
    assert_true(fp_future_cancel(futures[0], false));
    assert_ok(fp_future_wait_all(futures, 3, 0));
    fp_future_release(futures[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(invoke_all_returns_settled_futures_in_order_despite_a_failure),
        CASE(invoke_all_cancels_what_its_timeout_leaves_even_while_blocked),
        CASE(invoke_all_with_zero_timeout_submits_nothing),
        CASE(a_rejection_cancels_all_of_invoke_all),
        CASE(a_rejection_cancels_all_of_invoke_any),
        CASE(an_interrupt_cancels_the_batch),
        CASE(an_invalid_batch_stays_with_the_caller),
        CASE(invoke_any_returns_the_first_success_and_cancels_the_rest),
        CASE(invoke_any_stops_submitting_once_it_has_a_result),
        CASE(invoke_any_reports_the_last_failure),
        CASE(invoke_any_submits_even_with_zero_timeout_and_then_cancels),
        CASE(a_completion_queue_yields_each_future_once_as_it_settles),
        CASE(freeing_a_completion_queue_releases_its_futures_and_cancels_none),
        CASE(all_and_any_wait_across_jobs_and_promises),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
