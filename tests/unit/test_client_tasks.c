/* Remote futures, readers and writers, against one real server that the tests share. */
#include "remote_assertions.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

constexpr size_t MAX_PAYLOAD = 1 << 20;
#define SHELL(script) LIST("sh", "-c", script)

static const fp_task long_sleep = {.function = "sleep", .input = {"600000", 6}};
static const char zeros[MAX_PAYLOAD + 1];

static struct daemon server;
static fp_client *client;

static fp_client *open_client(void)
{
    fp_client *other;
    fp_client_options options = {.servers = server.url, .heartbeat = -1};
    assert_int_equal(fp_client_open(&options, &other, nullptr), FP_OK);
    return other;
}

static int start_server(void **)
{
    daemon_start(&server, LIST("--threads", "2", "--max-payload", "1MiB"));
    client = open_client();
    return 0;
}

static int stop_server(void **)
{
    fp_client_free(client);
    daemon_remove(&server);
    return 0;
}

static void submit_for_handle(fp_task task, char handle[FP_HANDLE_SIZE])
{
    task.want = FP_WANT_HANDLE;
    fp_future *future = submit_task(client, task);
    get_handle(future, handle);
    fp_future_release(future);
}

static void test_command_reports_its_streams_and_exit_code(void **)
{
    fp_future *future = invoke_task(client, (fp_task){.argv = SHELL("cat; echo $WHO >&2; exit 3"),
                                                      .input = {"a\0b", 3},
                                                      .env = LIST("WHO=me")});
    const fp_result *result = wait_for_status(future, FP_EFAILED);
    assert_ptr_equal(result, fp_remote_result(future));
    assert_int_equal(result->state, FP_TASK_FAILED);
    assert_string_equal(fp_task_reason_name(result->reason), "exit_code");
    assert_int_equal(result->exit_code, 3);
    assert_int_equal(result->output.len, 3);
    assert_memory_equal(result->output.data, "a\0b", 3);
    assert_string_equal(result->log.data, "me\n");
    fp_future_release(future);
}

static void test_local_command_starts_in_the_current_directory(void **)
{
    assert_int_equal(chdir("/usr"), 0);
    assert_output(invoke_task(client, (fp_task){.argv = LIST("pwd", "-P")}), "/usr\n");
    assert_output(invoke_task(client, (fp_task){.argv = LIST("pwd", "-P"), .cwd = "share"}),
                  "/usr/share\n");
}

static void test_timeout_under_a_millisecond_is_still_a_timeout(void **)
{
    fp_task task = long_sleep;
    task.timeout = 1;
    fp_future *future = invoke_task(client, task);
    assert_int_equal(wait_for_status(future, FP_EFAILED)->state, FP_TASK_TIMED_OUT);
    fp_future_release(future);
}

static void test_result_can_be_read_by_another_client(void **)
{
    fp_client *other = open_client();
    fp_future *future = submit_task(other, (fp_task){.function = "sum", .input = TEXT("100")});
    const fp_result *result = wait_for_status(future, FP_OK);
    fp_client_free(other);
    assert_int_equal(result->attempts, 1);
    assert_in_range(result->started_us, result->submitted_us, result->finished_us);
    assert_output(attach_task(client, result->handle, FP_WANT_RESULT), "5050");
    assert_output(attach_task(client, result->handle, FP_WANT_RESULT), "5050");
    assert_output(attach_task(client, result->handle, FP_WANT_STATE), "");
    assert_output(future, "5050");
}

static void test_unknown_and_forgotten_handles_are_different_errors(void **)
{
    char handle[FP_HANDLE_SIZE], invented[FP_HANDLE_SIZE + 8];
    submit_for_handle((fp_task){.function = "echo"}, handle);
    assert_output(attach_task(client, handle, FP_WANT_RESULT), "");
    assert_int_equal(fp_client_forget(client, handle, nullptr), FP_OK);
    assert_error(attach_task(client, handle, FP_WANT_RESULT), FP_EEXPIRED, handle);
    snprintf(invented, sizeof invented, "%s99999999", handle);
    assert_error(attach_task(client, invented, FP_WANT_RESULT), FP_ENOTFOUND, invented);
    assert_error(attach_task(client, "nowhere-1", FP_WANT_RESULT), FP_ENOTFOUND, "nowhere");
}

static void test_refused_submit_has_no_handle(void **)
{
    fp_future *future = submit_task(client, (fp_task){.function = "nonesuch"});
    fp_error error;
    assert_int_equal(fp_remote_handle(future, TEST_TIMEOUT, (char[FP_HANDLE_SIZE]){}, &error),
                     FP_ENOTFOUND);
    assert_contains(error.message, "nonesuch");
    assert_error(future, FP_ENOTFOUND, "nonesuch");
}

