#include "client/router.h"

#include "text/quantity.h"

#include <sodium.h>
#include <string.h>

struct routing {
    const struct endpoint_set *set;
    struct client_call *call;
    fp_nanos reconnect;
    fp_error *error;
};

/* Whether an endpoint that cannot accept the call now is expected to accept it later. */
static bool should_wait_for(const struct endpoint *endpoint, const struct client_call *call)
{
    if (endpoint->is_alias)
        return false;
    if (endpoint->is_first_attempt ||
        (endpoint->is_ready && endpoint->admission == ADMISSION_CHECKING))
        return true;
    if (endpoint->admission == ADMISSION_SHUT_DOWN &&
        ((call_starts_task(call) && !call->is_in_doubt) ||
         call->method == PB(CALL__METHOD_AWAIT_TERMINATION)))
        return false;
    return endpoint->is_awaited && !call->fail_fast;
}

static bool is_paused_for(const struct endpoint *endpoint, const struct client_call *call)
{
    return call_starts_task(call) &&
           (endpoint->admission == ADMISSION_DRAINING || endpoint->admission == ADMISSION_CHECKING);
}

static struct route fail_as_unavailable(const struct routing *routing,
                                        const struct endpoint *endpoint)
{
    const struct client_call *call = routing->call;
    const fp_error *cause = &endpoint->last_error;
    fp_error *error = routing->error;
    if (endpoint->is_ready)
        fp_error_set(error, FP_EUNAVAILABLE, "%s is stopping and accepts no new tasks",
                     endpoint->url);
    else if (cause->status != FP_EUNAVAILABLE)
        fp_error_set(error, cause->status, "%s: %s", endpoint->url, cause->message);
    else if (endpoint->admission == ADMISSION_SHUT_DOWN && call_starts_task(call) &&
             !call->is_in_doubt)
        fp_error_set(error, FP_ESHUTDOWN, "%s was shut down and has exited", endpoint->url);
    else if (!endpoint->store_id[0] || endpoint->is_awaited ||
             endpoint->admission == ADMISSION_CHECKING)
        fp_error_set(error, FP_EUNAVAILABLE, "cannot reach %s: %s", endpoint->url, cause->message);
    else
        fp_error_set(error, FP_EUNAVAILABLE,
                     "lost the connection to %s, and could not reconnect within %s "
                     "(FARPOOL_RECONNECT): %s",
                     endpoint->url,
                     duration_format(routing->reconnect, (char[QUANTITY_TEXT_SIZE]){}),
                     cause->message);
    return (struct route){.action = ROUTE_FAIL};
}

/* Returns a listed name whose addresses can change, so that it may omit a replica, or nullptr. */
static const struct host_name *find_dynamic_name(const struct endpoint_set *set)
{
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->name && strcmp(endpoint->name->address->host, "localhost") != 0)
            return endpoint->name;
    }
    return nullptr;
}

/* `unreached` is an endpoint that has never connected, or nullptr. */
static struct route fail_as_store_not_found(const struct routing *routing,
                                            const struct endpoint *unreached)
{
    const char *store_id = routing->call->store_id;
    const struct missing_store *missing = endpoint_set_find_missing_store(routing->set, store_id);
    const struct host_name *name = find_dynamic_name(routing->set);
    fp_error *error = routing->error;
    if (missing)
        fp_error_set(error, FP_EUNAVAILABLE,
                     "the server of store %s is no longer at %s, and has not been found at another "
                     "address",
                     store_id, missing->last_url);
    else if (unreached)
        fp_error_set(error, FP_EUNAVAILABLE,
                     "no connected server has the store %s, and %s cannot be reached: %s", store_id,
                     unreached->url, unreached->last_error.message);
    else if (routing->call->is_in_doubt)
        fp_error_set(error, FP_EUNAVAILABLE,
                     "the server restarted without its store %s: its state directory has changed",
                     store_id);
    else if (name)
        fp_error_set(error, FP_EUNAVAILABLE,
                     "no current address of %s has the store %s. If its server is restarting, try "
                     "again; otherwise check the handle and FARPOOL_SERVER",
                     name->address->host, store_id);
    else
        fp_error_set(error, FP_ENOTFOUND,
                     "unknown handle: no listed server has the store %s. Check the handle, and "
                     "--server or FARPOOL_SERVER",
                     store_id);
    return (struct route){.action = ROUTE_FAIL};
}

