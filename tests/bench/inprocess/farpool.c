#include "system_under_test.h"

#include <farpool/executor.h>

static fp_pool *fixed;
static fp_pool *forkjoin;

static void start(unsigned threads)
{
    fp_pool_config config = fp_preset_fixed(threads);
    require(fp_pool_create(&config, &fixed, nullptr) == FP_OK, "create a pool");
    config = fp_preset_forkjoin(threads);
    require(fp_pool_create(&config, &forkjoin, nullptr) == FP_OK, "create a pool");
}

static fp_status run_count_task(void *, fp_token *, void **)
{
    count_task();
    return FP_OK;
}

static void execute(void)
{
    require(fp_pool_execute(fixed, &(fp_job){.run = run_count_task}) == FP_OK, "execute");
}

static long get_result(fp_pool *pool, fp_run_fn *run, long n)
{
    fp_future *future;
    void *value;
    require(fp_pool_submit(pool, &(fp_job){.run = run, .arg = (void *)n}, &future) == FP_OK,
            "submit");
    require(fp_future_get(future, FP_FOREVER, &value) == FP_OK, "get");
    fp_future_release(future);
    return (long)value;
}

static fp_status increment(void *n, fp_token *, void **value)
{
    *value = (void *)((long)n + 1);
    return FP_OK;
}

static long submit_and_get(long n)
{
    return get_result(fixed, increment, n);
}

static fp_status fib_task(void *arg, fp_token *token, void **value)
{
    long n = (long)arg;
    if (n < 2) {
        *value = arg;
        return FP_OK;
    }
    fp_subtask subtask;
    void *first;
    void *second;
    fp_fork(&subtask, fib_task, (void *)(n - 1), token);
    fp_status own = fib_task((void *)(n - 2), token, &second);
    fp_status joined = fp_join(&subtask, &first);
    *value = (void *)((long)first + (long)second);
    return own == FP_OK ? joined : own;
}

static long fib(long n)
{
    return get_result(forkjoin, fib_task, n);
}

const struct system_under_test system_under_test = {500000, start, execute, submit_and_get, fib};
