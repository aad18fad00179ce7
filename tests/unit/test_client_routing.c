/* Routing, resending and acknowledgement, against scripted servers. */
#include "remote_assertions.h"
#include "scripted_server.h"

#include <pthread.h>
#include <stdio.h>

constexpr int SERVER_COUNT = 2;

static const fp_task echo = {.function = "echo", .input = {"hi", 2}};
static const fp_task waiting_echo = {.function = "echo", .input = {"hi", 2}, .wait_for_room = true};
static const fp_task detached_task = {.function = "echo", .want = FP_WANT_HANDLE};
static const fp_task keyed_task = {.function = "echo", .want = FP_WANT_HANDLE, .key = {"k", 1}};

/* Tasks prefer `server_a`, because `server_b` reports a high load. */
static struct scripted_server *server_a, *server_b;
static fp_client *client;
static char directory[DIRECTORY_PATH_SIZE], urls[SERVER_COUNT][64];

static struct scripted_server *start_server_a(const char *store_id)
{
    return scripted_start((struct scripted_options){.url = urls[0], .store_id = store_id});
}

static void stop_server(struct scripted_server **server)
{
    scripted_stop(*server);
    *server = nullptr;
}

static void connect_to(const char *servers, fp_nanos reconnect)
{
    fp_client_options options = {.servers = servers,
                                 .reconnect = reconnect,
                                 .heartbeat = -1,
                                 .connect_timeout = TEST_TIMEOUT};
    assert_int_equal(fp_client_open(&options, &client, nullptr), FP_OK);
    scripted_wait_for_delivery(client);
}

static void connect_to_both(void)
{
    server_b =
        scripted_start((struct scripted_options){.url = urls[1], .store_id = "bb", .load = 100});
    char both[sizeof urls + 1];
    snprintf(both, sizeof both, "%s,%s", urls[0], urls[1]);
    connect_to(both, 0);
}

static int set_up(void **)
{
    test_directory_create(directory);
    for (int i = 0; i < SERVER_COUNT; i++)
        snprintf(urls[i], sizeof urls[i], "ipc://%s/%d", directory, i);
    server_a = start_server_a("aa");
    return 0;
}

static int tear_down(void **)
{
    fp_client_free(client);
    client = nullptr;
    stop_server(&server_a);
    stop_server(&server_b);
    test_directory_remove(directory);
    return 0;
}

static void assert_handle(fp_future *future, const char *handle)
{
    assert_string_equal(wait_for_status(future, FP_OK)->handle, handle);
    fp_future_release(future);
}

static void assert_no_pending_calls(void)
{
    scripted_wait_for_delivery(client);
    assert_int_equal(server_a ? scripted_count_pending_calls(server_a) : 0, 0);
    assert_int_equal(server_b ? scripted_count_pending_calls(server_b) : 0, 0);
}

/* One server */

static void test_submits_are_resent_in_order_under_the_same_request_ids(void **)
{
    connect_to(urls[0], 0);
    fp_future *futures[300];
    uint8_t ids[300][20];
    for (size_t i = 0; i < 300; i++) {
        futures[i] = submit_task(client, detached_task);
        ProtobufCBinaryData id = scripted_take_call(server_a)->submit->request_id;
        assert_int_equal(id.len, sizeof ids[i]);
        memcpy(ids[i], id.data, id.len);
        assert_true(i == 0 || memcmp(ids[i - 1], ids[i], id.len) < 0);
    }
    stop_server(&server_a);
    fp_future *later = submit_task(client, detached_task);
    server_a = start_server_a("aa");
    for (size_t i = 0; i < 300; i++) {
        const pb_call *call = scripted_take_call(server_a);
        assert_memory_equal(call->submit->request_id.data, ids[i], sizeof ids[i]);
        scripted_send_handle(server_a, call, 7);
        assert_handle(futures[i], "aa-7");
    }
    scripted_send_handle(server_a, scripted_take_call(server_a), 8);
    assert_handle(later, "aa-8");
    assert_no_pending_calls(); /* FP_WANT_HANDLE sends no Await */
}

