/* The client's event loop: resolves names, dials endpoints, handles their connections' events, and
 * runs the timer. */
#ifndef FARPOOL_CLIENT_CONNECTOR_H
#define FARPOOL_CLIENT_CONNECTOR_H

#include <farpool/client.h>

/* Creates an endpoint for each listed address, and starts connecting. Requires the client's lock.
 * Does not block. fp_client_free releases what it allocates, even after a failure. */
[[nodiscard]] fp_status connector_start(fp_client *client, fp_error *error);

#endif
