/* One call, from its request to its one reply. Lock held.
 *
 * A handler receives a call on the dispatcher's stack. It either replies before it returns, or
 * retains the call and replies later. A retained call also ends when its deadline expires or its
 * session closes. */
#ifndef FARPOOL_API_CALL_H
#define FARPOOL_API_CALL_H

#include "api/session.h"

struct call_operations {
    /* Optional. Releases what the call waits for, however it ends. Must not end another call of the
     * session. */
    void (*clean_up)(struct call *call);
};

struct call {
    uint64_t id;
    uint64_t deadline_ms;
    struct session *session;
    struct reply_sink *sink;
    struct submission *submission; /* of a Submit or an Invoke; freed with the call */

    /* Only in a retained call. */
    const struct call_operations *operations;
    struct call *prev, *next;
    struct id_entry index_entry;
    struct timer *deadline_timer;
    struct io_job *io_job; /* cancelled when the call ends */
    size_t charged_bytes;
    bool is_indexed;
};

/* The request is valid until the handler returns. The principal's role has been checked. */
typedef void call_handler(struct call *call, const pb_call *request);

/* FP_ELIMIT if the session has --max-calls calls in progress. */
[[nodiscard]] fp_status call_check_count(const struct session *session, fp_error *error);

/* Moves a call to the start of `size` zeroed bytes, which are freed when it ends. Returns nullptr
 * after failing the call, if the session has too many or memory is exhausted. */
void *call_retain(struct call *call, size_t size, const struct call_operations *operations);

/* The same for a call with a submission, whose context becomes the call. The caller checks the
 * limit. */
struct call *call_retain_in_submission(struct call *call);

/* Counts memory that a retained call holds in proportion to its request or its reply, until it
 * ends. Returns false after failing the call, if all calls together would hold too much. */
[[nodiscard]] bool call_charge_memory(struct call *call, size_t size);

/* The oldest pending call with this id, or nullptr. */
struct call *call_find(struct session *session, uint64_t id);

/* Each of these ends the call. */
void call_reply(struct call *call, pb_reply *reply);
void call_succeed(struct call *call);
void call_fail(struct call *call, const fp_error *error);
[[gnu::format(printf, 3, 4)]] void call_fail_format(struct call *call, fp_status status,
                                                    const char *format, ...);
void call_fail_out_of_memory(struct call *call);
/* For a change that took effect, but whose commit failed with `cause`. */
void call_fail_uncommitted(struct call *call, const fp_error *cause);
/* For a memory limit: tells the client to resend the call. */
void call_fail_with_retry(struct call *call, const fp_error *error);

/* Replies with `message` as the body's member `field`, whose case is BODY_`NAME`. */
#define CALL_REPLY_WITH(call, NAME, field, message)                                                \
    do {                                                                                           \
        pb_reply reply_ = PB(REPLY__INIT);                                                         \
        reply_.body_case = PB(REPLY__BODY_##NAME);                                                 \
        reply_.field = (message);                                                                  \
        call_reply((call), &reply_);                                                               \
    } while (0)

/* For a session that is closing: ends its calls without replies. */
void call_drop_all(struct session *session);

#endif
