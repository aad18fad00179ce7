#include "api/session.h"

#include "protocol/status_mapping.h"
#include "runtime/clock.h"

#include <sys/param.h>

/* Further results are not recorded, and so are retained until they expire. */
constexpr size_t MAX_UNACKNOWLEDGED_BYTES = 16 << 20;

/* Timers are monotonic, so this bounds their error if the wall clock is changed. */
constexpr int64_t MAX_EXPIRY_TIMER_US = 60 * FP_SECOND / FP_MICROSECOND;

const fp_error TOKEN_EXPIRED_ERROR = {
    FP_EUNAUTHENTICATED, "this token has expired; ask an admin to extend its --expires"};

struct sent_result {
    uint64_t reply_number;
    uint64_t task_id;
};

void session_record_result(struct session *session, uint64_t task_id)
{
    struct sent_result result = {session->reply_count + 1, task_id};
    if (!session->acknowledges_results)
        scheduler_record_fetch(session->service->scheduler, task_id);
    else if (session->unacknowledged_results.len < MAX_UNACKNOWLEDGED_BYTES)
        (void)buffer_append(&session->unacknowledged_results, &result, sizeof result);
}

void session_acknowledge_results(struct session *session, uint64_t reply_count)
{
    struct buffer *results = &session->unacknowledged_results;
    size_t offset = session->unacknowledged_offset;
    for (; offset < results->len; offset += sizeof(struct sent_result)) {
        const struct sent_result *result = (const void *)(results->data + offset);
        if (result->reply_number > reply_count)
            break;
        scheduler_record_fetch(session->service->scheduler, result->task_id);
    }
    if (offset > 0 && offset >= results->len / 2) {
        results->len -= offset;
        memmove(results->data, results->data + offset, results->len);
        offset = 0;
    }
    session->unacknowledged_offset = offset;
}

void session_request_close(struct session *session, const fp_error *reason)
{
    session->is_closing = true;
    session->endpoint->operations->close(session->endpoint, reason);
}

static void check_expiry(void *arg)
{
    struct session *session = arg;
    if (clock_get_wall_us() >= session->expires_us)
        session_request_close(session, &TOKEN_EXPIRED_ERROR);
    else
        (void)session_set_expiry(session, session->expires_us);
}

bool session_set_expiry(struct session *session, int64_t expires_us)
{
    session->expires_us = expires_us;
    timer_cancel(&session->expiry_timer);
    if (expires_us == QUOTA_UNLIMITED)
        return true;
    int64_t delay_us = MAX(expires_us - clock_get_wall_us(), 0);
    return timer_start(session->service->runtime, &session->expiry_timer,
                       MIN(delay_us, MAX_EXPIRY_TIMER_US) * FP_MICROSECOND, check_expiry, session);
}

void service_send_shutdown_notice(struct service *service, bool never_started)
{
    fp_error reason;
    if (scheduler_check_open(service->scheduler, &reason) == FP_OK)
        return;
    pb_reply notice = PB(REPLY__INIT);
    reply_set_status(&notice, reason.status);
    notice.message = reason.message;
    for (struct session *session = service->sessions; session; session = session->next) {
        notice.never_started =
            never_started && !submitter_may_have_started_task(session->submitter);
        session->endpoint->operations->send_notice(session->endpoint, &notice);
    }
}
