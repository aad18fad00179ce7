/* Opening a client, and reports, pools, tokens and shutdown through it, against a real server. */
#include "remote_assertions.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const fp_task long_sleep = {.function = "sleep", .input = {"600000", 6}};

static struct daemon server;
static fp_client *client;
static char recorded_text[512];

[[gnu::format(printf, 1, 2)]] static void record_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t len = strlen(recorded_text);
    vsnprintf(recorded_text + len, sizeof recorded_text - len, format, arguments);
    va_end(arguments);
}

static void assert_recorded(fp_status status, const char *expected)
{
    assert_int_equal(status, FP_OK);
    assert_string_equal(recorded_text, expected);
    recorded_text[0] = '\0';
}

static int start_server(void **)
{
    server = (struct daemon){};
    recorded_text[0] = '\0';
    daemon_start(&server, LIST("--threads", "1"));
    assert_int_equal(fp_client_open(&(fp_client_options){.servers = server.url}, &client, nullptr),
                     FP_OK);
    return 0;
}

static int stop_server(void **)
{
    fp_client_free(client);
    daemon_remove(&server);
    return 0;
}

static void assert_open_fails(fp_client_options options, fp_status status, const char *substring)
{
    fp_client *null_client;
    fp_error error;
    assert_int_equal(fp_client_open(&options, &null_client, &error), status);
    assert_null(null_client);
    assert_contains(error.message, substring);
}

static void test_bad_settings_are_named(void **)
{
    assert_open_fails((fp_client_options){.servers = " , "}, FP_EINVAL, "no address");
    assert_open_fails((fp_client_options){.servers = "127.0.0.1:0"}, FP_EINVAL, "port");
    assert_open_fails((fp_client_options){.servers = server.url, .heartbeat = 1}, FP_EINVAL,
                      "FARPOOL_HEARTBEAT");
    setenv("FARPOOL_RECONNECT", "soon", 1);
    assert_open_fails((fp_client_options){.servers = server.url}, FP_EINVAL, "FARPOOL_RECONNECT");
    unsetenv("FARPOOL_RECONNECT");
}

static void test_open_without_a_server_names_farpoold(void **)
{
    daemon_wait(&server, SIGKILL);
    assert_open_fails((fp_client_options){.servers = server.url}, FP_EUNAVAILABLE, "farpoold");
}

static void test_unresponsive_server_times_out(void **)
{
    daemon_pause(&server);
    fp_client_options options = {.servers = server.url, .connect_timeout = 50 * FP_MILLISECOND};
    assert_open_fails(options, FP_EUNAVAILABLE, "timed out");
}

static void record_server(const fp_server_info *info, void *)
{
    record_text("threads=%u role=%d accepting=%d", info->threads, info->role, info->accepting);
}

static void record_function(const fp_function_info *info, void *)
{
    if (strcmp(info->kind, "builtin") == 0)
        record_text("%s ", info->name);
}

static void record_task(const fp_task_info *info, void *)
{
    record_text("%s %s %s %s;", fp_task_state_name(info->result.state), info->pool, info->label,
                info->argv[0] ? info->argv[1] : info->function);
}

static void test_reports_describe_the_server_and_its_tasks(void **)
{
    assert_recorded(fp_client_ping(client, record_server, nullptr, nullptr),
                    "threads=1 role=3 accepting=1");
    assert_recorded(fp_client_functions(client, record_function, nullptr, nullptr),
                    "echo sleep sum ");
    assert_output(submit_task(client, (fp_task){.function = "echo", .label = "one"}), "");
    fp_future *future = submit_task(client, (fp_task){.argv = LIST("false", "x"), .label = "two"});
    const char *handle = wait_for_status(future, FP_EFAILED)->handle;
    assert_recorded(fp_client_poll(client, handle, record_task, nullptr, nullptr),
                    "failed default two x;");
    assert_recorded(fp_client_list(client, FP_TASK_UNKNOWN, nullptr, record_task, nullptr, nullptr),
                    "succeeded default one echo;failed default two x;");
    assert_recorded(fp_client_list(client, FP_TASK_FAILED, nullptr, record_task, nullptr, nullptr),
                    "failed default two x;");
    fp_future_release(future);
}

static void count_task(const fp_task_info *, void *count)
{
    ++*(size_t *)count;
}

