/* The endpoints of a client, and the stores that it has lost. Not thread-safe. */
#ifndef FARPOOL_CLIENT_ENDPOINT_SET_H
#define FARPOOL_CLIENT_ENDPOINT_SET_H

#include "client/endpoint.h"

#include <netdb.h>

/* The store of a replica whose address left its host name, or now belongs to another store. It may
 * return at a new address, and still has its keys and handles. */
struct missing_store {
    struct missing_store *next;
    char store_id[STORE_ID_SIZE];
    char last_url[ADDRESS_URL_SIZE];
    bool is_awaited; /* calls wait until `reconnect_deadline` */
    fp_nanos reconnect_deadline;
    fp_nanos expires_at; /* when it is assumed to be decommissioned */
};

struct endpoint_set {
    struct endpoint *endpoints;
    struct missing_store *missing_stores;
    size_t server_count; /* endpoints that are not aliases */
    uint64_t epoch;      /* incremented when an endpoint becomes or stops being ready */
    unsigned created_count;
    _Atomic uint64_t max_payload; /* minimum over the ready endpoints; any thread may read it */
    _Atomic bool ignores_limits;  /* at least one endpoint does; any thread may read it */
};

/* Returns nullptr if allocation fails. */
struct endpoint *endpoint_set_add(struct endpoint_set *set, const char *url, struct host_name *name,
                                  int family);

/* Returns the usable endpoint of `store_id`, or nullptr. */
struct endpoint *endpoint_set_find_store(const struct endpoint_set *set, const char *store_id);
struct missing_store *endpoint_set_find_missing_store(const struct endpoint_set *set,
                                                      const char *store_id);
bool endpoint_set_has_first_attempt(const struct endpoint_set *set);

/* endpoint_mark_ready, for a member of the set. */
void endpoint_set_mark_ready(struct endpoint_set *set, struct endpoint *endpoint,
                             const pb_server_info *info);

/* Recomputes aliases, `server_count` and `max_payload`. Must follow every change of an endpoint. */
void endpoint_set_update(struct endpoint_set *set);

/* Applies a lookup of `name`: adds endpoints for new `addresses`, and marks others as unlisted. If
 * `addresses` is nullptr, the name keeps its endpoints, and `failure` is the cause. */
void endpoint_set_apply_lookup(struct endpoint_set *set, struct host_name *name,
                               const struct addrinfo *addresses, const char *failure);

/* Applies the timeouts that have passed, and frees disconnected endpoints that are no longer
 * needed. Returns true if waiting calls must be routed again. */
bool endpoint_set_expire(struct endpoint_set *set, fp_nanos now);
/* Returns when endpoint_set_expire next has work, or FP_FOREVER. */
fp_nanos endpoint_set_get_next_deadline(const struct endpoint_set *set);

/* No endpoint may have a connection. */
void endpoint_set_fini(struct endpoint_set *set);

#endif
