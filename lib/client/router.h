/* Chooses the server for a call. Calls identify a server by store id, because addresses change. */
#ifndef FARPOOL_CLIENT_ROUTER_H
#define FARPOOL_CLIENT_ROUTER_H

#include "client/endpoint_set.h"

enum route_action : uint8_t {
    ROUTE_SEND,
    ROUTE_WAIT, /* until an endpoint changes state */
    ROUTE_HOLD, /* until a server has capacity */
    ROUTE_FAIL,
};

struct route {
    enum route_action action;
    struct endpoint *endpoint; /* with ROUTE_SEND */
};

/* Advances the call's key search, if it has one. ROUTE_FAIL fills `error`, which may be nullptr.
 * `reconnect` is the client's option, for error messages. Not thread-safe. */
struct route router_choose(const struct endpoint_set *set, struct client_call *call,
                           fp_nanos reconnect, fp_error *error);

#endif
