/* The send window, against a real server. */
#include "remote_assertions.h"

static struct daemon server;
static fp_client *client;

static int start_server(void **)
{
    daemon_start(&server, LIST("--threads", "4"));
    return fp_client_open(&(fp_client_options){.servers = server.url}, &client, nullptr);
}

static int stop_server(void **)
{
    fp_client_free(client);
    daemon_remove(&server);
    return 0;
}

static fp_window *open_window(fp_window_options options)
{
    fp_window *window;
    assert_int_equal(fp_window_open(client, &options, &window, nullptr), FP_OK);
    return window;
}

static size_t get_initial_size(fp_window_options options)
{
    fp_window *window = open_window(options);
    size_t size = fp_window_update(window, 0, 0);
    fp_window_free(window);
    return size;
}

static void test_initial_size_follows_the_options(void **)
{
    assert_int_equal(get_initial_size((fp_window_options){}), 8);
    assert_int_equal(get_initial_size((fp_window_options){.minimal_prefetch = true}), 5);
    assert_int_equal(get_initial_size((fp_window_options){.max_concurrency = 3}), 3);
}

static void test_unknown_or_empty_pool_is_an_error(void **)
{
    fp_window *window;
    assert_int_equal(fp_window_open(client, &(fp_window_options){.pool = "x"}, &window, nullptr),
                     FP_ENOTFOUND);
    assert_int_equal(fp_window_open(client, &(fp_window_options){.pool = ""}, &window, nullptr),
                     FP_EINVAL);
}

static void record_thread_count(const fp_pool_report *report, void *thread_count)
{
    *(uint32_t *)thread_count = report->threads;
}

static void test_full_window_grows_a_pool_with_a_queue_to_max(void **)
{
    assert_int_equal(
        fp_client_create_pool(client, "io", LIST("core", "1", "max", "8", "queue", "20"), nullptr),
        FP_OK);
    fp_task task = {
        .function = "sleep", .input = TEXT("600000"), .pool = "io", .wait_for_room = true};
    for (size_t i = get_initial_size((fp_window_options){.pool = "io"}); i > 0; i--)
        fp_future_release(invoke_task(client, task));
    fp_nanos deadline = fp_deadline(TEST_TIMEOUT);
    for (uint32_t thread_count = 0; thread_count != 8;) {
        assert_true(fp_now() < deadline);
        assert_int_equal(fp_client_stats(client, "io", record_thread_count, &thread_count, nullptr),
                         FP_OK);
    }
}

static void test_size_grows_with_the_rate_and_shrinks_with_large_results(void **)
{
    fp_window *window = open_window((fp_window_options){});
    size_t size = 0;
    for (int i = 0; i < 10; i++)
        size = fp_window_update(window, 1'000'000'000, 0);
    assert_int_equal(size, 8192);
    assert_int_equal(fp_window_update(window, 8192, (size_t)8192 << 24), 8);
    fp_window_free(window);
}

static void test_size_follows_a_resized_pool(void **)
{
    assert_int_equal(fp_client_create_pool(client, "cpu", LIST("threads", "1"), nullptr), FP_OK);
    fp_window *window = open_window((fp_window_options){.pool = "cpu"});
    assert_int_equal(fp_client_update_pool(client, "cpu", LIST("threads", "5"), nullptr), FP_OK);
    for (fp_nanos deadline = fp_deadline(TEST_TIMEOUT); fp_window_update(window, 0, 0) != 10;) {
        assert_true(fp_now() < deadline);
        fp_token_sleep(nullptr, 10 * FP_MILLISECOND);
    }
    assert_int_equal(fp_window_get_thread_count(window), 5);
    fp_window_free(window);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_initial_size_follows_the_options),
        cmocka_unit_test(test_unknown_or_empty_pool_is_an_error),
        cmocka_unit_test(test_full_window_grows_a_pool_with_a_queue_to_max),
        cmocka_unit_test(test_size_grows_with_the_rate_and_shrinks_with_large_results),
        cmocka_unit_test(test_size_follows_a_resized_pool),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