static void test_submit_is_not_resent_to_a_new_store_at_the_same_address(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = submit_task(client, detached_task);
    scripted_take_call(server_a);
    stop_server(&server_a);
    server_a = start_server_a("fresh");
    assert_error(future, FP_EUNAVAILABLE, "may have been accepted");
    assert_no_pending_calls();
}

static void test_invoke_in_flight_at_disconnection_fails_and_is_not_resent(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = invoke_task(client, echo);
    scripted_take_call(server_a);
    stop_server(&server_a);
    server_a = start_server_a("aa");
    assert_error(future, FP_EUNAVAILABLE, "may have run");
    assert_no_pending_calls();
}

static void test_reconnect_timeout_names_the_handle_and_the_setting(void **)
{
    connect_to(urls[0], 50 * FP_MILLISECOND);
    fp_future *future = submit_task(client, echo);
    scripted_send_handle(server_a, scripted_take_call(server_a), 42);
    assert_int_equal(scripted_take_call(server_a)->method_case, PB(CALL__METHOD_AWAIT));
    stop_server(&server_a);
    assert_contains(wait_for_status(future, FP_EUNAVAILABLE)->message, "FARPOOL_RECONNECT");
    assert_error(future, FP_EUNAVAILABLE, "aa-42");

    /* The client keeps reconnecting after the timeout. */
    server_a = start_server_a("aa");
    while (fp_client_ping(client, nullptr, nullptr, nullptr) != FP_OK)
        fp_token_sleep(nullptr, 5 * FP_MILLISECOND);
}

static void test_invoke_refused_by_a_draining_server_waits_for_its_restart(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = invoke_task(client, echo);
    const pb_call *call = scripted_take_call(server_a);
    scripted_send_error(server_a, 0, FP_EUNAVAILABLE, false);
    scripted_send_error(server_a, call->id, FP_EUNAVAILABLE, true);
    assert_no_pending_calls();
    stop_server(&server_a);
    server_a = start_server_a("aa");
    scripted_send_echo(server_a, scripted_take_call(server_a));
    assert_output(future, "hi");
}

static void test_single_server_refusal_is_reported(void **)
{
    connect_to(urls[0], 0);
    const fp_status refusals[] = {FP_EFULL, FP_ESHUTDOWN};
    for (size_t i = 0; i < 2; i++) {
        fp_future *future = invoke_task(client, echo);
        scripted_send_error(server_a, scripted_take_call(server_a)->id, refusals[i], true);
        assert_error(future, refusals[i], "scripted refusal");
    }
    assert_no_pending_calls();
}

static void test_task_cancelled_before_it_is_sent_is_never_sent(void **)
{
    connect_to(urls[0], 0);
    scripted_send_error(server_a, 0, FP_EUNAVAILABLE, false);
    scripted_wait_for_delivery(client);
    fp_future *future = submit_task(client, echo);
    assert_true(fp_future_cancel(future, true));
    assert_error(future, FP_ECANCELLED, "before it started");
    stop_server(&server_a);
    server_a = start_server_a("aa");
    assert_no_pending_calls();
}

static void test_cancel_before_acceptance_is_sent_after_it(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = submit_task(client, echo);
    const pb_call *call = scripted_take_call(server_a);
    assert_true(fp_future_cancel(future, false));
    scripted_send_handle(server_a, call, 3);
    call = scripted_take_call(server_a);
    assert_int_equal(call->method_case, PB(CALL__METHOD_CANCEL));
    assert_string_equal(call->cancel->handle, "aa-3");
    assert_true(call->cancel->no_interrupt);
    assert_false(fp_future_done(future));
    fp_future_release(future);
}

static void test_cancel_after_completion_keeps_the_result(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = invoke_task(client, echo);
    const pb_call *call = scripted_take_call(server_a);
    assert_true(fp_future_cancel(future, true));
    assert_int_equal(scripted_take_call(server_a)->cancel->call_id, call->id);
    scripted_send_echo(server_a, call);
    assert_output(future, "hi");
}

static void test_reply_of_the_wrong_type_is_an_error(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = invoke_task(client, echo);
    pb_reply empty = PB(REPLY__INIT);
    empty.id = scripted_take_call(server_a)->id;
    scripted_send_reply(server_a, &empty);
    scripted_send_reply(server_a, &empty);
    assert_error(future, FP_EPROTOCOL, "is not a Result");
    assert_no_pending_calls();
}

