/* Routes one connection's replies into frames. With Hello's `coalesce`, replies share frames as
 * they are finished. Otherwise, as a stock REQ socket needs, each request frame gets one response
 * frame with all of its replies. Lock held unless stated otherwise. */
#ifndef FARPOOL_TRANSPORT_NNG_REPLY_ROUTER_H
#define FARPOOL_TRANSPORT_NNG_REPLY_ROUTER_H

#include "api/endpoint.h"
#include "base/id_map.h"
#include "runtime/event_lock.h"
#include "transport/connection.h"

/* The members other than `connection` are private. */
struct reply_router {
    struct connection *connection; /* set by the owner; the router releases it */
    struct event_lock *lock;
    struct reply_sink coalescing_sink;
    bool coalesces;
    uint64_t flush_hold_id;  /* the hold of the lock that will flush the connection */
    struct id_map exchanges; /* request frames that await replies, by a hash of their route */
    uint8_t hash_key[16];
    uint64_t buffered_bytes, max_buffered_bytes; /* in those */
};

void reply_router_init(struct reply_router *router, struct event_lock *lock,
                       uint64_t max_buffered_bytes);

/* After every call has been finished. */
void reply_router_fini(struct reply_router *router);

/* Lock NOT held; only from the connection's `received` handler. Returns the sink for the calls of
 * `request`, or nullptr if they must not be dispatched, as for a resend of a frame in progress. */
struct reply_sink *reply_router_open_sink(struct reply_router *router,
                                          const struct frame_route *route,
                                          const pb_request *request);

/* For struct endpoint_operations. */
bool reply_router_configure(struct reply_router *router, const pb_hello_request *hello);
void reply_router_send_notice(struct reply_router *router, const pb_reply *notice);

#endif
