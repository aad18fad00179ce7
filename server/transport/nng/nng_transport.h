/* The farpool/1 protocol on tcp:// and ipc:// addresses. */
#ifndef FARPOOL_TRANSPORT_NNG_NNG_TRANSPORT_H
#define FARPOOL_TRANSPORT_NNG_NNG_TRANSPORT_H

#include "config/config.h"
#include "execution/function_registry.h"
#include "runtime/runtime.h"
#include "transport/transport.h"

struct keypair;

/* Binds config->listen. The arguments outlive the transport. Lock not held. */
[[nodiscard]] fp_status nng_transport_new(const struct config *config,
                                          const struct registry *registry, struct runtime *runtime,
                                          const struct keypair *server_keys,
                                          struct transport **result, fp_error *error);

#endif
