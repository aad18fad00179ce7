/* For any replies from a server, the client is memory-safe and every call completes.
 *
 * The input is a sequence of replies to a client that has one call of each kind in flight. Each is
 * an id byte, a body field byte, a length byte and the body, because mutation alone would rarely
 * produce a valid envelope. This file mocks transport/connection.h, so there is no socket; the
 * framing and the handshake have their own targets. */
#include "client/request.h"
#include "protocol/arena.h"
#include "require.h"
#include "transport/connection.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t HELLO_ID = 1;

struct connection {
    struct connection_settings settings;
    void *owner;
    atomic_bool closing;
    fp_error reason;
};

static struct connection mock_connection;

static void deliver_response(const pb_response *response)
{
    mock_connection.settings.handlers->received(mock_connection.owner, &(struct frame_route){},
                                                &response->base);
}

static fp_status deliver_hello(void *, fp_token *, void **)
{
    pb_server_info info = PB(SERVER_INFO__INIT);
    info.store_id = "s";
    info.accepting = true;
    info.max_payload = 100;
    pb_reply hello = PB(REPLY__INIT);
    hello.id = HELLO_ID;
    hello.body_case = PB(REPLY__BODY_SERVER);
    hello.server = &info;
    pb_response response = PB(RESPONSE__INIT);
    response.n_replies = 1;
    response.replies = &(pb_reply *){&hello};
    mock_connection.settings.handlers->opened(mock_connection.owner,
                                              &(struct connection_peer){.local = true});
    deliver_response(&response);
    return FP_OK;
}

static fp_status report_closed(void *, fp_token *, void **)
{
    mock_connection.settings.handlers->closed(mock_connection.owner, &mock_connection.reason);
    return FP_OK;
}

fp_status connection_dial(const struct connection_settings *settings, const char *,
                          const struct token *, void *owner, struct connection **connection,
                          fp_error *)
{
    mock_connection = (struct connection){.settings = *settings, .owner = owner};
    *connection = &mock_connection;
    return fp_pool_execute(settings->timers, &(fp_job){.run = deliver_hello});
}

void connection_close(struct connection *connection, fp_status status, const char *reason)
{
    if (atomic_exchange(&connection->closing, true))
        return;
    fp_error_set(&connection->reason, status, "%s", reason);
    if (fp_pool_execute(connection->settings.timers, &(fp_job){.run = report_closed}) != FP_OK)
        abort();
}

void connection_close_gracefully(struct connection *connection, fp_status status,
                                 const char *reason)
{
    connection_close(connection, status, reason);
}

/* Every call that the client sends must be a valid Request. */
void connection_queue_packed(struct connection *, fp_bytes item)
{
    pb_request *request = pb(request__unpack)(nullptr, item.len, item.data);
    if (!request || request->n_calls != 1)
        abort();
    pb(request__free_unpacked)(request, nullptr);
}

void connection_queue_message(struct connection *, const ProtobufCMessage *)
{
}

void connection_set_heartbeat(struct connection *, fp_nanos)
{
}

bool connection_is_congested(struct connection *connection)
{
    return connection->closing;
}

void connection_flush(struct connection *)
{
}

void connection_retain(struct connection *)
{
}

void connection_release(struct connection *)
{
}

static volatile uint8_t sink;

static void read_bytes(fp_bytes bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        sink = ((const uint8_t *)bytes.data)[i];
}

static void read_result(const fp_result *result)
{
    read_bytes(result->output);
    read_bytes(result->log);
    sink = (uint8_t)(strlen(result->message) + strlen(result->handle) +
                     strlen(fp_task_state_name(result->state)) +
                     strlen(fp_task_reason_name(result->reason)));
}

static void read_chunk(fp_reader *reader)
{
    fp_chunk chunk;
    if (fp_reader_next(reader, 0, &chunk, nullptr) != FP_OK)
        return;
    read_bytes(chunk.output);
    read_bytes(chunk.log);
    if (chunk.ended)
        read_result(chunk.ended);
}

/* If `body` is not a body field, `bytes` are parsed as fields of the Reply itself. */
static size_t wrap_reply(uint8_t id, uint8_t body, fp_bytes bytes, uint8_t *response)
{
    uint8_t header[] = {0x0a, 0, 0x08, id, (uint8_t)(body << 3 | 2), (uint8_t)bytes.len};
    size_t header_size = body < PB(REPLY__BODY_RESULT) ? 4 : 6;
    header[1] = (uint8_t)(header_size - 2 + bytes.len);
    memcpy(response, header, header_size);
    memcpy(response + header_size, bytes.data, bytes.len);
    return header_size + bytes.len;
}

static void deliver_replies(const uint8_t *data, size_t size, fp_reader *reader)
{
    for (size_t used; size >= 3; data += used, size -= used) {
        size_t declared_size = data[2] % 120;
        fp_bytes body = {data + 3, declared_size < size - 3 ? declared_size : size - 3};
        uint8_t packed[128];
        size_t len = wrap_reply(data[0] % 20, data[1] % 16, body, packed);
        read_chunk(reader);
        struct arena arena;
        const ProtobufCMessage *response =
            arena_unpack(&arena, &pb(response__descriptor), (fp_bytes){packed, len});
        if (response)
            deliver_response((const pb_response *)response);
        arena_fini(&arena);
        used = 3 + body.len;
    }
    read_chunk(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fp_task task = {.function = "echo"}, keyed = {.function = "echo", .key = {"k", 1}};
    keyed.want = FP_WANT_HANDLE;
    pb_call stats = PB(CALL__INIT);
    stats.method_case = PB(CALL__METHOD_STATS);
    stats.stats = &(pb_pool_selector)PB(POOL_SELECTOR__INIT);

    fp_client *client;
    fp_future *futures[4];
    fp_reader *reader;
    struct request *request;
    if (fp_client_open(&(fp_client_options){.servers = "ipc:///unused"}, &client, nullptr) ||
        fp_client_invoke(client, &task, &futures[0], nullptr) ||
        fp_client_submit(client, &task, &futures[1], nullptr) ||
        fp_client_submit(client, &keyed, &futures[2], nullptr) ||
        fp_client_attach(client, "s-1", FP_WANT_RESULT, &futures[3], nullptr) ||
        request_start(client, nullptr, &stats, &request, nullptr) ||
        fp_reader_open(client, "s-1", true, &reader, nullptr))
        abort();
    fp_future_cancel(futures[2], true);

    deliver_replies(data, size, reader);

    fp_client_close(client);
    if (!fp_future_done(request_get_future(request)))
        abort();
    request_free(request);
    fp_reader_free(reader);
    fp_client_free(client);
    for (size_t i = 0; i < 4; i++) {
        const fp_result *result = fp_remote_result(futures[i]);
        if (!result)
            abort();
        read_result(result);
        fp_future_release(futures[i]);
    }
    return 0;
}