/* The server's memory limit */

constexpr uint32_t LONG_DELAY_MS = 10'000;

static void send_retry_after(struct scripted_server *server, const pb_call *call, uint32_t delay_ms)
{
    pb_reply reply = PB(REPLY__INIT);
    reply.id = call->id;
    reply.code = PB(CODE__RESOURCE_EXHAUSTED);
    reply.message = "memory limit";
    reply.transient = reply.never_started = true;
    reply.retry_after_ms = delay_ms;
    scripted_send_reply(server, &reply);
}

static void send_empty_reply(struct scripted_server *server, const pb_call *call)
{
    pb_reply reply = PB(REPLY__INIT);
    reply.id = call->id;
    scripted_send_reply(server, &reply);
}

static void send_await_result(struct scripted_server *server, const pb_call *call)
{
    assert_int_equal(call->method_case, PB(CALL__METHOD_AWAIT));
    pb_result result = PB(RESULT__INIT);
    pb_task_info info = PB(TASK_INFO__INIT);
    info.state = result.state = PB_STATE(SUCCEEDED);
    info.result = &result;
    pb_task_list list = PB(TASK_LIST__INIT);
    list.n_tasks = 1;
    list.tasks = &(pb_task_info *){&info};
    pb_reply reply = PB(REPLY__INIT);
    reply.id = call->id;
    reply.body_case = PB(REPLY__BODY_TASKS);
    reply.tasks = &list;
    scripted_send_reply(server, &reply);
}

static void test_only_a_task_with_wait_for_room_is_resent_after_the_delay(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = invoke_task(client, waiting_echo);
    for (int i = 0; i < 3; i++)
        send_retry_after(server_a, scripted_take_call(server_a), 1);
    scripted_send_echo(server_a, scripted_take_call(server_a));
    assert_output(future, "hi");

    future = invoke_task(client, echo);
    send_retry_after(server_a, scripted_take_call(server_a), 1);
    assert_error(future, FP_EFULL, "memory limit");
    assert_no_pending_calls();
}

static void test_each_finished_task_releases_the_oldest_deferred_one(void **)
{
    connect_to(urls[0], 0);
    fp_future *futures[4];
    const pb_call *calls[3];
    for (size_t i = 0; i < 3; i++) {
        futures[i] = invoke_task(client, waiting_echo);
        calls[i] = scripted_take_call(server_a);
    }
    send_retry_after(server_a, calls[2], LONG_DELAY_MS);
    send_retry_after(server_a, calls[1], LONG_DELAY_MS);
    assert_no_pending_calls();
    futures[3] = invoke_task(client, waiting_echo);
    const pb_call *call = calls[0];
    for (size_t i = 1; i < 4; i++) {
        assert_no_pending_calls();
        scripted_send_echo(server_a, call);
        call = scripted_take_call(server_a);
        assert_true(i == 3 || call->id == calls[i]->id);
    }
    scripted_send_echo(server_a, call);
    for (size_t i = 0; i < 4; i++)
        assert_output(futures[i], "hi");
}

static void test_deferred_task_can_be_cancelled_and_survives_a_restart(void **)
{
    connect_to(urls[0], 0);
    fp_future *cancelled = invoke_task(client, waiting_echo);
    send_retry_after(server_a, scripted_take_call(server_a), LONG_DELAY_MS);
    assert_no_pending_calls();
    fp_future *kept = invoke_task(client, waiting_echo);
    assert_true(fp_future_cancel(cancelled, true));
    assert_error(cancelled, FP_ECANCELLED, "before it started");
    stop_server(&server_a);
    server_a = start_server_a("aa");
    scripted_send_echo(server_a, scripted_take_call(server_a));
    assert_output(kept, "hi");
}

static void test_deferred_task_fails_when_the_client_closes(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = invoke_task(client, waiting_echo);
    send_retry_after(server_a, scripted_take_call(server_a), LONG_DELAY_MS);
    assert_no_pending_calls();
    fp_client_close(client);
    assert_error(future, FP_ESHUTDOWN, "closed");
}

