/* The clients, which are state machines outside the simulated server. They pass each reply to the
 * model when the server sends it, and act on it only if it is delivered. */
#ifndef FARPOOL_SIMULATION_CLIENT_H
#define FARPOOL_SIMULATION_CLIENT_H

#include "model.h"

constexpr unsigned CLIENT_COUNT = 2;

struct client;

/* Forgets all connections, calls and submissions. */
void client_reset_all(void);

struct client *client_get(unsigned index);

/* Receives the replies that have arrived. If the connection is closed, tries to open another, and
 * resends the submissions with an unknown outcome. Returns whether it is connected. */
bool client_poll(struct client *client);

/* Drops the connection, with the calls and replies that are in transit. */
void client_disconnect(struct client *client);

/* Whether it waits for no reply and has nothing to resend. */
bool client_is_idle(const struct client *client);

/* These need a connection. A `deadline_ms` of 0 is none. */

/* Sends a Submit with a new request id, or an Invoke. */
void client_submit(struct client *client, struct definition *definition, uint64_t deadline_ms);

/* Sends a Poll, Await, Cancel, ReadOutput or Forget. An Await includes `other` unless it is
 * nullptr. */
void client_send_task_call(struct client *client, pb_call_case method, struct model_task *task,
                           struct model_task *other, uint64_t deadline_ms);

/* Cancels one of its Invokes in progress, if it has any. */
void client_cancel_invoke(struct client *client);

/* Sends a call that names no task, and sets its id. */
void client_send_call(struct client *client, pb_call *call);

#endif
