#include "client/servers.h"

#include "client/client_state.h"

#include <stdlib.h>
#include <string.h>

fp_status servers_wait_for_first_attempts(fp_client *client, fp_error *error)
{
    client_lock(client);
    while (!client->dispatcher.is_closed && endpoint_set_has_first_attempt(&client->endpoints))
        client_wait_for_change(client, FP_FOREVER);
    bool is_closed = client->dispatcher.is_closed;
    client_unlock_without_flush(client);
    return is_closed ? fp_error_set(error, FP_ESHUTDOWN, "the client was closed") : FP_OK;
}

bool servers_has_exited(fp_client *client, const char *store_id)
{
    bool has_exited = false;
    client_lock(client);
    for (auto endpoint = client->endpoints.endpoints; endpoint; endpoint = endpoint->next)
        has_exited |= !endpoint->is_ready && endpoint->admission == ADMISSION_SHUT_DOWN &&
                      strcmp(endpoint->store_id, store_id) == 0;
    has_exited &= !client->dispatcher.is_closed;
    client_unlock_without_flush(client);
    return has_exited;
}

struct server_summary *servers_summarize(fp_client *client, size_t *count)
{
    client_lock(client);
    const struct endpoint_set *set = &client->endpoints;
    struct server_summary *summaries = calloc(set->server_count + 1, sizeof *summaries);
    *count = 0;
    for (auto endpoint = set->endpoints; summaries && endpoint; endpoint = endpoint->next) {
        if (endpoint->is_alias || *count == set->server_count)
            continue;
        struct server_summary *summary = &summaries[(*count)++];
        memcpy(summary->url, endpoint->url, sizeof summary->url);
        memcpy(summary->store_id, endpoint->store_id, sizeof summary->store_id);
        summary->round_trip = endpoint->load.round_trip;
        if (!endpoint->is_ready)
            summary->error = endpoint->last_error;
    }
    client_unlock_without_flush(client);
    return summaries;
}

void servers_set_saturation_count(fp_client *client, const char *store_id, size_t task_count)
{
    client_lock(client);
    struct endpoint *endpoint = endpoint_set_find_store(&client->endpoints, store_id);
    if (endpoint)
        endpoint->load.saturation_count = task_count;
    client_unlock_without_flush(client);
}

bool servers_enforce_limits(fp_client *client)
{
    return !client->endpoints.ignores_limits;
}

uint64_t fp_client_get_max_payload(fp_client *client)
{
    return atomic_load_explicit(&client->endpoints.max_payload, memory_order_relaxed);
}

bool servers_are_local(const fp_client *client)
{
    return client->settings.all_local;
}