static struct route route_to_disconnected_store(const struct routing *routing)
{
    const struct client_call *call = routing->call;
    const struct missing_store *missing =
        endpoint_set_find_missing_store(routing->set, call->store_id);
    if (missing && missing->is_awaited && !call->fail_fast)
        return (struct route){.action = ROUTE_WAIT};
    const struct endpoint *owner = nullptr, *unreached = nullptr;
    for (auto endpoint = routing->set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->is_ready || endpoint->is_alias)
            continue;
        bool is_owner = strcmp(endpoint->store_id, call->store_id) == 0;
        /* A store may return at an address that another store had. */
        if ((is_owner || endpoint->is_first_attempt || call->is_in_doubt) &&
            should_wait_for(endpoint, call))
            return (struct route){.action = ROUTE_WAIT};
        if (is_owner)
            owner = endpoint;
        else if (!endpoint->store_id[0])
            unreached = endpoint;
    }
    return owner ? fail_as_unavailable(routing, owner)
                 : fail_as_store_not_found(routing, unreached);
}

static struct route route_to_store(const struct routing *routing)
{
    struct endpoint *endpoint = endpoint_set_find_store(routing->set, routing->call->store_id);
    if (!endpoint)
        return route_to_disconnected_store(routing);
    if (!is_paused_for(endpoint, routing->call))
        return (struct route){ROUTE_SEND, endpoint};
    return should_wait_for(endpoint, routing->call) ? (struct route){.action = ROUTE_WAIT}
                                                    : fail_as_unavailable(routing, endpoint);
}

static bool is_at_memory_limit(const struct endpoint *endpoint)
{
    return endpoint->retry_queues[RETRY_TASKS].calls;
}

static bool is_preferable(const struct endpoint *endpoint, const struct endpoint *other)
{
    if (is_at_memory_limit(endpoint) != is_at_memory_limit(other))
        return is_at_memory_limit(other);
    return load_is_lower(&endpoint->load, &other->load);
}

static struct route route_to_any(const struct routing *routing)
{
    const struct client_call *call = routing->call;
    bool is_paced = call->is_paced && routing->set->server_count > 1;
    bool is_any_busy = false, is_any_expected = false;
    struct endpoint *best = nullptr, *closed = nullptr, *unavailable = nullptr;
    for (auto endpoint = routing->set->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->is_alias || (call->refused_by & endpoint->bit))
            continue;
        if (!endpoint->is_ready || is_paused_for(endpoint, call)) {
            is_any_expected |= should_wait_for(endpoint, call);
            unavailable = !unavailable || endpoint->store_id[0] ? endpoint : unavailable;
        } else if (call_starts_task(call) && endpoint->admission != ADMISSION_OPEN) {
            closed = endpoint;
        } else if (is_paced &&
                   (is_at_memory_limit(endpoint) || !load_has_capacity(&endpoint->load))) {
            is_any_busy = true;
        } else if (!best || is_preferable(endpoint, best)) {
            best = endpoint;
        }
    }
    if (best)
        return (struct route){ROUTE_SEND, best};
    if (is_any_busy)
        return (struct route){.action = ROUTE_HOLD};
    if (is_any_expected && !call->refused_by)
        return (struct route){.action = ROUTE_WAIT};
    if (closed) /* its refusal will give the cause */
        return (struct route){ROUTE_SEND, closed};
    if (unavailable)
        return fail_as_unavailable(routing, unavailable);
    fp_error_set(routing->error, FP_EUNAVAILABLE, "every server refused the task");
    return (struct route){.action = ROUTE_FAIL};
}

