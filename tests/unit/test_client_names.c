/* A host name that resolves to a changing set of loopback addresses. */
#include "remote_assertions.h"
#include "scripted_server.h"

#include <dlfcn.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

constexpr char NAME[] = "replicas.test";
constexpr int REPLICA_COUNT = 3;

constexpr char BLOCKED_NAME[] = "blocked.test"; /* its lookup waits for `lookup_semaphore` */

static sem_t lookup_semaphore;
static atomic_uint listed_mask; /* bit i stands for 127.0.0.(i + 1) */
static struct scripted_server *replicas[REPLICA_COUNT];
static struct keypair server_keys;
static char token_text[TOKEN_TEXT_SIZE];
static int port;
static fp_client *client;

/* Overrides the system's resolver for the client, which is linked into this program. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    int (*system_resolver)(const char *, const char *, const struct addrinfo *, struct addrinfo **);
    *(void **)&system_resolver = dlsym(RTLD_NEXT, "getaddrinfo");
    if (name && strcmp(name, BLOCKED_NAME) == 0) {
        sem_wait(&lookup_semaphore);
        return EAI_AGAIN;
    }
    if (!name || strcmp(name, NAME) != 0)
        return system_resolver(name, service, req, pai);
    unsigned now = listed_mask;
    for (int i = 0; i < REPLICA_COUNT; i++) {
        char host[32];
        snprintf(host, sizeof host, "127.0.0.%d", i + 1);
        if ((now >> i & 1) && system_resolver(host, service, req, pai) == 0)
            pai = &(*pai)->ai_next;
    }
    return now ? 0 : EAI_NONAME;
}

static void start_replica(int i, const char *store_id)
{
    char url[64];
    snprintf(url, sizeof url, "tcp://127.0.0.%d:%d", i + 1, port);
    replicas[i] = scripted_start(
        (struct scripted_options){.url = url, .store_id = store_id, .keys = &server_keys});
    port = scripted_get_port(replicas[i]);
    listed_mask |= 1U << i;
}

static void stop_replica(int i)
{
    listed_mask &= ~(1U << i);
    scripted_stop(replicas[i]);
    replicas[i] = nullptr;
}

static fp_status open_client(const char *host, fp_nanos reconnect, fp_error *error)
{
    char servers[128];
    snprintf(servers, sizeof servers, "%s:%d", host, port);
    fp_client_options options = {.servers = servers,
                                 .token = token_text,
                                 .reconnect = reconnect,
                                 .heartbeat = -1,
                                 .connect_timeout = TEST_TIMEOUT};
    return fp_client_open(&options, &client, error);
}

static void add_store_id(const fp_server_info *info, void *ids)
{
    size_t len = strlen(ids);
    snprintf((char *)ids + len, 32 - len, "%s", info->store_id);
}

/* Waits until exactly these stores respond, and no server is down. */
static void wait_for_stores(const char *expected)
{
    for (fp_nanos deadline = fp_deadline(TEST_TIMEOUT);;
         fp_token_sleep(nullptr, 5 * FP_MILLISECOND)) {
        char ids[32] = "";
        if (fp_client_ping(client, add_store_id, ids, nullptr) == FP_OK && !strcmp(ids, expected))
            return;
        assert_true(fp_now() < deadline);
    }
}

static int set_up(void **)
{
    struct token token;
    assert_int_equal(keypair_generate(&server_keys, nullptr), FP_OK);
    assert_int_equal(keypair_generate(&token.client, nullptr), FP_OK);
    memcpy(token.server, server_keys.public, KEY_SIZE);
    token_format(&token, token_text);
    port = 0;
    start_replica(0, "a");
    return 0;
}

static int tear_down(void **)
{
    fp_client_free(client);
    for (int i = 0; i < REPLICA_COUNT; i++)
        stop_replica(i);
    return 0;
}

static void test_replicas_are_found_and_dropped_as_the_name_changes(void **)
{
    start_replica(1, "b");
    assert_int_equal(open_client(NAME, 50 * FP_MILLISECOND, nullptr), FP_OK);
    wait_for_stores("ab");
    start_replica(2, "c");
    stop_replica(0);
    wait_for_stores("bc");
}

