/* A transport without sockets: each connection is a fiber that passes requests to the API layer. */
#ifndef FARPOOL_SIMULATION_CONNECTION_H
#define FARPOOL_SIMULATION_CONNECTION_H

#include "protocol/messages.h"

struct simulated_connection;

/* Called on a fiber when the server sends `reply`, unless the connection is cut. */
typedef void reply_handler(void *arg, const pb_reply *reply);

/* Returns nullptr if the server is not listening. The result is valid until connection_reset_all.
 */
struct simulated_connection *connection_open(reply_handler *handler, void *arg);

/* Copies `call`. The server reads it later, possibly in one frame with other calls. */
void connection_send_call(struct simulated_connection *connection, const pb_call *call);

/* Discards the calls that the server has not read. The server notices after a random delay. */
void connection_cut(struct simulated_connection *connection);

/* Whether the server will read no more calls from it. */
bool connection_is_closed(const struct simulated_connection *connection);

/* Marks all connections as closed, after the server's process has ended. */
void connection_close_all(void);

/* Starts a new history. */
void connection_reset_all(void);

#endif
