/* Sends any call that starts no task, and returns its reply unconverted. Thread-safe.
 *
 * The call is copied and assigned an id. A reply whose code is not OK becomes an error with the
 * server's message. After a disconnection, an idempotent call is resent to the same store, and any
 * other fails with FP_EUNAVAILABLE.
 *
 * `timeout` is enforced by the client, as FP_ETIMEDOUT; with FP_FOREVER only the reconnect limit
 * applies. For Await and AwaitTermination it is sent as the deadline, so 0 still queries the
 * server.
 */
#ifndef FARPOOL_CLIENT_REQUEST_H
#define FARPOOL_CLIENT_REQUEST_H

#include "protocol/messages.h"
#include "text/handle.h"

#include <farpool/client.h>

/* Calls the server of `store_id`, or any server if that is nullptr, and blocks. The caller frees
 * `*reply` with reply_free; `reply` may be nullptr. */
[[nodiscard]] fp_status request_send(fp_client *client, const char *store_id, const pb_call *call,
                                     fp_nanos timeout, pb_reply **reply, fp_error *error);

/* The same for the server of `handle`, which it validates. */
[[nodiscard]] fp_status request_send_by_handle(fp_client *client, const char *handle,
                                               const pb_call *call, fp_nanos timeout,
                                               pb_reply **reply, fp_error *error);

/* Returns a deep copy, or nullptr if allocation fails. */
pb_reply *reply_copy(const pb_reply *reply);
/* Accepts nullptr. */
void reply_free(pb_reply *reply);

/* The steps of request_send, to keep many calls in flight. */
struct request;

/* Does not block. */
[[nodiscard]] fp_status request_start(fp_client *client, const char *store_id, const pb_call *call,
                                      struct request **request, fp_error *error);

/* The same, but the request fails instead of waiting for a disconnected server. */
[[nodiscard]] fp_status request_start_fail_fast(fp_client *client, const char *store_id,
                                                const pb_call *call, struct request **request,
                                                fp_error *error);

/* `*reply` is borrowed from the request; `reply` may be nullptr. May be repeated. */
[[nodiscard]] fp_status request_wait(struct request *request, fp_nanos timeout,
                                     const pb_reply **reply, fp_error *error);

/* Waits until `deadline`, transfers the reply to the caller, and frees the request. */
fp_status request_finish(struct request *request, fp_nanos deadline, pb_reply **reply,
                         fp_error *error);

/* Returns a borrowed future that settles, with no value, when request_wait would not block. */
fp_future *request_get_future(struct request *request);

/* Applies `timeout` to `call` as described above, and returns the client's own deadline. */
fp_nanos request_set_deadline(pb_call *call, fp_nanos timeout);

/* Abandons the call if it has no reply; the server may still execute it. Accepts nullptr. */
void request_free(struct request *request);

#endif
