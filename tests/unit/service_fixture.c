#include "service_fixture.h"

#include "auth/keyring.h"
#include "base/container_of.h"
#include "execution/function_registry.h"
#include "storage/start_log.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdlib.h>

constexpr size_t MAX_CALLS = 1024;
constexpr size_t MAX_ARGUMENTS = 32;

struct test_client {
    struct endpoint endpoint;
    struct reply_sink sink;
    struct session *session;
    uint64_t call_count, reply_count;
    pb_reply *replies[MAX_CALLS + 1]; /* by call id */
};

/* Guards the gates and the clients' replies. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct {
    bool is_closed;
    unsigned blocked_count;
} gates[2];

static struct config *config;
static struct runtime runtime;
static struct spool *spool;
static struct scheduler_resources resources;
static struct keyring *keyring;
static struct scheduler *scheduler;
static struct service *service;
static const struct store_operations *real_operations;
static struct store_operations gated_operations;

static void require_success(fp_status status)
{
    if (status != FP_OK)
        abort();
}

/* The store's gates */

static void pass_gate(enum store_gate gate)
{
    assert(!event_lock_is_held());
    pthread_mutex_lock(&mutex);
    gates[gate].blocked_count++;
    pthread_cond_broadcast(&changed);
    while (gates[gate].is_closed)
        pthread_cond_wait(&changed, &mutex);
    gates[gate].blocked_count--;
    pthread_mutex_unlock(&mutex);
}

static void set_gate(enum store_gate gate, bool is_closed)
{
    pthread_mutex_lock(&mutex);
    gates[gate].is_closed = is_closed;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
}

void service_fixture_close_gate(enum store_gate gate)
{
    set_gate(gate, true);
}

void service_fixture_open_gate(enum store_gate gate)
{
    set_gate(gate, false);
}

void service_fixture_wait_until_blocked(enum store_gate gate)
{
    pthread_mutex_lock(&mutex);
    while (gates[gate].blocked_count == 0)
        pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
}

static fp_status commit_after_gate(struct store *store, const struct store_batch *batch,
                                   fp_error *error)
{
    pass_gate(STORE_GATE_COMMITS);
    return real_operations->commit(store, batch, error);
}

static fp_status find_key_after_gate(struct store *store, fp_bytes key, struct store_task **task,
                                     fp_error *error)
{
    pass_gate(STORE_GATE_READS);
    return real_operations->find_key(store, key, task, error);
}

static fp_status get_task_after_gate(struct store *store, uint64_t task_id,
                                     struct store_task **task, fp_error *error)
{
    pass_gate(STORE_GATE_READS);
    return real_operations->get_task(store, task_id, task, error);
}

static void open_gated_store(void)
{
    struct store_settings settings = {.directory = config->state_dir,
                                      .max_size = config->max_store,
                                      .retention = config->retention};
    require_success(store_open(&settings, &resources.store, nullptr));
    real_operations = resources.store->operations;
    gated_operations = *real_operations;
    gated_operations.commit = commit_after_gate;
    gated_operations.find_key = find_key_after_gate;
    gated_operations.get_task = get_task_after_gate;
    resources.store->operations = &gated_operations;
}

/* The service */

void service_fixture_start(const char *state_directory, ...)
{
    char *argv[MAX_ARGUMENTS] = {"farpoold", "--log-level", "error", "--state-dir",
                                 (char *)state_directory};
    int argc = 5;
    va_list flags;
    va_start(flags, state_directory);
    while ((argv[argc] = va_arg(flags, char *)))
        argc++;
    va_end(flags);

    require_success(config_load(argc, argv, &config, nullptr));
    require_success(runtime_init(&runtime, nullptr));
    resources = (struct scheduler_resources){.config = config, .runtime = &runtime};
    open_gated_store();
    require_success(spool_open(store_get_spool_directory(resources.store), &spool, nullptr));
    resources.spool = spool;
    require_success(start_log_open(config->state_dir, &resources.start_log, nullptr));
    require_success(registry_new(config, &resources.registry, nullptr));
    require_success(keyring_open(config->keys, &keyring, nullptr));
    require_success(scheduler_new(&resources, &scheduler, nullptr));
    service = api_new(&resources, scheduler, keyring);
    require_success(service ? scheduler_recover(scheduler, nullptr) : FP_ENOMEM);
}

static bool has_terminated; /* guarded by `mutex` */