static void test_malformed_tasks_are_refused_without_a_future(void **)
{
    const fp_task tasks[] = {
        {0},
        {.function = "echo", .argv = LIST("true")},
        {.function = "echo", .timeout = -1},
        {.function = "echo", .input = {nullptr, 1}},
        {.function = "echo", .live_stdin = true},
        {.function = "echo", .after = LIST("not a handle")},
        {.function = "echo", .after = LIST("one-1", "two-1")},
    };
    fp_future *future;
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++) {
        assert_int_equal(fp_client_submit(client, &tasks[i], &future, nullptr), FP_EINVAL);
        assert_null(future);
    }
    fp_task keyed_task = {.function = "echo", .key = TEXT("k")};
    assert_int_equal(fp_client_invoke(client, &keyed_task, &future, nullptr), FP_EINVAL);
}

static void test_one_byte_over_the_payload_limit_is_refused_by_name(void **)
{
    fp_task task = {.function = "echo", .input = {zeros, MAX_PAYLOAD}};
    fp_future *future = invoke_task(client, task);
    assert_int_equal(wait_for_status(future, FP_OK)->output.len, MAX_PAYLOAD);
    fp_future_release(future);
    task.input.len++;
    fp_error error;
    assert_int_equal(fp_client_invoke(client, &task, &future, &error), FP_ELIMIT);
    assert_contains(error.message, "1MiB (farpoold --max-payload)");
}

static void test_cancel_settles_a_future_once_the_server_has_stopped_the_task(void **)
{
    fp_future *futures[] = {invoke_task(client, long_sleep), submit_task(client, long_sleep)};
    for (size_t i = 0; i < 2; i++) {
        assert_true(fp_future_cancel(futures[i], true));
        assert_int_equal(wait_for_status(futures[i], FP_ECANCELLED)->state, FP_TASK_CANCELLED);
        assert_int_equal(fp_future_cancel_reason(futures[i]), FP_REASON_REQUESTED);
        assert_int_equal(fp_future_wait_stopped(futures[i], TEST_TIMEOUT), FP_OK);
        assert_false(fp_future_cancel(futures[i], true));
        fp_future_release(futures[i]);
    }
}

static void test_await_any_returns_the_finished_task(void **)
{
    char slow[FP_HANDLE_SIZE], fast[FP_HANDLE_SIZE];
    submit_for_handle(long_sleep, slow);
    size_t index;
    assert_int_equal(fp_client_await_any(client, LIST(slow), 1, 0, &index, nullptr), FP_ETIMEDOUT);
    submit_for_handle((fp_task){.function = "echo"}, fast);
    assert_int_equal(
        fp_client_await_any(client, LIST(slow, fast), 2, TEST_TIMEOUT, &index, nullptr), FP_OK);
    assert_int_equal(index, 1);
    assert_int_equal(fp_client_cancel(client, slow, true, nullptr, nullptr), FP_OK);
}

static bool count_output(const fp_chunk *chunk, void *total)
{
    *(size_t *)total += chunk->output.len;
    assert_int_equal(chunk->ended != nullptr, chunk->last);
    return true;
}

static void test_large_output_is_fetched_or_left_for_a_reader(void **)
{
    fp_future *future = submit_task(client, (fp_task){.argv = SHELL("seq 1000000; echo done >&2")});
    const fp_result *full_result = wait_for_status(future, FP_OK);
    assert_int_equal(full_result->output.len, 6888896);
    assert_string_equal((const char *)full_result->output.data + 6888896 - 8, "1000000\n");
    assert_string_equal(full_result->log.data, "done\n");
    assert_int_equal(full_result->omitted_bytes, 0);

    fp_future *small = attach_task(client, full_result->handle, FP_WANT_SMALL_RESULT);
    assert_int_equal(wait_for_status(small, FP_OK)->omitted_bytes, 6888896 + 5);
    size_t total = 0;
    assert_int_equal(fp_client_follow(client, full_result->handle, count_output, &total, nullptr),
                     FP_OK);
    assert_int_equal(total, 6888896);
    fp_future_release(small);
    fp_future_release(future);
}

