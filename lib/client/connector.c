#include "client/connector.h"

#include "client/client_state.h"
#include "client/resolver.h"
#include "protocol/status_mapping.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Above any limit that a server can have. */
constexpr size_t MAX_FRAME_SIZE = ((size_t)1 << 30) + FRAME_OVERHEAD;
constexpr fp_nanos LOOKUP_PERIOD = 5 * FP_SECOND;
constexpr fp_nanos LOOKUP_DELAY_AFTER_DISCONNECTION = 250 * FP_MILLISECOND;

static void schedule_timer(fp_client *client);

static void reroute_calls(fp_client *client)
{
    dispatcher_reroute_calls(&client->dispatcher);
    pthread_cond_broadcast(&client->state_changed);
}

/* Connection events */

static void on_opened(void *owner, const struct connection_peer *)
{
    struct endpoint *endpoint = owner;
    fp_client *client = endpoint->client;
    client_enter_callback(client);
    /* Three such periods are the timeout for the reply to Hello. */
    connection_set_heartbeat(endpoint->connection, client->settings.connect_timeout / 3);
    endpoint_send_hello(endpoint, client->settings.heartbeat);
    client_leave_callback(client);
}

static void handle_hello_reply(fp_client *client, struct endpoint *endpoint, const pb_reply *reply)
{
    const pb_server_info *info = endpoint_get_server_info(reply);
    if (reply->code != PB(CODE__OK)) {
        connection_close(endpoint->connection, reply_get_status(reply), reply->message);
        return;
    }
    if (!info) {
        connection_close(endpoint->connection, FP_EPROTOCOL,
                         "the reply to Hello has no valid store id");
        return;
    }
    if (endpoint->name && !endpoint->name->family)
        endpoint->name->family = endpoint->family;
    if (endpoint_has_unused_family(endpoint)) {
        connection_close(endpoint->connection, FP_EUNAVAILABLE,
                         "the server is connected through the other address family");
        return;
    }
    connection_set_heartbeat(endpoint->connection, client->settings.heartbeat);
    endpoint_set_mark_ready(&client->endpoints, endpoint, info);
    reroute_calls(client);
}

static void handle_control_reply(fp_client *client, struct endpoint *endpoint,
                                 const pb_reply *reply)
{
    if (!endpoint->is_ready) {
        if (reply->id == HELLO_ID)
            handle_hello_reply(client, endpoint, reply);
        return;
    }
    switch (reply->id) {
    case NOTICE_ID:
        if (endpoint_handle_notice(endpoint, reply, client->settings.reconnect))
            reroute_calls(client);
        break;
    case EXIT_CHECK_ID:
        if (endpoint_handle_exit_check(endpoint, reply))
            reroute_calls(client);
        break;
    case PING_ID:
        if (endpoint_get_server_info(reply))
            load_record_ping_reply(&endpoint->load, reply->server);
        break;
    case ACKNOWLEDGE_ID:
        pthread_cond_broadcast(&client->state_changed);
        break;
    default:
        break;
    }
}

static void on_received(void *owner, const struct frame_route *, const ProtobufCMessage *message)
{
    struct endpoint *endpoint = owner;
    fp_client *client = endpoint->client;
    const pb_response *response = (const pb_response *)message;
    client_enter_callback(client);
    for (size_t i = 0; i < response->n_replies && !client->dispatcher.is_closed; i++) {
        const pb_reply *reply = response->replies[i];
        if (reply->id != NOTICE_ID)
            endpoint_record_reply(endpoint, reply);
        if (reply->id >= FIRST_CALL_ID)
            dispatcher_handle_reply(&client->dispatcher, endpoint, reply);
        else
            handle_control_reply(client, endpoint, reply);
    }
    endpoint_acknowledge_if_due(endpoint, 1); /* only if it has no delay */
    if (client->endpoints.server_count > 1)
        load_update_period(&endpoint->load);
    dispatcher_send_held_calls(&client->dispatcher);
    schedule_timer(client);
    client_leave_callback(client);
}

static void on_drained(void *owner)
{
    fp_client *client = ((struct endpoint *)owner)->client;
    client_lock(client);
    pthread_cond_broadcast(&client->state_changed);
    client_unlock_without_flush(client);
}

static void handle_disconnection(fp_client *client, struct endpoint *endpoint,
                                 const fp_error *reason)
{
    bool affects_routes = endpoint->is_ready || endpoint->is_first_attempt;
    client->endpoints.epoch += endpoint->is_ready;
    endpoint_mark_disconnected(endpoint, reason, client->settings.reconnect);
    dispatcher_handle_disconnection(&client->dispatcher, endpoint);
    endpoint_set_update(&client->endpoints);
    if (affects_routes || endpoint->last_error.status != FP_EUNAVAILABLE)
        reroute_calls(client);
    /* The server may have moved to another address. */
    if (endpoint->name && !endpoint_has_unused_family(endpoint))
        endpoint->name->resolve_at =
            MIN(endpoint->name->resolve_at, fp_deadline(LOOKUP_DELAY_AFTER_DISCONNECTION));
}

static void on_closed(void *owner, const fp_error *reason)
{
    struct endpoint *endpoint = owner;
    fp_client *client = endpoint->client;
    client_enter_callback(client);
    struct connection *connection = endpoint->connection;
    handle_disconnection(client, endpoint, reason);
    schedule_timer(client);
    client_leave_callback(client);
    connection_release(connection);

    client_lock(client);
    client->connection_count--;
    pthread_cond_broadcast(&client->state_changed);
    client_unlock_without_flush(client);
}

