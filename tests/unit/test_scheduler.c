/* Admission, deduplication and recovery, with the store's reads and commits under the test's
 * control. */
#include "service_calls.h"

#include "scheduler/live_stdin.h"
#include "scheduler/triggers.h"

static struct test_client *first, *second;

static void open_clients(void)
{
    first = test_client_open("first", PB_ROLE(ADMIN));
    second = test_client_open("second", PB_ROLE(ADMIN));
}

static void close_clients_and_stop(void)
{
    test_client_close(first);
    test_client_close(second);
    service_fixture_stop();
}

#define START(...) (service_fixture_start(temp_directory, __VA_ARGS__, nullptr), open_clients())

static void test_handle_is_returned_only_after_the_commit(void **)
{
    START("--threads", "1");
    service_fixture_close_gate(STORE_GATE_COMMITS);
    uint64_t call_id = send_submit(first, (struct test_task){});
    service_fixture_wait_until_blocked(STORE_GATE_COMMITS);
    assert_null(test_client_find_reply(first, call_id));
    service_fixture_open_gate(STORE_GATE_COMMITS);
    wait_for_success(first, call_id);
    close_clients_and_stop();
}

static void test_equal_keys_that_race_with_a_lookup_share_one_task(void **)
{
    START("--threads", "1");
    struct test_task task = {.key = "key"};
    service_fixture_close_gate(STORE_GATE_READS);
    uint64_t first_id = send_submit(first, task), second_id = send_submit(second, task);
    service_fixture_wait_until_blocked(STORE_GATE_READS);
    service_fixture_open_gate(STORE_GATE_READS);
    assert_string_equal(wait_for_success(first, first_id)->task->handle,
                        wait_for_success(second, second_id)->task->handle);
    close_clients_and_stop();
}

static void test_key_passes_to_the_next_submission_when_its_holder_disconnects(void **)
{
    START("--threads", "1");
    struct test_client *holder = test_client_open("holder", PB_ROLE(ADMIN));
    service_fixture_close_gate(STORE_GATE_READS);
    send_submit(holder, (struct test_task){.key = "key", .input = "dropped"});
    uint64_t call_id = send_submit(first, (struct test_task){.key = "key", .input = "kept"});
    service_fixture_wait_until_blocked(STORE_GATE_READS);
    test_client_close(holder);
    service_fixture_open_gate(STORE_GATE_READS);
    const pb_task_info *info = await_task(first, wait_for_success(first, call_id)->task->handle);
    assert_memory_equal(info->result->output.data, "kept", 4);
    close_clients_and_stop();
}

static void test_submission_does_not_overtake_one_that_reads_the_store(void **)
{
    START("--threads", "1");
    service_fixture_close_gate(STORE_GATE_READS);
    uint64_t keyed_id = send_submit(first, (struct test_task){.key = "key"});
    uint64_t plain_id = send_submit(first, (struct test_task){});
    uint64_t shutdown_id =
        SEND(first, SHUTDOWN, shutdown, MESSAGE(pb_pool_selector, pool_selector, .pool = ""));
    service_fixture_open_gate(STORE_GATE_READS);
    assert_contains(wait_for_success(first, keyed_id)->task->handle, "-1");
    assert_contains(wait_for_success(first, plain_id)->task->handle, "-2");
    wait_for_success(first, shutdown_id);
    close_clients_and_stop();
}

static void test_repeat_gets_its_handle_at_every_limit(void **)
{
    START("--max-queued-bytes", "1KiB", "--max-scheduled", "1");
    char input[900] = "";
    memset(input, 'x', sizeof input - 1);
    struct test_task task = {
        .request_id = "a", .input = input, .options = OPTIONS(.delay_ms = ONE_HOUR_MS)};
    char *handle = submit_task(first, task);
    assert_string_equal(submit_task(second, task), handle);

    struct test_task other = task;
    other.request_id = "b";
    const pb_reply *refusal = test_client_wait(second, send_submit(second, other));
    assert_error(refusal, RESOURCE_EXHAUSTED, "--max-queued-bytes");
    assert_true(refusal->never_started && refusal->retry_after_ms > 0);

    wait_for_success(first, SEND(first, SHUTDOWN, shutdown,
                                 MESSAGE(pb_pool_selector, pool_selector, .pool = "")));
    assert_string_equal(submit_task(second, task), handle);
    close_clients_and_stop();
}