static void record_termination(struct waiter *, const fp_error *)
{
    pthread_mutex_lock(&mutex);
    has_terminated = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
}

void service_fixture_stop(void)
{
    struct waiter waiter = {.wake = record_termination};
    event_lock_acquire(&runtime.lock);
    scheduler_suspend(scheduler);
    scheduler_halt(scheduler);
    require_success(scheduler_wait_for_termination(scheduler, "", &waiter, nullptr));
    event_lock_release(&runtime.lock);
    pthread_mutex_lock(&mutex);
    while (!has_terminated)
        pthread_cond_wait(&changed, &mutex);
    has_terminated = false;
    pthread_mutex_unlock(&mutex);

    scheduler_free(scheduler);
    api_free(service);
    keyring_close(keyring);
    registry_free(resources.registry);
    start_log_close(resources.start_log);
    spool_close(spool);
    store_close(resources.store);
    runtime_fini(&runtime);
    config_free(config);
}

struct scheduler *service_fixture_get_scheduler(void)
{
    return scheduler;
}

struct runtime *service_fixture_get_runtime(void)
{
    return &runtime;
}

/* Clients */

static void record_reply(struct reply_sink *sink, const pb_reply *reply)
{
    struct test_client *client = CONTAINER_OF(sink, struct test_client, sink);
    if (!reply)
        return;
    uint8_t *packed = malloc(pb(reply__get_packed_size)(reply));
    pb_reply *copy =
        packed ? pb(reply__unpack)(nullptr, pb(reply__pack)(reply, packed), packed) : nullptr;
    free(packed);
    pthread_mutex_lock(&mutex);
    assert(copy && !client->replies[reply->id]);
    client->replies[reply->id] = copy;
    client->reply_count++;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
}

static bool is_congested(struct endpoint *)
{
    return false;
}

static bool apply_hello(struct endpoint *, const pb_hello_request *)
{
    return true;
}

static void ignore_notice(struct endpoint *, const pb_reply *)
{
}

static void ignore_close(struct endpoint *, const fp_error *)
{
}

struct test_client *test_client_open(const char *name, pb_role role)
{
    static const struct endpoint_operations operations = {is_congested, apply_hello, ignore_notice,
                                                          ignore_close};
    uint8_t public_key[KEY_SIZE];
    crypto_generichash(public_key, sizeof public_key, (const uint8_t *)name, strlen(name), nullptr,
                       0);
    pb_token_info token = PB(TOKEN_INFO__INIT);
    token.name = (char *)name;
    token.role = role;
    token.public_key = (ProtobufCBinaryData){sizeof public_key, public_key};
    require_success(keyring_add(keyring, &token, nullptr));

    struct test_client *client = calloc(1, sizeof *client);
    assert(client);
    client->endpoint.operations = &operations;
    client->sink.finish_call = record_reply;
    event_lock_acquire(&runtime.lock);
    require_success(
        api_open_session(service, public_key, &client->endpoint, &client->session, nullptr));
    event_lock_release(&runtime.lock);
    return client;
}

void test_client_close(struct test_client *client)
{
    event_lock_acquire(&runtime.lock);
    api_close_session(client->session, &(fp_error){FP_EUNAVAILABLE, "closed by the test"});
    event_lock_release(&runtime.lock);
    for (uint64_t id = 1; id <= client->call_count; id++) {
        if (client->replies[id])
            pb(reply__free_unpacked)(client->replies[id], nullptr);
    }
    free(client);
}

uint64_t test_client_send(struct test_client *client, pb_call *call)
{
    assert(client->call_count < MAX_CALLS);
    call->id = ++client->call_count;
    api_dispatch(client->session, &call, 1, &client->sink);
    return call->id;
}

const pb_reply *test_client_find_reply(struct test_client *client, uint64_t call_id)
{
    pthread_mutex_lock(&mutex);
    const pb_reply *reply = client->replies[call_id];
    pthread_mutex_unlock(&mutex);
    return reply;
}

const pb_reply *test_client_wait(struct test_client *client, uint64_t call_id)
{
    pthread_mutex_lock(&mutex);
    while (!client->replies[call_id])
        pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
    return client->replies[call_id];
}

uint64_t test_client_get_reply_count(struct test_client *client)
{
    pthread_mutex_lock(&mutex);
    uint64_t count = client->reply_count;
    pthread_mutex_unlock(&mutex);
    return count;
}
