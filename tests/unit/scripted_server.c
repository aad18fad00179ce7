#include "scripted_server.h"

#include "daemon.h"
#include "protocol/status_mapping.h"
#include "text/handle.h"
#include "transport/connection.h"
#include "transport/listener.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

constexpr size_t MAX_CALLS = 4096;

struct scripted_server {
    struct scripted_options options;
    struct keypair keys;
    fp_pool *timers;
    struct stream_listener *listener;
    pthread_mutex_t lock;
    struct connection *connection;
    pb_call *calls[MAX_CALLS];
    size_t count, taken;
};

void scripted_send_reply(struct scripted_server *server, const pb_reply *reply)
{
    pthread_mutex_lock(&server->lock);
    if (server->connection) {
        connection_queue_message(server->connection, &reply->base);
        connection_flush(server->connection);
    }
    pthread_mutex_unlock(&server->lock);
}

static void send_server_info(struct scripted_server *server, uint64_t id)
{
    pb_server_info info = PB(SERVER_INFO__INIT);
    info.store_id = (char *)server->options.store_id;
    info.accepting = !server->options.is_not_accepting;
    info.acknowledge_results = server->options.acknowledge_results;
    info.threads = 1;
    info.load = server->options.load;
    info.max_payload = 1 << 20;
    pb_reply reply = PB(REPLY__INIT);
    reply.id = id;
    reply.body_case = PB(REPLY__BODY_SERVER);
    reply.server = &info;
    scripted_send_reply(server, &reply);
}

static void record_call(struct scripted_server *server, const pb_call *call)
{
    uint8_t *packed = malloc(pb(call__get_packed_size)(call));
    pthread_mutex_lock(&server->lock);
    if (packed && server->count < MAX_CALLS)
        server->calls[server->count++] =
            pb(call__unpack)(nullptr, pb(call__pack)(call, packed), packed);
    pthread_mutex_unlock(&server->lock);
    free(packed);
}

static void on_received(void *owner, const struct frame_route *, const ProtobufCMessage *message)
{
    const pb_request *request = (const pb_request *)message;
    for (size_t i = 0; i < request->n_calls; i++) {
        const pb_call *call = request->calls[i];
        if (call->method_case == PB(CALL__METHOD_HELLO) ||
            call->method_case == PB(CALL__METHOD_PING))
            send_server_info(owner, call->id);
        else
            record_call(owner, call);
    }
}

static void on_opened(void *, const struct connection_peer *)
{
}

static void on_closed(void *owner, const fp_error *)
{
    struct scripted_server *server = owner;
    pthread_mutex_lock(&server->lock);
    connection_release(server->connection);
    server->connection = nullptr;
    pthread_mutex_unlock(&server->lock);
}

static void on_accepted(void *owner, struct net_stream *stream)
{
    static const struct connection_handlers handlers = {on_opened, on_received, nullptr, on_closed};
    struct scripted_server *server = owner;
    struct connection_settings settings = {.timers = server->timers,
                                           .handlers = &handlers,
                                           .max_frame = FRAME_OVERHEAD,
                                           .handshake_timeout = TEST_TIMEOUT};
    pthread_mutex_lock(&server->lock);
    if (server->connection)
        stream_free(stream);
    else if (connection_accept(&settings, stream, &server->keys, server, &server->connection) !=
             FP_OK)
        server->connection = nullptr;
    pthread_mutex_unlock(&server->lock);
}

struct scripted_server *scripted_start(struct scripted_options options)
{
    struct scripted_server *server = malloc(sizeof *server);
    assert_non_null(server);
    *server = (struct scripted_server){.options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (options.keys)
        server->keys = *options.keys;
    fp_pool_config config = fp_preset_scheduled(1);
    assert_int_equal(fp_pool_create(&config, &server->timers, nullptr), FP_OK);
    assert_int_equal(stream_listen(options.url, on_accepted, server, &server->listener, nullptr),
                     FP_OK);
    return server;
}

int scripted_get_port(struct scripted_server *server)
{
    return stream_listener_get_port(server->listener);
}

static bool drop_connection(struct scripted_server *server)
{
    pthread_mutex_lock(&server->lock);
    bool connected = server->connection;
    if (connected)
        connection_close(server->connection, FP_EUNAVAILABLE, "stopped");
    pthread_mutex_unlock(&server->lock);
    return connected;
}

void scripted_stop(struct scripted_server *server)
{
    if (!server)
        return;
    stream_listener_close(server->listener);
    while (drop_connection(server))
        fp_token_sleep(nullptr, FP_MILLISECOND);
    fp_pool_destroy(server->timers);
    for (size_t i = 0; i < server->count; i++)
        pb(call__free_unpacked)(server->calls[i], nullptr);
    free(server);
}

size_t scripted_count_pending_calls(struct scripted_server *server)
{
    pthread_mutex_lock(&server->lock);
    size_t pending = server->count - server->taken;
    pthread_mutex_unlock(&server->lock);
    return pending;
}

const pb_call *scripted_take_call(struct scripted_server *server)
{
    for (fp_nanos deadline = fp_deadline(TEST_TIMEOUT);
         scripted_count_pending_calls(server) == 0;) {
        assert_true(fp_now() < deadline);
        fp_token_sleep(nullptr, 200 * FP_MICROSECOND);
    }
    return server->calls[server->taken++];
}

void scripted_send_error(struct scripted_server *server, uint64_t id, fp_status status,
                         bool never_started)
{
    pb_reply reply = PB(REPLY__INIT);
    reply.id = id;
    reply_set_status(&reply, status);
    reply.message = "scripted refusal";
    reply.never_started = never_started;
    scripted_send_reply(server, &reply);
}

void scripted_send_echo(struct scripted_server *server, const pb_call *call)
{
    assert_int_equal(call->method_case, PB(CALL__METHOD_INVOKE));
    pb_result result = PB(RESULT__INIT);
    result.state = PB_STATE(SUCCEEDED);
    result.output = call->invoke->task->input;
    pb_reply reply = PB(REPLY__INIT);
    reply.id = call->id;
    reply.body_case = PB(REPLY__BODY_RESULT);
    reply.result = &result;
    scripted_send_reply(server, &reply);
}

void scripted_send_handle(struct scripted_server *server, const pb_call *call, uint64_t task_id)
{
    assert_int_equal(call->method_case, PB(CALL__METHOD_SUBMIT));
    pb_task_info info = PB(TASK_INFO__INIT);
    info.handle = handle_format(server->options.store_id, task_id, (char[HANDLE_TEXT_SIZE]){});
    info.state = PB_STATE(QUEUED);
    pb_reply reply = PB(REPLY__INIT);
    reply.id = call->id;
    reply.body_case = PB(REPLY__BODY_TASK);
    reply.task = &info;
    scripted_send_reply(server, &reply);
}

void scripted_wait_for_delivery(fp_client *client)
{
    /* The second Ping follows any call that the client sent in response to a reply before the
     * first. */
    for (int i = 0; i < 2; i++) {
        fp_status status = fp_client_ping(client, nullptr, nullptr, nullptr);
        assert_true(status == FP_OK || status == FP_EUNAVAILABLE);
    }
}