static void test_writer_and_reader_exchange_data_with_a_command(void **)
{
    char handle[FP_HANDLE_SIZE];
    submit_for_handle((fp_task){.argv = LIST("cat"), .live_stdin = true}, handle);
    fp_reader *reader;
    fp_writer *writer;
    fp_chunk chunk;
    assert_int_equal(fp_reader_open(client, handle, true, &reader, nullptr), FP_OK);
    assert_int_equal(fp_writer_open(client, handle, &writer, nullptr), FP_OK);
    assert_int_equal(fp_writer_write(writer, TEXT("x"), TEST_TIMEOUT, nullptr, nullptr), FP_OK);
    do
        assert_int_equal(fp_reader_next(reader, TEST_TIMEOUT, &chunk, nullptr), FP_OK);
    while (chunk.output.len == 0);
    assert_memory_equal(chunk.output.data, "x", chunk.output.len);
    assert_int_equal(fp_reader_next(reader, FP_MILLISECOND, &chunk, nullptr), FP_ETIMEDOUT);

    assert_int_equal(fp_writer_end(writer, TEST_TIMEOUT, nullptr), FP_OK);
    assert_int_equal(fp_reader_next(reader, TEST_TIMEOUT, &chunk, nullptr), FP_OK);
    assert_true(chunk.last);
    assert_int_equal(chunk.ended->state, FP_TASK_SUCCEEDED);
    fp_writer_free(writer);
    fp_reader_free(reader);
}

static void test_writer_waits_for_a_command_that_does_not_read(void **)
{
    char handle[FP_HANDLE_SIZE];
    submit_for_handle((fp_task){.argv = LIST("sleep", "600"), .live_stdin = true}, handle);
    fp_writer *writer;
    assert_int_equal(fp_writer_open(client, handle, &writer, nullptr), FP_OK);
    fp_bytes megabyte = {zeros, MAX_PAYLOAD};
    fp_status status = FP_OK;
    for (int i = 0; i < 16 && status == FP_OK; i++)
        status = fp_writer_write(writer, megabyte, 20 * FP_MILLISECOND, nullptr, nullptr);
    assert_int_equal(status, FP_ETIMEDOUT);
    assert_int_equal(fp_client_cancel(client, handle, true, nullptr, nullptr), FP_OK);
    do
        status = fp_writer_write(writer, megabyte, TEST_TIMEOUT, nullptr, nullptr);
    while (status == FP_OK);
    assert_int_equal(status, FP_ESTATE);
    fp_writer_free(writer);
}

static void invoke_from_callback(fp_future *, void *promise)
{
    fp_future *next;
    fp_task task = {.function = "sum", .input = TEXT("200")};
    if (fp_client_ping(client, nullptr, nullptr, nullptr) == FP_EDEADLOCK &&
        fp_client_invoke(client, &task, &next, nullptr) == FP_OK)
        fp_promise_succeed(promise, next);
    else
        fp_promise_fail(promise, FP_EFAILED, nullptr);
    fp_future_release(promise);
}

static void test_callback_may_start_a_task_but_not_wait(void **)
{
    fp_future *first = invoke_task(client, long_sleep), *promise = fp_promise_new(nullptr, 0);
    assert_int_equal(fp_future_on_done(first, invoke_from_callback, fp_future_retain(promise)),
                     FP_OK);
    fp_future_cancel(first, true);
    void *second;
    assert_int_equal(fp_future_get(promise, TEST_TIMEOUT, &second), FP_OK);
    assert_output(second, "20100");
    fp_future_release(promise);
    fp_future_release(first);
}

/* Keeps a window of echo tasks in flight, cancels some, and fails on a mismatched result. */
static fp_status run_producer(void *arg, fp_token *, void **)
{
    enum {
        WINDOW = 50,
        ROUNDS = 20
    };
    fp_status status = FP_OK;
    for (int round = 0; round < ROUNDS && status == FP_OK; round++) {
        fp_future *futures[WINDOW] = {};
        char inputs[WINDOW][48];
        for (int i = 0; i < WINDOW && status == FP_OK; i++) {
            snprintf(inputs[i], sizeof inputs[i], "%p %d %d", arg, round, i);
            fp_task task = {.function = "echo", .input = TEXT(inputs[i]), .wait_for_room = true};
            status =
                (i % 3 ? fp_client_invoke : fp_client_submit)(client, &task, &futures[i], nullptr);
            if (i % 7 == 6 && status == FP_OK)
                fp_future_cancel(futures[i - round % 7], true);
        }
        for (int i = 0; i < WINDOW && futures[i]; i++) {
            fp_status actual = fp_future_get(futures[i], TEST_TIMEOUT, nullptr);
            if (actual == FP_OK ? strcmp(fp_remote_result(futures[i])->output.data, inputs[i]) != 0
                                : actual != FP_ECANCELLED || i % 7 != 6 - round % 7)
                status = FP_EFAILED;
            fp_future_release(futures[i]);
        }
    }
    return status;
}

