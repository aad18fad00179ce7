/* farpool's operations on many tasks at once, and a steady background load. */
#include <farpool/client.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

/* A pool with one thread, which `block_pool` occupies so that later tasks stay queued. */
static constexpr char BLOCKED_POOL[] = "blocked";
static constexpr double PACING_INTERVAL_SECONDS = 0.001;

static fp_error error;

static void require_success(fp_status status)
{
    if (status != FP_OK)
        bench_fail("%s", error.message);
}

static fp_client *open_client(void)
{
    fp_client *client;
    require_success(fp_client_open(nullptr, &client, &error));
    return client;
}

static const fp_result *expect_status(fp_future *future, fp_status expected)
{
    if (fp_future_get(future, FP_FOREVER, nullptr) != expected)
        bench_fail("a task has an unexpected status: %s", fp_remote_result(future)->message);
    return fp_remote_result(future);
}

static void check_and_release(fp_future **futures, long count)
{
    for (long i = 0; i < count; i++) {
        const fp_result *result = expect_status(futures[i], FP_OK);
        bench_check_result(result->output.data, result->output.len);
        fp_future_release(futures[i]);
    }
    bench_verify_results();
}

/* Returns once every task is on the server's disk. */
static fp_future **submit_all(fp_client *client, const bench_options *options, const char *pool,
                              fp_want want)
{
    fp_future **futures = bench_allocate((size_t)options->count, sizeof *futures);
    fp_task task = {
        .function = options->function, .pool = pool, .want = want, .wait_for_room = true};
    for (long i = 0; i < options->count + options->window; i++) {
        char handle[FP_HANDLE_SIZE];
        if (i >= options->window)
            require_success(
                fp_remote_handle(futures[i - options->window], FP_FOREVER, handle, &error));
        if (i < options->count) {
            task.input = (fp_bytes){bench_next_input(), options->size};
            require_success(fp_client_submit(client, &task, &futures[i], &error));
        }
    }
    return futures;
}

static void block_pool(fp_client *client)
{
    require_success(fp_client_create_pool(
        client, BLOCKED_POOL, (const char *[]){"threads", "1", "queue", "unbounded", nullptr},
        &error));
    fp_task task = {
        .function = "sleep", .input = {"3600000", 7}, .pool = BLOCKED_POOL, .want = FP_WANT_HANDLE};
    fp_future *future;
    require_success(fp_client_submit(client, &task, &future, &error));
    expect_status(future, FP_OK);
    fp_future_release(future);
}

static void report_time_per_task(const bench_options *options, double start)
{
    printf("{\"each_us\": %.3f}\n", (bench_get_time() - start) * 1e6 / (double)options->count);
}

/* Leaves finished tasks in the store. */
static void run_store(const bench_options *options)
{
    double start = bench_get_time();
    fp_future **futures = submit_all(open_client(), options, nullptr, FP_WANT_RESULT);
    check_and_release(futures, options->count);
    report_time_per_task(options, start);
    free(futures);
}

/* Leaves queued tasks in the store. */
static void run_backlog(const bench_options *options)
{
    fp_client *client = open_client();
    block_pool(client);
    double start = bench_get_time();
    free(submit_all(client, options, BLOCKED_POOL, FP_WANT_HANDLE));
    report_time_per_task(options, start);
}

static void await_handles(const bench_options *options)
{
    fp_future **futures = submit_all(open_client(), options, nullptr, FP_WANT_HANDLE);
    fp_client *other = open_client();
    double start = bench_get_time();
    for (long i = 0; i < options->count; i++) {
        fp_future *accepted = futures[i];
        require_success(fp_client_attach(other, expect_status(accepted, FP_OK)->handle,
                                         FP_WANT_RESULT, &futures[i], &error));
        fp_future_release(accepted);
    }
    check_and_release(futures, options->count);
    report_time_per_task(options, start);
    free(futures);
}

static void cancel_queued_tasks(const bench_options *options, bool individually)
{
    fp_client *client = open_client();
    block_pool(client);
    fp_future **futures = submit_all(client, options, BLOCKED_POOL, FP_WANT_STATE);
    double start = bench_get_time();
    if (individually) {
        for (long i = options->count; i-- > 0;)
            fp_future_cancel(futures[i], true);
    } else {
        require_success(fp_client_shutdown_now(client, BLOCKED_POOL, nullptr, nullptr, &error));
    }
    for (long i = 0; i < options->count; i++)
        expect_status(futures[i], FP_ECANCELLED);
    report_time_per_task(options, start);
    free(futures);
}

static void run_cancel(const bench_options *options)
{
    cancel_queued_tasks(options, true);
}

static void run_drain(const bench_options *options)
{
    cancel_queued_tasks(options, false);
}

/* Invokes `rate` tasks per second until it is killed, without sleeping while it is behind
 * schedule. A rate above the server's capacity saturates it. */
static void run_load(const bench_options *options)
{
    fp_client *client = open_client();
    fp_future **futures = bench_allocate((size_t)options->window, sizeof *futures);
    fp_task task = {.function = options->function, .wait_for_room = true};
    bench_signal_ready();
    double start = bench_get_time();
    for (long sent = 0;; sent++) {
        while ((double)sent > (bench_get_time() - start) * options->rate)
            usleep((useconds_t)(PACING_INTERVAL_SECONDS * 1e6));
        fp_future **slot = &futures[sent % options->window];
        if (*slot != nullptr) {
            expect_status(*slot, FP_OK);
            fp_future_release(*slot);
        }
        task.input = (fp_bytes){bench_next_input(), options->size};
        require_success(fp_client_invoke(client, &task, slot, &error));
    }
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {{"store", run_store},
                                       {"backlog", run_backlog},
                                       {"await", await_handles},
                                       {"cancel", run_cancel},
                                       {"drain", run_drain},
                                       {"load", run_load},
                                       {0}};
    return bench_main(argc, argv, modes);
}