static void test_task_refused_for_memory_tries_another_server_first(void **)
{
    connect_to_both();
    fp_future *future = invoke_task(client, waiting_echo);
    send_retry_after(server_a, scripted_take_call(server_a), LONG_DELAY_MS);
    send_retry_after(server_b, scripted_take_call(server_b), 1);
    scripted_send_echo(server_b, scripted_take_call(server_b));
    assert_output(future, "hi");
}

static void test_refused_await_is_resent(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = attach_task(client, "aa-1", FP_WANT_RESULT);
    send_retry_after(server_a, scripted_take_call(server_a), 1);
    send_await_result(server_a, scripted_take_call(server_a));
    assert_output(future, "");
}

static void test_refused_writes_are_resent_in_order(void **)
{
    connect_to(urls[0], 0);
    fp_writer *writer;
    assert_int_equal(fp_writer_open(client, "aa-1", &writer, nullptr), FP_OK);
    const pb_call *calls[3];
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(fp_writer_write(writer, TEXT("x"), TEST_TIMEOUT, nullptr, nullptr), FP_OK);
        calls[i] = scripted_take_call(server_a);
    }
    for (size_t i = 0; i < 3; i++)
        send_retry_after(server_a, calls[i], 1);
    scripted_wait_for_delivery(client);
    assert_int_equal(fp_writer_end(writer, 0, nullptr), FP_ETIMEDOUT);
    for (size_t offset = 0; offset <= 3; offset++) {
        const pb_call *call = scripted_take_call(server_a);
        assert_int_equal(call->write_input->offset, offset);
        send_empty_reply(server_a, call);
    }
    assert_int_equal(fp_writer_end(writer, TEST_TIMEOUT, nullptr), FP_OK);
    fp_writer_free(writer);
}

/* Acknowledgements */

static void restart_and_connect(struct scripted_options options)
{
    stop_server(&server_a);
    options.url = urls[0];
    options.store_id = "aa";
    server_a = scripted_start(options);
    fp_client_options client_options = {.servers = urls[0], .heartbeat = -1};
    assert_int_equal(fp_client_open(&client_options, &client, nullptr), FP_OK);
}

static void *close_client(void *)
{
    fp_client_close(client);
    return nullptr;
}

static void test_results_are_acknowledged_with_the_reply_count(void **)
{
    restart_and_connect((struct scripted_options){.acknowledge_results = true});
    fp_future *future = attach_task(client, "aa-1", FP_WANT_RESULT);
    send_await_result(server_a, scripted_take_call(server_a));
    assert_output(future, "");
    const pb_call *call = scripted_take_call(server_a);
    assert_int_equal(call->method_case, PB(CALL__METHOD_ACKNOWLEDGE));
    assert_int_equal(call->acknowledge->reply_count, 2); /* Hello and Await */
    send_empty_reply(server_a, call);

    future = attach_task(client, "aa-2", FP_WANT_RESULT);
    send_await_result(server_a, scripted_take_call(server_a));
    assert_output(future, "");
    pthread_t closer;
    assert_int_equal(pthread_create(&closer, nullptr, close_client, nullptr), 0);
    call = scripted_take_call(server_a);
    assert_int_equal(call->acknowledge->reply_count, 4);
    send_empty_reply(server_a, call);
    pthread_join(closer, nullptr);
}

static void test_server_without_the_flag_receives_no_acknowledgement(void **)
{
    connect_to(urls[0], 0);
    fp_future *future = attach_task(client, "aa-1", FP_WANT_RESULT);
    send_await_result(server_a, scripted_take_call(server_a));
    assert_output(future, "");
    fp_client_close(client);
    assert_int_equal(scripted_count_pending_calls(server_a), 0);
}

/* Connecting to a server that accepts no tasks */