static void test_repeat_gets_its_handle_after_a_limit_is_lowered(void **)
{
    START("--threads", "1");
    struct test_task task = {.key = "key", .input = "more than 16 bytes of input"};
    char *handle = strdup(submit_task(first, task));
    close_clients_and_stop();
    START("--max-payload", "16");
    assert_string_equal(submit_task(first, task), handle);
    free(handle);
    close_clients_and_stop();
}

static void test_reused_key_or_request_id_names_the_field_that_differs(void **)
{
    START("--threads", "1");
    submit_task(first, (struct test_task){.key = "key", .input = "1"});
    submit_task(first, (struct test_task){.request_id = "id", .input = "1"});
    const struct {
        struct test_task task;
        const char *expected;
    } cases[] = {
        {{.key = "key", .input = "2"},
         "its input differs; repeat that task exactly, or use another key"},
        {{.key = "key", .input = "1", .function = "sum"}, "its function differs"},
        {{.key = "key", .input = "1", .pool = "other"}, "its pool differs"},
        {{.key = "key", .input = "1", .options = OPTIONS(.retries = 1)}, "its retries differs"},
        {{.request_id = "id", .input = "2"},
         "its input differs; repeat that task exactly, or use another request id"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_error(test_client_wait(first, send_submit(first, cases[i].task)), ALREADY_EXISTS,
                     cases[i].expected);
    close_clients_and_stop();
}

static void test_blocked_submissions_are_admitted_in_order(void **)
{
    START("--threads", "1", "--queue", "1", "--reject", "block");
    char *blocking = submit_blocking_task(first);
    submit_task(first, (struct test_task){});
    uint64_t plain_id = send_submit(first, (struct test_task){});
    uint64_t timed_id =
        send_submit(second, (struct test_task){.options = OPTIONS(.timeout_ms = 9000)});
    submit_task(second, (struct test_task){.options = OPTIONS(.delay_ms = ONE_HOUR_MS)});
    assert_null(test_client_find_reply(first, plain_id));
    send_cancel(first, blocking);
    assert_contains(wait_for_success(first, plain_id)->task->handle, "-4");
    assert_contains(wait_for_success(second, timed_id)->task->handle, "-5");
    close_clients_and_stop();
}

static void test_recovery_queues_by_priority_and_then_by_arrival(void **)
{
    START("--threads", "1");
    char *blocking = submit_blocking_task(first);
    struct test_task task = {.function = "sleep", .input = "1"};
    task.options = OPTIONS(.priority = -1);
    char *low = strdup(submit_task(first, task));
    task.options = OPTIONS(.after = &blocking, .n_after = 1);
    char *dependent = strdup(submit_task(first, task));
    task.options = nullptr;
    char *plain = strdup(submit_task(first, task));
    task.options = OPTIONS(.priority = 1);
    char *high = strdup(submit_task(first, task));
    blocking = strdup(blocking);
    close_clients_and_stop();

    START("--threads", "1");
    assert_int_equal(await_task(first, high)->state, PB_STATE(SUCCEEDED));
    send_cancel(first, blocking);
    assert_int_equal(await_task(first, dependent)->result->reason, PB_REASON(DEPENDENCY_FAILED));
    assert_true(await_task(first, high)->started_us < await_task(first, plain)->started_us);
    assert_true(await_task(first, plain)->started_us < await_task(first, low)->started_us);
    close_clients_and_stop();
    free(blocking), free(low), free(dependent), free(plain), free(high);
}

static void test_restored_due_time_is_within_what_the_task_asked_for(void **)
{
    constexpr int64_t FAR_FUTURE_US = INT64_MAX / 2;
    struct task_extension extension = {.delay = 9 * FP_SECOND, .period = 5 * FP_SECOND};
    struct task task = {.extension = &extension};
    triggers_restore(&task, FAR_FUTURE_US);
    assert_true(fp_remaining(extension.due_time) <= extension.delay && !triggers_is_due(&task));
    extension.run_count = 1;
    triggers_restore(&task, FAR_FUTURE_US);
    assert_true(fp_remaining(extension.due_time) <= extension.period);
    triggers_restore(&task, 1);
    assert_true(triggers_is_due(&task));
}

static atomic_int abandoned_count;

static void count_abandoned_stdin(struct task *)
{
    abandoned_count++;
}

/* A timer that is started later and with a longer delay fires later, so this outwaits one. */
static void set_flag(void *flag)
{
    *(atomic_bool *)flag = true;
}

static void wait_past_timers(struct runtime *runtime, fp_nanos delay)
{
    struct timer *timer = nullptr;
    atomic_bool has_fired = false;
    assert_true(timer_start(runtime, &timer, 2 * delay, set_flag, &has_fired));
    event_lock_release(&runtime->lock);
    while (!has_fired)
        (void)fp_token_sleep(nullptr, FP_MILLISECOND);
    event_lock_acquire(&runtime->lock);
}

static void test_stdin_is_abandoned_only_when_its_last_client_has_left(void **)
{
    struct runtime runtime;
    assert_succeeds(runtime_init(&runtime, &last_error));
    struct live_stdin_context context = {.runtime = &runtime,
                                         .on_abandoned = count_abandoned_stdin,
                                         .disconnect_timeout = FP_MILLISECOND};
    struct task_extension extension = {};
    struct task task = {.extension = &extension};
    assert_int_equal(task_state_apply(&task.state, TASK_EVENT_ENQUEUE), 0);
    struct wait_queue writer = {}, follower = {};

    event_lock_acquire(&runtime.lock);
    struct live_stdin *live_stdin = live_stdin_new(&context, &task);
    live_stdin_attach_client(live_stdin, &writer);
    live_stdin_attach_client(live_stdin, &follower);
    wait_queue_wake_all(&follower, nullptr);
    wait_past_timers(&runtime, context.disconnect_timeout);
    assert_int_equal(abandoned_count, 0);
    wait_queue_wake_all(&writer, nullptr);
    wait_past_timers(&runtime, context.disconnect_timeout);
    assert_int_equal(abandoned_count, 1);
    assert_contains(extension.final_message, "no client was attached to stdin");
    live_stdin_free(live_stdin);
    event_lock_release(&runtime.lock);
    runtime_fini(&runtime);
    free(extension.final_message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(test_handle_is_returned_only_after_the_commit),
        temp_directory_test(test_equal_keys_that_race_with_a_lookup_share_one_task),
        temp_directory_test(test_key_passes_to_the_next_submission_when_its_holder_disconnects),
        temp_directory_test(test_submission_does_not_overtake_one_that_reads_the_store),
        temp_directory_test(test_repeat_gets_its_handle_at_every_limit),
        temp_directory_test(test_repeat_gets_its_handle_after_a_limit_is_lowered),
        temp_directory_test(test_reused_key_or_request_id_names_the_field_that_differs),
        temp_directory_test(test_blocked_submissions_are_admitted_in_order),
        temp_directory_test(test_recovery_queues_by_priority_and_then_by_arrival),
        cmocka_unit_test(test_restored_due_time_is_within_what_the_task_asked_for),
        cmocka_unit_test(test_stdin_is_abandoned_only_when_its_last_client_has_left),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
