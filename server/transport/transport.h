/* What the server needs of a transport. A transport accepts connections, and uses api/api.h to open
 * their sessions and dispatch their calls. These run on the main thread, with the lock not held. */
#ifndef FARPOOL_TRANSPORT_TRANSPORT_H
#define FARPOOL_TRANSPORT_TRANSPORT_H

#include <farpool/status.h>

struct service;

/* Embedded in each implementation, whose constructor binds its addresses. */
struct transport {
    const struct transport_operations *operations;
};

struct transport_operations {
    /* Starts to serve, including the connections that arrived since the addresses were bound. */
    void (*start)(struct transport *transport, struct service *service);
    /* Refuses new connections and closes those without a session, or all if `is_forced`. */
    void (*stop)(struct transport *transport, bool is_forced);
    /* Whether a connection remains. This one is called with the lock held. */
    bool (*has_connections)(const struct transport *transport);
    /* Unbinds and frees it, once no connection remains. Blocks. */
    void (*free)(struct transport *transport);
};

#endif
