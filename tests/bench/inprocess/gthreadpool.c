#include "system_under_test.h"

#include <glib.h>

static GThreadPool *execute_pool;
static GThreadPool *submit_pool;
static GAsyncQueue *results;

static void run_count_task(gpointer, gpointer)
{
    count_task();
}

static void push_result(gpointer n, gpointer)
{
    g_async_queue_push(results, (gpointer)(*(long *)n + 1));
}

static void start(unsigned threads)
{
    execute_pool = g_thread_pool_new(run_count_task, nullptr, (gint)threads, TRUE, nullptr);
    submit_pool = g_thread_pool_new(push_result, nullptr, (gint)threads, TRUE, nullptr);
    results = g_async_queue_new();
    require(execute_pool && submit_pool, "create a pool");
}

static void execute(void)
{
    require(g_thread_pool_push(execute_pool, &execute_pool, nullptr), "push");
}

static long submit_and_get(long n)
{
    require(g_thread_pool_push(submit_pool, &n, nullptr), "push");
    return (long)g_async_queue_pop(results);
}

const struct system_under_test system_under_test = {500000, start, execute, submit_and_get,
                                                    nullptr};