static void dial_endpoint(fp_client *client, struct endpoint *endpoint)
{
    static const struct connection_handlers handlers = {on_opened, on_received, on_drained,
                                                        on_closed};
    struct connection_settings settings = {.timers = client->timers,
                                           .handlers = &handlers,
                                           .max_frame = MAX_FRAME_SIZE,
                                           .handshake_timeout = client->settings.connect_timeout};
    const struct token *token = client->settings.all_local ? nullptr : &client->settings.token;
    endpoint->client = client;
    fp_error error;
    if (connection_dial(&settings, endpoint->url, token, endpoint, &endpoint->connection, &error) ==
        FP_OK)
        client->connection_count++;
    else
        handle_disconnection(client, endpoint, &error);
}

/* The timer */

static bool needs_dial(const struct endpoint *endpoint)
{
    return !endpoint->connection && !endpoint_is_placeholder(endpoint);
}

static bool start_due_lookups(fp_client *client, fp_nanos now)
{
    bool has_failed = false;
    for (struct host_name *name = client->names; name < client->names + client->name_count;
         name++) {
        if (name->is_resolving || now < name->resolve_at)
            continue;
        int result = resolver_start_lookup(client->resolver, name->address->host, name);
        name->is_resolving = result == 0;
        name->resolve_at = now + LOOKUP_PERIOD;
        if (result != 0)
            endpoint_set_apply_lookup(&client->endpoints, name, nullptr, strerror(result));
        has_failed |= result != 0;
    }
    return has_failed;
}

/* Once any server has connected, a name that is still unresolved after the connect timeout counts
 * as a server that is down. Until then, only the system resolver's timeout applies. */
static bool expire_first_lookups(fp_client *client, fp_nanos now)
{
    if (now < client->lookup_deadline || client->endpoints.epoch == 0)
        return false;
    client->lookup_deadline = FP_FOREVER;
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next)
        endpoint->is_first_attempt &= !endpoint_is_placeholder(endpoint);
    return true;
}

static void run_due_work(fp_client *client, bool needs_reroute)
{
    if (client->dispatcher.is_closed)
        return;
    fp_nanos now = fp_now();
    needs_reroute |= start_due_lookups(client, now);
    needs_reroute |= expire_first_lookups(client, now);
    needs_reroute |= endpoint_set_expire(&client->endpoints, now);
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next) {
        if (needs_dial(endpoint) && now >= endpoint->dial_at)
            dial_endpoint(client, endpoint);
        endpoint_acknowledge_if_due(endpoint, now);
    }
    if (needs_reroute)
        reroute_calls(client);
    dispatcher_resend_due_calls(&client->dispatcher, now);
    schedule_timer(client);
}

static fp_status on_timer(void *arg, fp_token *, void **)
{
    fp_client *client = arg;
    client_enter_callback(client);
    if (fp_now() >= client->timer_deadline) /* false if an earlier timer replaced this one */
        client->timer_deadline = FP_FOREVER;
    run_due_work(client, false);
    client_leave_callback(client);
    return FP_OK;
}

static fp_nanos get_next_deadline(const fp_client *client)
{
    fp_nanos deadline = endpoint_set_get_next_deadline(&client->endpoints);
    if (client->endpoints.epoch > 0)
        deadline = MIN(deadline, client->lookup_deadline);
    for (size_t i = 0; i < client->name_count; i++) {
        if (!client->names[i].is_resolving)
            deadline = MIN(deadline, client->names[i].resolve_at);
    }
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next) {
        fp_nanos retry_at = dispatcher_get_retry_time(endpoint);
        deadline = MIN(deadline, MIN(retry_at, endpoint->acknowledge_at));
        if (needs_dial(endpoint))
            deadline = MIN(deadline, endpoint->dial_at);
    }
    return deadline;
}

static void schedule_timer(fp_client *client)
{
    fp_nanos deadline = get_next_deadline(client);
    if (deadline >= client->timer_deadline || client->dispatcher.is_closed)
        return;
    fp_job job = {.run = on_timer, .arg = client};
    if (fp_pool_schedule(client->timers, &job, fp_remaining(deadline), nullptr) == FP_OK)
        client->timer_deadline = deadline;
}

/* Host names */

static void on_resolved(void *owner, void *tag, const struct addrinfo *addresses,
                        const char *failure)
{
    fp_client *client = owner;
    struct host_name *name = tag;
    client_enter_callback(client);
    name->is_resolving = false;
    name->resolve_at = fp_deadline(LOOKUP_PERIOD);
    endpoint_set_apply_lookup(&client->endpoints, name, addresses, failure);
    run_due_work(client, !addresses);
    client_leave_callback(client);
}

static bool is_host_name(const struct address *address)
{
    struct in6_addr numeric;
    return !address->local && inet_pton(AF_INET, address->host, &numeric) != 1 &&
           inet_pton(AF_INET6, address->host, &numeric) != 1;
}

fp_status connector_start(fp_client *client, fp_error *error)
{
    const struct client_settings *settings = &client->settings;
    client->names = calloc(settings->address_count, sizeof *client->names);
    client->resolver = resolver_new(on_resolved, client);
    if (!client->names || !client->resolver)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    for (size_t i = 0; i < settings->address_count; i++) {
        const struct address *address = &settings->addresses[i];
        struct host_name *name = nullptr;
        if (is_host_name(address)) {
            name = &client->names[client->name_count++];
            name->address = address;
        }
        if (!endpoint_set_add(&client->endpoints, address->url, name, 0))
            return fp_error_set(error, FP_ENOMEM, "out of memory");
    }
    client->timer_deadline = FP_FOREVER;
    client->lookup_deadline =
        client->name_count ? fp_deadline(settings->connect_timeout) : FP_FOREVER;
    run_due_work(client, false);
    return FP_OK;
}
