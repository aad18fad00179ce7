/* Asynchronous getaddrinfo. Each lookup has its own detached thread, so a slow one delays neither
 * the others nor resolver_free. Thread-safe. */
#ifndef FARPOOL_CLIENT_RESOLVER_H
#define FARPOOL_CLIENT_RESOLVER_H

#include <netdb.h>

struct resolver;

/* `addresses` is borrowed. It is nullptr if the lookup failed, and `failure` is then the cause.
 * Calls are serial. */
typedef void resolver_callback(void *owner, void *tag, const struct addrinfo *addresses,
                               const char *failure);

/* Returns nullptr if allocation fails. */
struct resolver *resolver_new(resolver_callback *callback, void *owner);

/* Copies `host`, and passes `tag` to the callback. Does not block. Returns 0 or an errno value. */
[[nodiscard]] int resolver_start_lookup(struct resolver *resolver, const char *host, void *tag);

/* Waits for a running callback and suppresses all later ones. Accepts nullptr. */
void resolver_free(struct resolver *resolver);

#endif