/* Rendezvous hashing: clients that submit one new key concurrently choose the same server. */
static const struct endpoint *choose_key_owner(const struct endpoint_set *set, fp_bytes key)
{
    const struct endpoint *owner = nullptr;
    uint8_t best_score[crypto_shorthash_BYTES] = {}, score[sizeof best_score];
    static_assert(STORE_ID_SIZE - 1 == crypto_shorthash_KEYBYTES, "a store id is the hash key");
    for (auto endpoint = set->endpoints; endpoint; endpoint = endpoint->next) {
        if (!endpoint_is_usable(endpoint))
            continue;
        uint8_t seed[crypto_shorthash_KEYBYTES] = {};
        memcpy(seed, endpoint->store_id, strlen(endpoint->store_id));
        crypto_shorthash(score, key.data, key.len, seed);
        if (!owner || memcmp(score, best_score, sizeof score) > 0) {
            owner = endpoint;
            memcpy(best_score, score, sizeof score);
        }
    }
    return owner;
}

/* Handles a key that no connected server has. `down` is a disconnected endpoint, or nullptr. */
static struct route route_new_key(const struct routing *routing, const struct endpoint *down)
{
    struct client_call *call = routing->call;
    const struct missing_store *missing = routing->set->missing_stores;
    if (down && down->is_first_attempt)
        return (struct route){.action = ROUTE_WAIT};
    if (down) {
        fp_error_set(routing->error, FP_EUNAVAILABLE,
                     "the key may belong to a task on %s, which is down (%s). Try again when it is "
                     "back, or remove it from the list of servers",
                     down->url, down->last_error.message);
        return (struct route){.action = ROUTE_FAIL};
    }
    if (missing) {
        fp_error_set(routing->error, FP_EUNAVAILABLE,
                     "the key may belong to a task in store %s, whose server is no longer at %s. "
                     "Try again when it is back; after %lld more seconds it counts as removed",
                     missing->store_id, missing->last_url,
                     (long long)(fp_remaining(missing->expires_at) / FP_SECOND));
        return (struct route){.action = ROUTE_FAIL};
    }
    const struct endpoint *owner = choose_key_owner(routing->set, call->search->key);
    if (owner && !call->store_id[0]) {
        memcpy(call->store_id, owner->store_id, STORE_ID_SIZE);
        call->search->chose_store = true;
    }
    return route_to_store(routing);
}

/* Probes the stores in the order of their ids, and restarts if the set of servers changes. */
static struct route search_for_key(const struct routing *routing)
{
    struct key_search *search = routing->call->search;
    if (search->epoch != routing->set->epoch) {
        search->epoch = routing->set->epoch;
        search->last_probed_store_id[0] = '\0';
        if (search->chose_store)
            routing->call->store_id[0] = '\0';
    }
    struct endpoint *next = nullptr, *down = nullptr;
    for (auto endpoint = routing->set->endpoints; endpoint; endpoint = endpoint->next) {
        if (!endpoint->is_ready && !endpoint->is_alias)
            down = !down || endpoint->is_first_attempt ? endpoint : down;
        else if (endpoint_is_usable(endpoint) &&
                 strcmp(endpoint->store_id, search->last_probed_store_id) > 0 &&
                 (!next || strcmp(endpoint->store_id, next->store_id) < 0))
            next = endpoint;
    }
    search->is_probing = next != nullptr;
    return next ? (struct route){ROUTE_SEND, next} : route_new_key(routing, down);
}

struct route router_choose(const struct endpoint_set *set, struct client_call *call,
                           fp_nanos reconnect, fp_error *error)
{
    struct routing routing = {set, call, reconnect, error};
    if (call->search) {
        call->search->is_probing = false;
        if ((set->server_count > 1 || set->missing_stores) && !call->is_in_doubt)
            return search_for_key(&routing);
    }
    return call->store_id[0] ? route_to_store(&routing) : route_to_any(&routing);
}
