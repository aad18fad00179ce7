/* Opens, closes and frees a client. */
#include "client/call_control.h"
#include "client/client_state.h"
#include "client/connector.h"
#include "client/resolver.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* How long fp_client_open waits for the other servers after one has connected. */
constexpr fp_nanos OTHER_SERVERS_TIMEOUT = 250 * FP_MILLISECOND;
/* How long fp_client_close waits for the replies to cancels and acknowledgements. */
constexpr fp_nanos DELIVERY_TIMEOUT = 2 * FP_SECOND;

static fp_status init_client(fp_client *client, const fp_client_options *options, fp_error *error)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&client->state_changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&client->lock, nullptr);
    client->next_call_id = FIRST_CALL_ID;
    client->dispatcher.endpoints = &client->endpoints;

    fp_status status = settings_read(options, &client->settings, error);
    if (status != FP_OK)
        return status;
    client->dispatcher.reconnect = client->settings.reconnect;
    randombytes_buf(client->request_id_prefix, sizeof client->request_id_prefix);

    fp_pool_config config = fp_preset_scheduled(1);
    config.name = "farpool";
    config.cancel_delayed_on_shutdown = true;
    return fp_pool_create(&config, &client->timers, error);
}

static fp_status report_connect_failure(const fp_client *client, fp_error *error)
{
    /* A server's rejection is more informative than a connection failure. */
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next) {
        const fp_error *cause = &endpoint->last_error;
        if (cause->status != FP_EUNAVAILABLE)
            return fp_error_set(error, cause->status, "%s: %s", endpoint->url, cause->message);
    }
    const struct client_settings *settings = &client->settings;
    const struct endpoint *first = client->endpoints.endpoints;
    assert(first);
    const char *cause = first->last_error.message;
    /* Starting a server is the remedy only if none listens at the address. */
    const char *advice = "";
    if (strcmp(cause, "Connection refused") == 0)
        advice = settings->all_local
                     ? ". Start a server with `farpoold`, or select another with --server or "
                       "FARPOOL_SERVER"
                     : ". Start a server there with `farpoold --listen tcp://HOST:PORT`, or select "
                       "another with --server or FARPOOL_SERVER";
    return fp_error_set(error, FP_EUNAVAILABLE, "cannot reach %s%s: %s%s",
                        first->name ? first->name->address->url : first->url,
                        settings->address_count > 1 ? " or any other server listed" : "", cause,
                        advice);
}

static fp_status wait_for_first_server(fp_client *client, fp_error *error)
{
    fp_nanos deadline = FP_FOREVER;
    while (endpoint_set_has_first_attempt(&client->endpoints)) {
        if (deadline == FP_FOREVER && client->endpoints.epoch > 0)
            deadline = fp_deadline(OTHER_SERVERS_TIMEOUT);
        if (!client_wait_for_change(client, deadline))
            break;
    }
    return client->endpoints.epoch > 0 ? FP_OK : report_connect_failure(client, error);
}

fp_status fp_client_open(const fp_client_options *options, fp_client **client, fp_error *error)
{
    *client = nullptr;
    fp_status status = client_check_may_block(error);
    if (status != FP_OK)
        return status;
    fp_client *new_client = calloc(1, sizeof *new_client);
    if (!new_client)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    status = init_client(new_client, options ? options : &(fp_client_options){}, error);
    if (status == FP_OK) {
        client_lock(new_client);
        status = connector_start(new_client, error);
        if (status == FP_OK)
            status = wait_for_first_server(new_client, error);
        client_unlock(new_client);
    }
    if (status == FP_OK)
        *client = new_client;
    else
        fp_client_free(new_client);
    return status;
}

static bool has_undelivered_calls(const fp_client *client)
{
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->pending_acknowledgements > 0)
            return true;
    }
    return client->detached_call_count > 0;
}

/* A server may discard unread calls when it detects the hang-up, so wait for their replies. */
static void deliver_final_calls(fp_client *client)
{
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next)
        endpoint_acknowledge_if_due(endpoint, FP_FOREVER);
    client_unlock(client);
    client_lock(client);
    fp_nanos deadline = fp_deadline(DELIVERY_TIMEOUT);
    while (!client->dispatcher.is_closed && has_undelivered_calls(client) &&
           client_wait_for_change(client, deadline))
        continue;
}

void fp_client_close(fp_client *client)
{
    bool may_block = client_check_may_block(nullptr) == FP_OK;
    client_lock(client);
    if (may_block)
        deliver_final_calls(client);
    dispatcher_close(&client->dispatcher);
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->is_ready)
            connection_close_gracefully(endpoint->connection, FP_ESHUTDOWN,
                                        "the client was closed");
        else if (endpoint->connection)
            connection_close(endpoint->connection, FP_ESHUTDOWN, "the client was closed");
    }
    pthread_cond_broadcast(&client->state_changed);
    client_unlock(client);
    if (!may_block)
        return;

    client_lock(client);
    while (client->connection_count > 0)
        client_wait_for_change(client, FP_FOREVER);
    client_unlock_without_flush(client);
}

void fp_client_free(fp_client *client)
{
    if (!client)
        return;
    fp_client_close(client);
    resolver_free(client->resolver);
    fp_pool_destroy(client->timers);
    endpoint_set_fini(&client->endpoints);
    free(client->names);
    id_map_fini(&client->dispatcher.sent_by_id);
    settings_fini(&client->settings);
    pthread_cond_destroy(&client->state_changed);
    pthread_mutex_destroy(&client->lock);
    free(client);
}
