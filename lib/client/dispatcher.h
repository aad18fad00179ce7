/* Tracks started calls: sends them, matches their replies, and resends them where that is safe.
 *
 * A started call is on exactly one list, given by its state: `waiting_calls`, `held_calls`, or an
 * endpoint's `sent_calls` or retry queue. It is in `sent_by_id` while it is sent. A finished call
 * is idle and on `finished_calls`. Only a ready endpoint has calls.
 *
 * Not thread-safe. No function writes to the network or invokes a callback: the caller flushes the
 * endpoints and completes `finished_calls` after it has released its lock. */
#ifndef FARPOOL_CLIENT_DISPATCHER_H
#define FARPOOL_CLIENT_DISPATCHER_H

#include "client/endpoint_set.h"

/* Initialize the first two fields and zero the rest. */
struct dispatcher {
    struct endpoint_set *endpoints;
    fp_nanos reconnect;
    bool is_closed;
    struct id_map sent_by_id;
    struct client_call *waiting_calls, *held_calls, *finished_calls;
    size_t unsent_bytes; /* of waiting, held and deferred calls */
};

/* Must not be called after dispatcher_close. */
void dispatcher_start_call(struct dispatcher *dispatcher, struct client_call *call);

/* Finishes or resends the call of `reply`, which must stay valid until that call is completed. */
void dispatcher_handle_reply(struct dispatcher *dispatcher, struct endpoint *endpoint,
                             const pb_reply *reply);

/* Takes back the calls of a disconnected endpoint. dispatcher_reroute_calls must follow. */
void dispatcher_handle_disconnection(struct dispatcher *dispatcher, struct endpoint *endpoint);

/* Routes every waiting and held call again, oldest first. */
void dispatcher_reroute_calls(struct dispatcher *dispatcher);

/* Sends held calls while a server has capacity. */
void dispatcher_send_held_calls(struct dispatcher *dispatcher);

/* Resends deferred calls whose delay has passed. */
void dispatcher_resend_due_calls(struct dispatcher *dispatcher, fp_nanos now);
/* Returns when that next has work for `endpoint`, or FP_FOREVER. */
fp_nanos dispatcher_get_retry_time(const struct endpoint *endpoint);

/* See client_abandon_call and client_cancel_task. */
void dispatcher_abandon_call(struct dispatcher *dispatcher, struct client_call *call);
void dispatcher_cancel_task(struct dispatcher *dispatcher, struct client_call *call,
                            bool interrupt);

/* Finishes every call with FP_ESHUTDOWN. */
void dispatcher_close(struct dispatcher *dispatcher);

#endif
