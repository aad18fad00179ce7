/* The dispatcher and the handlers, through a reply sink with no transport. */
#include "service_calls.h"

static struct test_client *admin, *caller;

static int start_service(void **state)
{
    int result = temp_directory_create(state);
    service_fixture_start(temp_directory, "--threads", "2", "--max-queued-bytes", "1MiB", nullptr);
    admin = test_client_open("operator", PB_ROLE(ADMIN));
    caller = test_client_open("team", PB_ROLE(CALLER));
    return result;
}

static int stop_service(void **state)
{
    test_client_close(admin);
    test_client_close(caller);
    service_fixture_stop();
    return temp_directory_remove(state);
}

#define service_test(test) cmocka_unit_test_setup_teardown(test, start_service, stop_service)

static char *submit_delayed_task(struct test_client *client)
{
    return submit_task(client, (struct test_task){.options = OPTIONS(.delay_ms = ONE_HOUR_MS)});
}

static char *run_task(struct test_client *client, const char *input)
{
    return await_task(client, submit_task(client, (struct test_task){.input = input}))->handle;
}

static void test_blocked_store_read_delays_no_other_call(void **)
{
    char *finished = run_task(caller, "x"), *delayed = submit_delayed_task(caller);
    service_fixture_close_gate(STORE_GATE_READS);
    uint64_t poll_id = send_poll(caller, finished);
    service_fixture_wait_until_blocked(STORE_GATE_READS);
    wait_for_success(admin, SEND(admin, PING, ping, MESSAGE(pb_empty, empty, )));
    wait_for_success(caller, send_poll(caller, delayed));
    submit_task(admin, (struct test_task){});
    assert_null(test_client_find_reply(caller, poll_id));
    service_fixture_open_gate(STORE_GATE_READS);
    assert_int_equal(wait_for_success(caller, poll_id)->task->state, PB_STATE(SUCCEEDED));
}

static void test_call_can_end_while_its_store_read_is_blocked(void **)
{
    char *handles[] = {run_task(admin, "x"), run_task(admin, "y")};
    struct test_client *leaving = test_client_open("leaving", PB_ROLE(ADMIN));
    service_fixture_close_gate(STORE_GATE_READS);
    send_await(leaving, handles, 2, false);
    service_fixture_wait_until_blocked(STORE_GATE_READS);
    test_client_close(leaving);
    uint64_t call_id = test_client_send(
        admin, MESSAGE(pb_call, call, .deadline_ms = 1, .method_case = PB(CALL__METHOD_POLL),
                       .poll = MESSAGE(pb_poll_request, poll_request, .handle = handles[0])));
    assert_error(test_client_wait(admin, call_id), DEADLINE_EXCEEDED, "1 ms");
    service_fixture_open_gate(STORE_GATE_READS);
}

static void test_await_all_keeps_a_result_that_is_forgotten_meanwhile(void **)
{
    char *handles[] = {submit_delayed_task(caller), run_task(caller, "early")};
    uint64_t await_id = send_await(caller, handles, 2, false);
    forget_task(caller, handles[1]);
    send_cancel(caller, handles[0]);
    const pb_task_list *list = wait_for_success(caller, await_id)->tasks;
    assert_int_equal(list->n_tasks, 2);
    assert_int_equal(list->tasks[0]->state, PB_STATE(CANCELLED));
    assert_memory_equal(list->tasks[1]->result->output.data, "early", 5);
}

static void test_await_any_returns_the_first_task_to_finish(void **)
{
    char *earlier = run_task(caller, "x"), *later = run_task(caller, "y");
    char *handles[] = {submit_delayed_task(caller), later, earlier};
    const pb_task_list *list =
        wait_for_success(caller, send_await(caller, handles, 3, true))->tasks;
    assert_int_equal(list->n_tasks, 1);
    assert_string_equal(list->tasks[0]->handle, earlier);
}