static void test_threads_share_a_client(void **)
{
    fp_pool *pool;
    fp_pool_config config = fp_preset_fixed(4);
    assert_int_equal(fp_pool_create(&config, &pool, nullptr), FP_OK);
    fp_future *producers[4];
    for (size_t i = 0; i < 4; i++) {
        fp_job job = {.run = run_producer, .arg = &producers[i]};
        assert_int_equal(fp_pool_submit(pool, &job, &producers[i]), FP_OK);
    }
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(fp_future_get(producers[i], 2 * TEST_TIMEOUT, nullptr), FP_OK);
        fp_future_release(producers[i]);
    }
    fp_pool_destroy(pool);
}

static atomic_int started_count;

static void *run_large_producer(void *other)
{
    fp_task task = {.function = "echo", .input = {zeros, MAX_PAYLOAD}};
    fp_future *future;
    while (started_count < 200 && fp_client_invoke(other, &task, &future, nullptr) == FP_OK) {
        fp_future_release(future);
        started_count++;
    }
    return nullptr;
}

static void test_producer_waits_for_a_server_that_does_not_read(void **)
{
    fp_client *other = open_client();
    daemon_pause(&server);
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, nullptr, run_large_producer, other), 0);
    for (int before = -1; started_count < 2 || started_count != before;) {
        before = started_count;
        fp_token_sleep(nullptr, 100 * FP_MILLISECOND);
    }
    int started = started_count;
    kill(server.pid, SIGCONT);
    fp_client_close(other);
    pthread_join(producer, nullptr);
    fp_client_free(other);
    assert_in_range(started, 2, 16);
}

static void test_closing_fails_futures_and_leaves_submitted_tasks_running(void **)
{
    fp_client *other = open_client();
    fp_future *invoked = invoke_task(other, long_sleep),
              *submitted = submit_task(other, long_sleep), *late;
    char handle[FP_HANDLE_SIZE];
    get_handle(submitted, handle);
    fp_client_close(other);
    assert_int_equal(fp_client_invoke(other, &long_sleep, &late, nullptr), FP_ESHUTDOWN);
    assert_int_equal(fp_client_ping(other, nullptr, nullptr, nullptr), FP_ESHUTDOWN);
    fp_client_free(other);
    assert_error(invoked, FP_ESHUTDOWN, "closed");
    assert_error(submitted, FP_ESHUTDOWN, handle);

    size_t index;
    assert_int_equal(fp_client_await_any(client, LIST(handle), 1, 0, &index, nullptr),
                     FP_ETIMEDOUT);
    assert_int_equal(fp_client_cancel(client, handle, true, nullptr, nullptr), FP_OK);
}

static void test_cancel_just_before_closing_arrives(void **)
{
    for (int round = 0; round < 50; round++) {
        fp_client *other = open_client();
        fp_future *future = submit_task(other, long_sleep);
        char handle[FP_HANDLE_SIZE];
        get_handle(future, handle);
        fp_future_cancel(future, true);
        fp_client_free(other);
        fp_future_release(future);

        future = attach_task(client, handle, FP_WANT_RESULT);
        assert_int_equal(wait_for_status(future, FP_ECANCELLED)->state, FP_TASK_CANCELLED);
        fp_future_release(future);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_command_reports_its_streams_and_exit_code),
        cmocka_unit_test(test_cancel_just_before_closing_arrives),
        cmocka_unit_test(test_local_command_starts_in_the_current_directory),
        cmocka_unit_test(test_timeout_under_a_millisecond_is_still_a_timeout),
        cmocka_unit_test(test_result_can_be_read_by_another_client),
        cmocka_unit_test(test_unknown_and_forgotten_handles_are_different_errors),
        cmocka_unit_test(test_refused_submit_has_no_handle),
        cmocka_unit_test(test_malformed_tasks_are_refused_without_a_future),
        cmocka_unit_test(test_one_byte_over_the_payload_limit_is_refused_by_name),
        cmocka_unit_test(test_cancel_settles_a_future_once_the_server_has_stopped_the_task),
        cmocka_unit_test(test_await_any_returns_the_finished_task),
        cmocka_unit_test(test_large_output_is_fetched_or_left_for_a_reader),
        cmocka_unit_test(test_writer_and_reader_exchange_data_with_a_command),
        cmocka_unit_test(test_writer_waits_for_a_command_that_does_not_read),
        cmocka_unit_test(test_callback_may_start_a_task_but_not_wait),
        cmocka_unit_test(test_threads_share_a_client),
        cmocka_unit_test(test_producer_waits_for_a_server_that_does_not_read),
        cmocka_unit_test(test_closing_fails_futures_and_leaves_submitted_tasks_running),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
