/* A client's options, with defaults from the environment, after validation. */
#ifndef FARPOOL_CLIENT_SETTINGS_H
#define FARPOOL_CLIENT_SETTINGS_H

#include "text/address.h"
#include "transport/token.h"

#include <farpool/client.h>

struct client_settings {
    struct address *addresses;
    size_t address_count;
    bool all_local;     /* every address is ipc:// */
    struct token token; /* unless all_local */
    fp_nanos reconnect; /* this and the next may be 0 */
    fp_nanos heartbeat;
    fp_nanos connect_timeout;
};

/* Call settings_fini afterwards, even after a failure. */
[[nodiscard]] fp_status settings_read(const fp_client_options *options,
                                      struct client_settings *settings, fp_error *error);
void settings_fini(struct client_settings *settings);

#endif
