/* The API, as transports see it: sessions, and the dispatch of calls to their handlers. `struct
 * service` and `struct session` are opaque. Functions need the lock held unless stated otherwise.
 */
#ifndef FARPOOL_API_API_H
#define FARPOOL_API_API_H

#include "api/endpoint.h"
#include "scheduler/scheduler.h"

struct keyring;
struct service;
struct session;

/* Borrows its arguments, and gives the scheduler the tokens' quotas, so it precedes
 * scheduler_recover. Returns nullptr if memory is exhausted. Lock NOT held. */
struct service *api_new(const struct scheduler_resources *resources, struct scheduler *scheduler,
                        struct keyring *keyring);

/* No session or I/O job may remain. Accepts nullptr. Lock not needed. */
void api_free(struct service *service);

/* Authenticates a client by the key that its transport verified. A nullptr `public_key` is the
 * server's own user on a local socket. FP_EUNAUTHENTICATED, FP_EUNAVAILABLE or FP_ELIMIT. */
[[nodiscard]] fp_status api_open_session(struct service *service, const uint8_t *public_key,
                                         struct endpoint *endpoint, struct session **result,
                                         fp_error *error);

/* Drops the session's calls, which cancels its Invokes, and frees it. `reason` is logged. */
void api_close_session(struct session *session, const fp_error *reason);

/* Starts `calls` in order; each ends in one `finish_call` on `sink`. Lock NOT held: it is taken for
 * one slice of the calls at a time. Not concurrently with itself or a close, for one session. */
void api_dispatch(struct session *session, pb_call *const *calls, size_t count,
                  struct reply_sink *sink);

/* If the server accepts no new tasks, tells every client why. `never_started` adds that no
 * unanswered task has started. */
void api_announce_shutdown(struct service *service, bool never_started);

/* Asks every session's transport to close it, and refuses new sessions. */
void api_close_all(struct service *service, const fp_error *reason);

uint64_t api_get_session_count(const struct service *service);

#endif
