/* The state that handlers share: the service, and each authenticated client's session. The lock
 * guards all members that are not constant. */
#ifndef FARPOOL_API_SESSION_H
#define FARPOOL_API_SESSION_H

#include "api/endpoint.h"
#include "auth/keyring.h"
#include "base/id_map.h"
#include "runtime/timer.h"
#include "scheduler/scheduler.h"

struct service {
    /* Constant. */
    const struct config *config;
    struct runtime *runtime;
    struct scheduler *scheduler;
    struct store *store;
    const struct spool *spool;
    const struct registry *registry;
    struct keyring *keyring;
    uint8_t hash_key[16]; /* so that a client cannot choose colliding call ids */

    struct session *sessions;
    uint64_t session_count;
    uint64_t call_bytes; /* see call_charge_memory */
    bool is_closed;
};

struct session {
    /* Constant. */
    struct service *service;
    struct endpoint *endpoint;
    struct principal principal;
    struct io_queue *io_queue;
    struct submitter *submitter;
    bool has_public_key;
    uint8_t public_key[KEY_SIZE];

    struct session *prev, *next;
    bool is_closing;
    int64_t request_us; /* when the request being dispatched arrived */
    int64_t expires_us; /* of its token; may be QUOTA_UNLIMITED */
    struct timer *expiry_timer;

    struct call *calls; /* that are pending, oldest first */
    size_t call_count;
    struct id_map call_index; /* built by the first call_find */
    bool has_call_index;

    bool acknowledges_results;
    uint64_t reply_count;
    struct buffer unacknowledged_results; /* a FIFO, from `unacknowledged_offset` on */
    size_t unacknowledged_offset;
};

static inline struct store_reader session_get_reader(const struct session *session)
{
    return (struct store_reader){session->service->store, session->io_queue};
}

static inline bool session_is_congested(const struct session *session)
{
    return session->endpoint->operations->is_congested(session->endpoint);
}

/* The next reply completes the result of this resolved task. It counts as fetched now or, if the
 * client acknowledges results, once it has acknowledged that reply. */
void session_record_result(struct session *session, uint64_t task_id);

/* The client has received its first `reply_count` replies. */
void session_acknowledge_results(struct session *session, uint64_t reply_count);

/* Refuses further calls and asks the transport to close the connection. */
void session_request_close(struct session *session, const fp_error *reason);

extern const fp_error TOKEN_EXPIRED_ERROR;

/* Closes the session once the wall clock reaches `expires_us`. Returns false if memory is
 * exhausted; it then closes only at its next call. */
[[nodiscard]] bool session_set_expiry(struct session *session, int64_t expires_us);

/* If the server accepts no new tasks, tells every client why. `never_started` adds that no
 * unanswered task has started. */
void service_send_shutdown_notice(struct service *service, bool never_started);

#endif