static void test_list_visits_every_page(void **)
{
    fp_task task = {.function = "echo", .wait_for_room = true};
    for (size_t i = 1; i < 2500; i++)
        fp_future_release(submit_task(client, task));
    assert_output(submit_task(client, task), "");
    size_t count = 0;
    assert_int_equal(fp_client_list(client, FP_TASK_UNKNOWN, nullptr, count_task, &count, nullptr),
                     FP_OK);
    assert_int_equal(count, 2500);
}

static void record_pool(const fp_pool_report *pool, void *)
{
    record_text("%s %s max=%u queue=%d rejected=%d", pool->name, pool->state, pool->max,
                (int)pool->queue, (int)pool->rejected);
}

static void test_pool_is_created_filled_and_resized(void **)
{
    assert_int_equal(
        fp_client_create_pool(client, "io", LIST("threads", "1", "queue", "handoff"), nullptr),
        FP_OK);
    assert_int_equal(fp_client_create_pool(client, "io", nullptr, nullptr), FP_EEXISTS);
    fp_task task = long_sleep;
    task.pool = "io";
    fp_future_release(invoke_task(client, task));
    assert_error(invoke_task(client, task), FP_EFULL, "io");
    assert_int_equal(fp_client_update_pool(client, "io", LIST("threads"), nullptr), FP_EINVAL);
    assert_int_equal(fp_client_update_pool(client, "io", LIST("threads", "3"), nullptr), FP_OK);
    assert_recorded(fp_client_stats(client, "io", record_pool, nullptr, nullptr),
                    "io running max=3 queue=0 rejected=1");
}

static void record_token(const fp_token_info *info, void *)
{
    if (info->role != FP_ROLE_ADMIN)
        record_text("%s=%d", info->name, info->role);
}

static void test_token_is_created_listed_and_revoked(void **)
{
    char token[FP_TOKEN_SIZE];
    assert_int_equal(fp_client_create_token(client, "ci", FP_ROLE_CALLER, token, nullptr), FP_OK);
    assert_true(strlen(token) > 64);
    assert_int_equal(fp_client_create_token(client, "ci", FP_ROLE_CALLER, token, nullptr),
                     FP_EEXISTS);
    assert_string_equal(token, "");
    assert_recorded(fp_client_tokens(client, record_token, nullptr, nullptr), "ci=2");
    assert_int_equal(fp_client_revoke_token(client, "ci", nullptr), FP_OK);
    assert_recorded(fp_client_tokens(client, record_token, nullptr, nullptr), "");
}

static void test_server_that_exited_after_its_shutdown_has_terminated(void **)
{
    assert_int_equal(fp_client_await_termination(client, nullptr, 0, nullptr), FP_ETIMEDOUT);
    assert_int_equal(fp_client_shutdown(client, nullptr, nullptr), FP_OK);
    assert_int_equal(daemon_wait(&server, 0), 0);
    assert_int_equal(fp_client_await_termination(client, nullptr, TEST_TIMEOUT, nullptr), FP_OK);
    assert_error(invoke_task(client, long_sleep), FP_ESHUTDOWN, "shut down");
}

static void record_handle(const char *handle, void *)
{
    record_text("%s", handle);
}

static void test_shutdown_now_returns_the_queue_and_resolves_every_future(void **)
{
    fp_future *running = invoke_task(client, long_sleep), *queued = submit_task(client, long_sleep);
    char handle[FP_HANDLE_SIZE];
    get_handle(queued, handle);
    assert_recorded(fp_client_shutdown_now(client, nullptr, record_handle, nullptr, nullptr),
                    handle);
    assert_int_equal(wait_for_status(queued, FP_ECANCELLED)->reason, FP_TASK_REASON_DRAINED);
    assert_int_equal(fp_future_cancel_reason(queued), FP_REASON_DRAINED);
    assert_int_equal(wait_for_status(running, FP_ECANCELLED)->state, FP_TASK_CANCELLED);
    fp_future_release(running);
    fp_future_release(queued);
    assert_int_equal(daemon_wait(&server, 0), 0);
}