static void test_submit_follows_its_store_to_a_new_address(void **)
{
    assert_int_equal(open_client(NAME, 0, nullptr), FP_OK);
    fp_future *future = submit_task(client, (fp_task){.function = "echo", .want = FP_WANT_HANDLE});
    scripted_take_call(replicas[0]);
    stop_replica(0);
    start_replica(1, "b");
    start_replica(2, "a");
    scripted_send_handle(replicas[2], scripted_take_call(replicas[2]), 1);
    assert_string_equal(wait_for_status(future, FP_OK)->handle, "a-1");
    fp_future_release(future);
    wait_for_stores("ba");
    assert_int_equal(scripted_count_pending_calls(replicas[1]), 0);
}

static void test_name_that_does_not_resolve_is_reported(void **)
{
    listed_mask = 0;
    fp_error error;
    assert_int_equal(open_client(NAME, 0, &error), FP_EUNAVAILABLE);
    assert_contains(error.message, NAME);
    assert_contains(error.message, "does not resolve");
}

static void test_localhost_is_one_server_in_either_family(void **)
{
    assert_int_equal(open_client("localhost", 0, nullptr), FP_OK);
    assert_int_equal(fp_client_ping(client, nullptr, nullptr, nullptr), FP_OK);
}

static void test_blocked_lookup_delays_neither_calls_nor_closing(void **)
{
    char servers[64];
    snprintf(servers, sizeof servers, "%s:%d,127.0.0.1", BLOCKED_NAME, port);
    assert_int_equal(open_client(servers, 0, nullptr), FP_OK);
    fp_future *future = invoke_task(client, (fp_task){.function = "echo", .input = TEXT("hi")});
    scripted_send_echo(replicas[0], scripted_take_call(replicas[0]));
    assert_output(future, "hi");
    fp_client_free(client);
    client = nullptr;
    sem_post(&lookup_semaphore);
}

static fp_future *submit_key_and_answer_probe(struct scripted_server *replica)
{
    fp_task task = {.function = "echo", .key = TEXT("k"), .want = FP_WANT_HANDLE};
    fp_future *future = submit_task(client, task);
    const pb_call *probe = scripted_take_call(replica);
    assert_true(probe->submit->existing_only);
    scripted_send_error(replica, probe->id, FP_ENOTFOUND, true);
    return future;
}

static void test_replica_that_left_the_name_keeps_its_keys_and_handles(void **)
{
    start_replica(1, "b");
    assert_int_equal(open_client(NAME, -1, nullptr), FP_OK);
    wait_for_stores("ab");
    stop_replica(1);
    wait_for_stores("a");
    assert_error(submit_key_and_answer_probe(replicas[0]), FP_EUNAVAILABLE, "in store b");
    assert_error(attach_task(client, "b-1", FP_WANT_RESULT), FP_EUNAVAILABLE,
                 "no longer at tcp://127.0.0.2");

    start_replica(2, "b");
    wait_for_stores("ab");
    fp_future *future = submit_key_and_answer_probe(replicas[0]);
    scripted_send_handle(replicas[2], scripted_take_call(replicas[2]), 1);
    assert_string_equal(wait_for_status(future, FP_OK)->handle, "b-1");
    fp_future_release(future);
}

static void test_handle_of_an_unlisted_replica_is_unavailable_not_unknown(void **)
{
    assert_int_equal(open_client(NAME, 0, nullptr), FP_OK);
    assert_error(attach_task(client, "b-1", FP_WANT_RESULT), FP_EUNAVAILABLE, NAME);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_replicas_are_found_and_dropped_as_the_name_changes),
        TEST(test_submit_follows_its_store_to_a_new_address),
        TEST(test_name_that_does_not_resolve_is_reported),
        TEST(test_localhost_is_one_server_in_either_family),
        TEST(test_blocked_lookup_delays_neither_calls_nor_closing),
        TEST(test_replica_that_left_the_name_keeps_its_keys_and_handles),
        TEST(test_handle_of_an_unlisted_replica_is_unavailable_not_unknown),
    };
    sem_init(&lookup_semaphore, 0, 0);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
