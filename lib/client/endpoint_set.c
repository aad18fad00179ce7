#include "client/endpoint_set.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

/* A restart cannot be distinguished from a scale-down, so this bounds how long new keys are refused
 * after the latter. It equals the default progress deadline of a Kubernetes rollout. */
constexpr fp_nanos MISSING_STORE_LIFETIME = 600 * FP_SECOND;

struct endpoint *endpoint_set_add(struct endpoint_set *set, const char *url, struct host_name *name,
                                  int family)
{
    struct endpoint *endpoint = endpoint_new(url, name, family);
    if (endpoint) {
        endpoint->bit = UINT64_C(1) << (set->created_count++ % 64);
        DL_APPEND(set->endpoints, endpoint);
    }
    return endpoint;
}

static void remove_endpoint(struct endpoint_set *set, struct endpoint *endpoint)
{
    assert(!endpoint->connection && !endpoint->sent_calls);
    DL_DELETE(set->endpoints, endpoint);
    free(endpoint);
}

struct endpoint *endpoint_set_find_store(const struct endpoint_set *set, const char *store_id)
{
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint_is_usable(endpoint) && strcmp(endpoint->store_id, store_id) == 0)
            return endpoint;
    }
    return nullptr;
}

bool endpoint_set_has_first_attempt(const struct endpoint_set *set)
{
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->is_first_attempt && !endpoint->is_alias)
            return true;
    }
    return false;
}

/* A usable endpoint never becomes an alias, so that its calls stay in order. */
void endpoint_set_update(struct endpoint_set *set)
{
    uint64_t max_payload = UINT64_MAX;
    bool ignores_limits = false;
    set->server_count = 0;
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (!endpoint_is_usable(endpoint))
            endpoint->is_alias = endpoint_has_unused_family(endpoint) ||
                                 endpoint_set_find_store(set, endpoint->store_id);
        set->server_count += !endpoint->is_alias;
        ignores_limits |= endpoint->ignores_limits;
        if (endpoint->is_ready)
            max_payload = MIN(max_payload, endpoint->max_payload);
    }
    set->ignores_limits = ignores_limits;
    if (max_payload != UINT64_MAX)
        set->max_payload = max_payload;
}

/* Missing stores */

struct missing_store *endpoint_set_find_missing_store(const struct endpoint_set *set,
                                                      const char *store_id)
{
    struct missing_store *store = set->missing_stores;
    while (store && strcmp(store->store_id, store_id) != 0)
        store = store->next;
    return store;
}

/* Called when the disconnected `endpoint` stops representing its store. */
static void add_missing_store(struct endpoint_set *set, const struct endpoint *endpoint)
{
    if (!endpoint->name || !endpoint->name->is_replicated || !endpoint->store_id[0] ||
        endpoint_set_find_store(set, endpoint->store_id) ||
        endpoint_set_find_missing_store(set, endpoint->store_id))
        return;
    struct missing_store *store = malloc(sizeof *store);
    if (!store)
        return;
    *store = (struct missing_store){
        .is_awaited = endpoint->is_awaited,
        .reconnect_deadline = endpoint->reconnect_deadline,
        .expires_at = MAX(fp_deadline(MISSING_STORE_LIFETIME), endpoint->reconnect_deadline),
    };
    memcpy(store->store_id, endpoint->store_id, sizeof store->store_id);
    memcpy(store->last_url, endpoint->url, sizeof store->last_url);
    LL_PREPEND(set->missing_stores, store);
}

static void remove_missing_store(struct endpoint_set *set, struct missing_store *store)
{
    LL_DELETE(set->missing_stores, store);
    free(store);
}

void endpoint_set_mark_ready(struct endpoint_set *set, struct endpoint *endpoint,
                             const pb_server_info *info)
{
    if (strcmp(endpoint->store_id, info->store_id) != 0)
        add_missing_store(set, endpoint);
    struct missing_store *store = endpoint_set_find_missing_store(set, info->store_id);
    if (store)
        remove_missing_store(set, store);
    endpoint_mark_ready(endpoint, info);
    set->epoch++;
    endpoint_set_update(set);
}

/* Name lookups */

static void list_address(struct endpoint_set *set, struct host_name *name,
                         const struct addrinfo *info)
{
    char host[ADDRESS_HOST_SIZE];
    if (getnameinfo(info->ai_addr, info->ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST))
        return;
    struct address address;
    address_init_tcp(host, name->address->port, &address);
    bool has_other_address = false;
    struct endpoint *match = nullptr;
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->name != name || endpoint->family != info->ai_family)
            continue;
        if (strcmp(endpoint->url, address.url) == 0)
            match = endpoint;
        else
            has_other_address |= !endpoint->is_unlisted;
    }
    name->is_replicated |= has_other_address;
    if (match)
        match->is_unlisted = false;
    else
        endpoint_set_add(set, address.url, name, info->ai_family);
}

void endpoint_set_apply_lookup(struct endpoint_set *set, struct host_name *name,
                               const struct addrinfo *addresses, const char *failure)
{
    bool has_family = !addresses;
    for (auto info = addresses; info; info = info->ai_next)
        has_family |= info->ai_family == name->family;
    if (!has_family)
        name->family = 0;

    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->name != name)
            continue;
        endpoint->is_unlisted |= addresses != nullptr;
        if (!addresses && endpoint_is_placeholder(endpoint)) {
            endpoint->is_first_attempt = false;
            fp_error_set(&endpoint->last_error, FP_EUNAVAILABLE, "the name does not resolve (%s)",
                         failure);
        }
    }
    for (auto info = addresses; info; info = info->ai_next) {
        if (!name->family || info->ai_family == name->family)
            list_address(set, name, info);
    }
}

/* Timeouts */

static bool is_obsolete(const struct endpoint *endpoint)
{
    return endpoint_has_unused_family(endpoint) ||
           (endpoint->is_unlisted && (endpoint->is_alias || !endpoint->is_awaited));
}

bool endpoint_set_expire(struct endpoint_set *set, fp_nanos now)
{
    bool has_changed = false;
    struct endpoint *endpoint, *next_endpoint;
    DL_FOREACH_SAFE (set->endpoints, endpoint, next_endpoint) {
        if (endpoint->is_awaited && now >= endpoint->reconnect_deadline) {
            endpoint->is_awaited = false;
            has_changed = true;
        }
        /* The last endpoint stays, in case its replacements could not be allocated. */
        if (!endpoint->connection && is_obsolete(endpoint) && endpoint->prev != endpoint) {
            add_missing_store(set, endpoint);
            remove_endpoint(set, endpoint);
            has_changed = true;
        }
    }
    for (struct missing_store *store = set->missing_stores, *next; store; store = next) {
        next = store->next;
        if (store->is_awaited && now >= store->reconnect_deadline) {
            store->is_awaited = false;
            has_changed = true;
        }
        if (now >= store->expires_at)
            remove_missing_store(set, store);
    }
    endpoint_set_update(set);
    return has_changed;
}

fp_nanos endpoint_set_get_next_deadline(const struct endpoint_set *set)
{
    fp_nanos deadline = FP_FOREVER;
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->is_awaited)
            deadline = MIN(deadline, endpoint->reconnect_deadline);
    }
    for (auto store = set->missing_stores; store; store = store->next)
        deadline = MIN(deadline, store->is_awaited ? store->reconnect_deadline : store->expires_at);
    return deadline;
}

void endpoint_set_fini(struct endpoint_set *set)
{
    while (set->endpoints)
        remove_endpoint(set, set->endpoints);
    while (set->missing_stores)
        remove_missing_store(set, set->missing_stores);
}