static void test_future_outlives_a_killed_server(void **)
{
    fp_task task = {.function = "sum", .input = TEXT("100"), .delay = 200 * FP_MILLISECOND};
    fp_future *future = submit_task(client, task);
    get_handle(future, (char[FP_HANDLE_SIZE]){});
    daemon_wait(&server, SIGKILL);
    daemon_start(&server, LIST("--threads", "1"));
    assert_output(future, "5050");
}

static void test_empty_strings_are_errors_not_defaults(void **)
{
    assert_int_equal(fp_client_shutdown(client, "", nullptr), FP_EINVAL);
    assert_int_equal(fp_client_shutdown_now(client, "", nullptr, nullptr, nullptr), FP_EINVAL);
    assert_int_equal(fp_client_await_termination(client, "", 0, nullptr), FP_EINVAL);
    assert_int_equal(fp_client_stats(client, "", record_pool, nullptr, nullptr), FP_EINVAL);
    assert_int_equal(fp_client_update_pool(client, "", nullptr, nullptr), FP_EINVAL);
    assert_int_equal(fp_client_list(client, FP_TASK_UNKNOWN, "", record_task, nullptr, nullptr),
                     FP_EINVAL);
    const fp_task tasks[] = {
        {.function = "echo", .key = TEXT("")},
        {.function = "echo", .pool = ""},
        {.argv = LIST("true"), .cwd = ""},
    };
    fp_future *future;
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++)
        assert_int_equal(fp_client_submit(client, &tasks[i], &future, nullptr), FP_EINVAL);
    assert_open_fails((fp_client_options){.servers = ""}, FP_EINVAL, "no address");
    assert_open_fails((fp_client_options){.servers = server.url, .token = ""}, FP_EINVAL, "empty");
    assert_open_fails((fp_client_options){.servers = server.url, .token_file = ""}, FP_EINVAL,
                      "empty");
    assert_recorded(fp_client_ping(client, record_server, nullptr, nullptr),
                    "threads=1 role=3 accepting=1");
}

/* Connects until the backlog is full, and returns the number of sockets created. */
static size_t fill_backlog(int *sockets, size_t capacity)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", server.directory);
    for (size_t i = 0; i < capacity; i++) {
        sockets[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        if (sockets[i] < 0 ||
            connect(sockets[i], (struct sockaddr *)&address, sizeof address) != 0) {
            assert_int_equal(errno, EAGAIN);
            return i + 1;
        }
    }
    fail_msg("the backlog holds more than %zu connections", capacity);
    return capacity;
}

static fp_status resume_server(void *, fp_token *, void **)
{
    return kill(server.pid, SIGCONT) == 0 ? FP_OK : FP_EIO;
}

static void test_full_backlog_is_retried_until_the_connect_timeout(void **)
{
    daemon_pause(&server);
    int sockets[512];
    for (size_t count = fill_backlog(sockets, 512); count > 0; count--)
        close(sockets[count - 1]);
    fp_client_options options = {.servers = server.url, .connect_timeout = 50 * FP_MILLISECOND};
    assert_open_fails(options, FP_EUNAVAILABLE, "timed out");

    fp_pool *timers;
    fp_pool_config config = fp_preset_scheduled(1);
    assert_int_equal(fp_pool_create(&config, &timers, nullptr), FP_OK);
    assert_int_equal(
        fp_pool_schedule(timers, &(fp_job){.run = resume_server}, 50 * FP_MILLISECOND, nullptr),
        FP_OK);
    fp_client *other;
    options.connect_timeout = TEST_TIMEOUT;
    assert_int_equal(fp_client_open(&options, &other, nullptr), FP_OK);
    fp_client_free(other);
    fp_pool_destroy(timers);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_server, stop_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_bad_settings_are_named),
        TEST(test_open_without_a_server_names_farpoold),
        TEST(test_unresponsive_server_times_out),
        TEST(test_reports_describe_the_server_and_its_tasks),
        TEST(test_list_visits_every_page),
        TEST(test_pool_is_created_filled_and_resized),
        TEST(test_token_is_created_listed_and_revoked),
        TEST(test_server_that_exited_after_its_shutdown_has_terminated),
        TEST(test_shutdown_now_returns_the_queue_and_resolves_every_future),
        TEST(test_future_outlives_a_killed_server),
        TEST(test_empty_strings_are_errors_not_defaults),
        TEST(test_full_backlog_is_retried_until_the_connect_timeout),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