static void connect_to_closed_server(const char *pool_state)
{
    restart_and_connect((struct scripted_options){.is_not_accepting = true});
    const pb_call *call = scripted_take_call(server_a);
    assert_int_equal(call->method_case, PB(CALL__METHOD_STATS));
    pb_pool_stats pool = PB(POOL_STATS__INIT);
    pool.state = (char *)pool_state;
    pb_stats_report report = PB(STATS_REPORT__INIT);
    report.n_pools = 1;
    report.pools = &(pb_pool_stats *){&pool};
    pb_reply reply = PB(REPLY__INIT);
    reply.id = call->id;
    reply.body_case = PB(REPLY__BODY_STATS);
    reply.stats = &report;
    scripted_send_reply(server_a, &reply);
}

static void test_task_for_an_exiting_server_fails_without_waiting(void **)
{
    connect_to_closed_server("terminated");
    fp_future *future = invoke_task(client, echo);
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EUNAVAILABLE, true);
    assert_error(future, FP_EUNAVAILABLE, "scripted refusal");
}

static void test_server_that_stops_after_its_shutdown_is_not_awaited(void **)
{
    connect_to_closed_server("shutdown");
    scripted_send_error(server_a, 0, FP_EUNAVAILABLE, false);
    scripted_wait_for_delivery(client);
    fp_future *future = invoke_task(client, echo);
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EUNAVAILABLE, true);
    assert_error(future, FP_EUNAVAILABLE, "scripted refusal");
}

static void test_task_for_a_server_in_its_grace_period_waits_for_the_restart(void **)
{
    connect_to_closed_server("shutdown");
    fp_future *future = invoke_task(client, echo);
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EUNAVAILABLE, true);
    assert_no_pending_calls();
    stop_server(&server_a);
    server_a = start_server_a("aa");
    scripted_send_echo(server_a, scripted_take_call(server_a));
    assert_output(future, "hi");
}

/* Two servers */

static void test_refused_task_tries_each_server_once(void **)
{
    connect_to_both();
    fp_future *taken = invoke_task(client, echo), *refused = invoke_task(client, echo);
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EFULL, true);
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EFULL, true);
    scripted_send_echo(server_b, scripted_take_call(server_b));
    scripted_send_error(server_b, scripted_take_call(server_b)->id, FP_EFULL, true);
    assert_output(taken, "hi");
    assert_error(refused, FP_EFULL, "scripted refusal");
    assert_no_pending_calls();
}

static void test_possibly_started_task_is_not_rerouted(void **)
{
    connect_to_both();
    fp_future *invoked = invoke_task(client, echo), *submitted = submit_task(client, detached_task);
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EUNAVAILABLE, false);
    assert_error(invoked, FP_EUNAVAILABLE, "scripted refusal");
    scripted_take_call(server_a);
    stop_server(&server_a);
    assert_no_pending_calls();

    server_a = start_server_a("aa");
    scripted_send_error(server_a, scripted_take_call(server_a)->id, FP_EFULL, true);
    assert_error(submitted, FP_EFULL, "scripted refusal");
    assert_no_pending_calls();
}

static void test_invoke_is_rerouted_after_a_never_started_notice(void **)
{
    connect_to_both();
    fp_future *future = invoke_task(client, echo);
    scripted_take_call(server_a);
    scripted_send_error(server_a, 0, FP_EUNAVAILABLE, true);
    scripted_wait_for_delivery(client);
    stop_server(&server_a);
    scripted_send_echo(server_b, scripted_take_call(server_b));
    assert_output(future, "hi");
}

static void test_stalled_server_receives_no_more_paced_tasks(void **)
{
    connect_to_both();
    fp_future *futures[100];
    for (size_t i = 0; i < 100; i++)
        futures[i] = invoke_task(client, waiting_echo);
    for (size_t i = 0; i < 98; i++)
        scripted_send_echo(server_b, scripted_take_call(server_b));
    for (size_t i = 0; i < 2; i++)
        scripted_send_echo(server_a, scripted_take_call(server_a));
    for (size_t i = 0; i < 100; i++)
        assert_output(futures[i], "hi");
    assert_no_pending_calls();
}