static void test_pending_awaits_have_a_memory_limit(void **)
{
    constexpr size_t HANDLE_COUNT = 100'000;
    static char *handles[HANDLE_COUNT];
    char *delayed = submit_delayed_task(caller);
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        handles[i] = delayed;
    const pb_reply *refusal = nullptr;
    for (int i = 0; i < 8 && !refusal; i++)
        refusal = test_client_find_reply(caller, send_await(caller, handles, HANDLE_COUNT, true));
    assert_non_null(refusal);
    assert_error(refusal, RESOURCE_EXHAUSTED, "--max-queued-bytes");
    assert_true(refusal->retry_after_ms > 0);
}

static void test_caller_cannot_reach_another_owners_task(void **)
{
    char *handles[] = {submit_delayed_task(admin), run_task(admin, "x")};
    for (size_t i = 0; i < 2; i++) {
        struct test_task dependent = {.options = OPTIONS(.after = &handles[i], .n_after = 1)};
        uint64_t call_ids[] = {send_poll(caller, handles[i]), send_cancel(caller, handles[i]),
                               send_await(caller, handles, 2, true),
                               send_submit(caller, dependent)};
        for (size_t j = 0; j < sizeof call_ids / sizeof *call_ids; j++)
            assert_error(test_client_wait(caller, call_ids[j]), NOT_FOUND, "unknown handle");
    }
}

static void test_denial_names_the_command_and_the_roles(void **)
{
    uint64_t call_id = SEND(caller, SHUTDOWN_NOW, shutdown_now,
                            MESSAGE(pb_pool_selector, pool_selector, .pool = ""));
    assert_error(test_client_wait(caller, call_id), PERMISSION_DENIED,
                 "`farpool shutdown --now` needs the role admin, and token 'team' has the role "
                 "caller");
}

static void test_cancel_is_acknowledged_only_after_its_commit(void **)
{
    char *handle = submit_delayed_task(caller);
    service_fixture_close_gate(STORE_GATE_COMMITS);
    uint64_t cancel_id = send_cancel(caller, handle);
    service_fixture_wait_until_blocked(STORE_GATE_COMMITS);
    assert_int_equal(wait_for_success(caller, send_poll(caller, handle))->task->state,
                     PB_STATE(SCHEDULED));
    assert_null(test_client_find_reply(caller, cancel_id));
    service_fixture_open_gate(STORE_GATE_COMMITS);
    assert_int_equal(wait_for_success(caller, cancel_id)->task->state, PB_STATE(CANCELLED));
}

static bool has_unfetched_results(void)
{
    struct event_lock *lock = &service_fixture_get_runtime()->lock;
    event_lock_acquire(lock);
    bool result = scheduler_get_status(service_fixture_get_scheduler()).has_unfetched_results;
    event_lock_release(lock);
    return result;
}

static void acknowledge_replies(struct test_client *client, uint64_t count)
{
    wait_for_success(
        client, SEND(client, ACKNOWLEDGE, acknowledge,
                     MESSAGE(pb_acknowledge_request, acknowledge_request, .reply_count = count)));
}

static void test_result_counts_as_fetched_only_once_it_is_acknowledged(void **)
{
    wait_for_success(caller,
                     SEND(caller, HELLO, hello,
                          MESSAGE(pb_hello_request, hello_request, .acknowledge_results = true)));
    char *handle = submit_blocking_task(caller);
    wait_for_success(admin, SEND(admin, SHUTDOWN_NOW, shutdown_now,
                                 MESSAGE(pb_pool_selector, pool_selector, .pool = "")));
    await_task(caller, handle);
    uint64_t reply_count = test_client_get_reply_count(caller);
    acknowledge_replies(caller, reply_count - 1);
    assert_true(has_unfetched_results());
    acknowledge_replies(caller, reply_count);
    assert_false(has_unfetched_results());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        service_test(test_blocked_store_read_delays_no_other_call),
        service_test(test_call_can_end_while_its_store_read_is_blocked),
        service_test(test_await_all_keeps_a_result_that_is_forgotten_meanwhile),
        service_test(test_await_any_returns_the_first_task_to_finish),
        service_test(test_pending_awaits_have_a_memory_limit),
        service_test(test_caller_cannot_reach_another_owners_task),
        service_test(test_denial_names_the_command_and_the_roles),
        service_test(test_cancel_is_acknowledged_only_after_its_commit),
        service_test(test_result_counts_as_fetched_only_once_it_is_acknowledged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
