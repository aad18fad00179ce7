/* Starts and cancels calls: the interface between futures, requests and streams above, and the
 * client's state below. A started call completes exactly once. Thread-safe. */
#ifndef FARPOOL_CLIENT_CALL_CONTROL_H
#define FARPOOL_CLIENT_CALL_CONTROL_H

#include "client/call.h"

#include <farpool/client.h>

constexpr size_t REQUEST_ID_SIZE = 20;

enum flush_policy : uint8_t {
    FLUSH_BATCHED,   /* may share a write with later calls; the caller may block for backpressure */
    FLUSH_IMMEDIATE, /* the caller never blocks */
};

uint64_t client_new_call_id(fp_client *client);

/* Writes the client's random prefix and a big-endian counter, which a store indexes cheaply. */
void client_new_request_id(fp_client *client, uint8_t id[REQUEST_ID_SIZE]);

/* Fails only with FP_ESHUTDOWN, and the call then never completes. Otherwise it may complete before
 * this returns. */
[[nodiscard]] fp_status client_start_call(fp_client *client, struct client_call *call,
                                          enum flush_policy policy, fp_error *error);

/* Sends a call and ignores its outcome; fp_client_close waits briefly for it. Sets `message->id`.
 * Returns false if it could not be started. */
bool client_start_detached_call(fp_client *client, const char *store_id, pb_call *message);

/* Completes the call with FP_ECANCELLED, unless it is already completing. Its reply is ignored. */
void client_abandon_call(fp_client *client, struct client_call *call);

/* For an Invoke or a Submit. If no server can have the task, the call completes with FP_ECANCELLED,
 * now or when it is refused. An Invoke in flight is cancelled on its server. */
void client_cancel_task(fp_client *client, struct client_call *call, bool interrupt);

/* Fails with FP_EDEADLOCK on a thread that is completing calls. */
[[nodiscard]] fp_status client_check_may_block(fp_error *error);

#endif