static void test_new_key_is_probed_on_every_server_and_submitted_to_one(void **)
{
    connect_to_both();
    fp_future *future = submit_task(client, keyed_task);
    struct scripted_server *servers[] = {server_a, server_b};
    for (size_t i = 0; i < SERVER_COUNT; i++) {
        const pb_call *probe = scripted_take_call(servers[i]);
        assert_true(probe->submit->existing_only);
        scripted_send_error(servers[i], probe->id, FP_ENOTFOUND, true);
    }
    scripted_wait_for_delivery(client);
    struct scripted_server *key_owner =
        scripted_count_pending_calls(server_a) ? server_a : server_b;
    const pb_call *call = scripted_take_call(key_owner);
    assert_false(call->submit->existing_only);
    scripted_send_error(key_owner, call->id, FP_EFULL, true);
    assert_error(future, FP_EFULL, "scripted refusal");
    assert_no_pending_calls();
}

static void test_key_is_refused_if_only_a_server_that_is_down_could_have_it(void **)
{
    connect_to_both();
    stop_server(&server_b);
    fp_future *known = submit_task(client, keyed_task), *unknown = submit_task(client, keyed_task);
    scripted_send_handle(server_a, scripted_take_call(server_a), 5);
    assert_handle(known, "aa-5");
    /* The search restarts if the disconnection is detected during it. */
    while (!fp_future_done(unknown)) {
        if (scripted_count_pending_calls(server_a) == 0) {
            scripted_wait_for_delivery(client);
            continue;
        }
        const pb_call *probe = scripted_take_call(server_a);
        assert_true(probe->submit->existing_only);
        scripted_send_error(server_a, probe->id, FP_ENOTFOUND, true);
    }
    assert_error(unknown, FP_EUNAVAILABLE, urls[1]);
}

static void test_two_addresses_of_one_server_count_as_one(void **)
{
    server_b = scripted_start((struct scripted_options){.url = urls[1], .store_id = "aa"});
    char both[sizeof urls + 1];
    snprintf(both, sizeof both, "%s,%s", urls[0], urls[1]);
    connect_to(both, 0);
    fp_future *future = submit_task(client, keyed_task);
    scripted_wait_for_delivery(client);
    assert_false(scripted_take_call(scripted_count_pending_calls(server_a) ? server_a : server_b)
                     ->submit->existing_only);
    assert_no_pending_calls();
    fp_future_release(future);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_submits_are_resent_in_order_under_the_same_request_ids),
        TEST(test_submit_is_not_resent_to_a_new_store_at_the_same_address),
        TEST(test_invoke_in_flight_at_disconnection_fails_and_is_not_resent),
        TEST(test_reconnect_timeout_names_the_handle_and_the_setting),
        TEST(test_invoke_refused_by_a_draining_server_waits_for_its_restart),
        TEST(test_single_server_refusal_is_reported),
        TEST(test_task_cancelled_before_it_is_sent_is_never_sent),
        TEST(test_cancel_before_acceptance_is_sent_after_it),
        TEST(test_cancel_after_completion_keeps_the_result),
        TEST(test_reply_of_the_wrong_type_is_an_error),
        TEST(test_only_a_task_with_wait_for_room_is_resent_after_the_delay),
        TEST(test_each_finished_task_releases_the_oldest_deferred_one),
        TEST(test_deferred_task_can_be_cancelled_and_survives_a_restart),
        TEST(test_deferred_task_fails_when_the_client_closes),
        TEST(test_task_refused_for_memory_tries_another_server_first),
        TEST(test_refused_await_is_resent),
        TEST(test_refused_writes_are_resent_in_order),
        TEST(test_results_are_acknowledged_with_the_reply_count),
        TEST(test_server_without_the_flag_receives_no_acknowledgement),
        TEST(test_task_for_an_exiting_server_fails_without_waiting),
        TEST(test_server_that_stops_after_its_shutdown_is_not_awaited),
        TEST(test_task_for_a_server_in_its_grace_period_waits_for_the_restart),
        TEST(test_refused_task_tries_each_server_once),
        TEST(test_possibly_started_task_is_not_rerouted),
        TEST(test_invoke_is_rerouted_after_a_never_started_notice),
        TEST(test_stalled_server_receives_no_more_paced_tasks),
        TEST(test_new_key_is_probed_on_every_server_and_submitted_to_one),
        TEST(test_key_is_refused_if_only_a_server_that_is_down_could_have_it),
        TEST(test_two_addresses_of_one_server_count_as_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
